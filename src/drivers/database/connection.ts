// Connections to a database: a small pool, with transactions, time limits and jobq's errors on top.
import { setTimeout as pause } from "node:timers/promises";
import { formatDuration, MINUTE, SECOND } from "../../util/duration.js";
import {
  InputError,
  isJobqError,
  type JobqError,
  messageOf,
  SettingsError,
  StorageError,
  systemCode,
  UnavailableError,
} from "../../util/errors.js";
import { within } from "../../util/promises.js";
import { isTlsMissing, readableMessage, tlsFailure } from "../client.js";
import type { Dialect, SqlConnection, SqlSession } from "./dialects/dialect.js";
import { type Sql, sql } from "./sql.js";

const DEADLOCK_RETRIES = 10;
/** A worker claims, settles and reads notes at the same time. */
const SERVER_CONNECTIONS = 4;
const CONNECT_TIMEOUT_MS = 5 * SECOND;
const FIRST_HANG_CHECK_MS = 2 * SECOND;
const STATEMENT_TIMEOUT_MS = 2 * MINUTE;

/** Runs statements and transactions, and rejects only with jobq's own errors. */
export class Database {
  readonly #dialect: Dialect;
  readonly #pool: SqlPool;

  constructor(dialect: Dialect) {
    this.#dialect = dialect;
    this.#pool = new SqlPool(dialect);
  }

  /** `work` is run again if it loses a deadlock. */
  async session<Result>(work: (session: SqlSession) => Promise<Result>): Promise<Result> {
    for (let retries = 0; ; retries++) {
      try {
        return await this.#pool.withConnection(work);
      } catch (error) {
        if (this.#dialect.classify(error) !== "conflict" || retries === DEADLOCK_RETRIES) throw this.#explain(error);
      }
      await pause(Math.random() * 10 * retries);
    }
  }

  /** When `work` throws, the pool drops the connection, which rolls the transaction back. */
  transaction<Result>(work: (session: SqlSession) => Promise<Result>): Promise<Result> {
    return this.session(async (session) => {
      await session.run(this.#dialect.begin);
      const result = await work(session);
      await session.run(sql`COMMIT`);
      return result;
    });
  }

  async run<Row>(statement: Sql): Promise<{ rows: Row[]; changed: number }> {
    return this.session((session) => session.run<Row>(statement));
  }

  /** Runs all of the statements or none, and returns how many rows they changed. */
  async write(statements: readonly Sql[]): Promise<number> {
    if (statements.length === 0) return 0;
    const work = (session: SqlSession): Promise<number> => runAll(session, statements);
    return statements.length > 1 || this.#dialect.singleWriter ? this.transaction(work) : this.session(work);
  }

  close(): void {
    this.#pool.close();
  }

  #explain(cause: unknown): JobqError {
    if (isJobqError(cause)) return cause;
    const { label } = this.#dialect;
    // A host with several addresses fails with one error for each.
    const first = cause instanceof AggregateError ? cause.errors[0] : cause;
    const reason = systemCode(first) ?? messageOf(first);
    switch (this.#dialect.classify(cause)) {
      case "input":
        return new InputError(`a job does not fit the tables of ${label} (${reason})`, "Nothing was changed.");
      case "readOnly":
        return new UnavailableError(
          `${label} is read-only`,
          `Stored jobs are kept. Unless a failover is under way, point the connection's "url" at the primary.`,
        );
      case "setup":
        return new SettingsError(
          `${label} refused a statement (${reason})`,
          "Stored jobs are kept. Check the account's rights and the tables' columns against docs/drivers/database.md.",
        );
      case "full":
        return new StorageError(
          `${label} has no room (${reason})`,
          "The change was not stored, and the jobs already queued are intact. Free some space, then try again.",
          { transient: true },
        );
      case "storage":
        return new StorageError(
          `could not read or write ${label} (${reason})`,
          "Nothing was acknowledged. Check the disk, and that the folder exists and may be written to.",
        );
      default:
        return (
          tlsFailure(label, first) ??
          new UnavailableError(
            `${label} is unavailable (${reason})`,
            `Stored jobs are kept. Check that the database is up, and the connection's "url".`,
          )
        );
    }
  }
}

export async function runAll(session: SqlSession, statements: readonly Sql[]): Promise<number> {
  let changed = 0;
  for (const statement of statements) changed += (await session.run(statement)).changed;
  return changed;
}

/** Opens connections as they are needed. A connection that saw an error is never used again. */
class SqlPool {
  readonly #dialect: Dialect;
  readonly #idle: SqlConnection[] = [];
  readonly #waiting: { resolve(): void; reject(error: unknown): void }[] = [];
  #freeSlots: number;
  #closed = false;

