import { setTimeout as pause } from "node:timers/promises";
import {
  InputError,
  isJobqError,
  type JobqError,
  messageOf,
  SettingsError,
  StorageError,
  systemCode,
  UnavailableError,
} from "../../../model/errors.js";
import { tlsFailure } from "../../tls.js";
import type { Dialect, SqlSession } from "../dialects/dialect.js";
import { type Sql, sql } from "../sql.js";
import { SqlPool } from "./pool.js";

const DEADLOCK_RETRIES = 10;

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
