import type { Dialect, SqlConnection, SqlSession } from "../dialects/dialect.js";
import { awaitAnswer, awaitOpening } from "./watchdog.js";

/** A worker claims, settles and reads notes at the same time. */
const SERVER_CONNECTIONS = 4;

/** Opens connections as they are needed. A connection that saw an error is never used again. */
export class SqlPool {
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