  constructor(dialect: Dialect) {
    this.#dialect = dialect;
    this.#freeSlots = dialect.singleWriter ? 1 : SERVER_CONNECTIONS;
  }

  async withConnection<Result>(work: (session: SqlSession) => Promise<Result>): Promise<Result> {
    if (this.#freeSlots > 0) this.#freeSlots--;
    else await new Promise<void>((resolve, reject) => this.#waiting.push({ resolve, reject }));
    try {
      return await this.#use(this.#takeIdle() ?? (await this.#open()), work);
    } finally {
      const next = this.#waiting.shift();
      if (next) next.resolve();
      else this.#freeSlots++;
    }
  }

  close(): void {
    this.#closed = true;
    this.#closeIdle();
  }

  async #use<Result>(connection: SqlConnection, work: (session: SqlSession) => Promise<Result>): Promise<Result> {
    try {
      const result = await work({ run: (statement) => awaitAnswer(this.#dialect, connection.run(statement)) });
      if (this.#closed) connection.close();
      else this.#idle.push(connection);
      return result;
    } catch (error) {
      connection.destroy();
      // Whatever broke this connection has probably broken the others. After a failover, they lead to the old primary.
      if (["unavailable", "readOnly"].includes(this.#dialect.classify(error))) this.#closeIdle();
      throw error;
    }
  }

  async #open(): Promise<SqlConnection> {
    try {
      return await awaitOpening(this.#dialect);
    } catch (error) {
      // Otherwise each caller in the line would wait out a hung server in turn.
      for (const { reject } of this.#waiting.splice(0)) reject(error);
      throw error;
    }
  }

  #takeIdle(): SqlConnection | undefined {
    for (;;) {
      const connection = this.#idle.pop();
      if (!connection || connection.alive) return connection;
      connection.destroy();
    }
  }

  #closeIdle(): void {
    for (const connection of this.#idle.splice(0)) connection.close();
  }
}

class NoAnswerError extends Error {
  constructor(length: number) {
    super(`no answer in ${formatDuration(length)}`);
  }
}

export async function awaitOpening(dialect: Dialect): Promise<SqlConnection> {
  try {
    return await openedInTime(dialect, dialect.connect());
  } catch (error) {
    const plain = dialect.connectInPlainText?.(error);
    if (!plain) throw error;
    return openedInTime(dialect, plain).catch((second: Error) => {
      // Either failure can be the real cause, so both are shown, as psql shows them.
      const first = readableMessage(error);
      if (!isTlsMissing(error) && first !== second.message)
        second.message = `with TLS: ${first}; without TLS: ${second.message}`;
      throw second;
    });
  }
}

async function openedInTime(dialect: Dialect, connection: SqlConnection): Promise<SqlConnection> {
  try {
    if (dialect.singleWriter) await connection.opened;
    else await within(CONNECT_TIMEOUT_MS, connection.opened, () => new NoAnswerError(CONNECT_TIMEOUT_MS));
    return connection;
  } catch (error) {
    connection.destroy();
    throw error;
  }
}

/**
 * Tells a busy server from a hung one: it waits for a slow statement for as long as new connections are answered.
 * Its timers also keep the process alive meanwhile, since the sockets do not.
 */
export async function awaitAnswer<Result>(dialect: Dialect, answer: Promise<Result>): Promise<Result> {
  if (dialect.singleWriter) return answer;
  const began = performance.now();
  const answered = answer.then(() => true);
  for (let wait = FIRST_HANG_CHECK_MS; !(await within(wait, answered)); wait *= 1.5) {
    const hung = await Promise.race([answer.then(() => false), isHung(dialect)]);
    const waited = performance.now() - began;
    if (hung || waited > STATEMENT_TIMEOUT_MS) throw new NoAnswerError(waited);
  }
  return answer;
}

/** A server that refuses the new connection is not hung. */
function isHung(dialect: Dialect): Promise<boolean> {
  return awaitOpening(dialect).then(
    (probe) => {
      probe.close();
      return false;
    },
    (error) => error instanceof NoAnswerError,
  );
}
