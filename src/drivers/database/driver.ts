import type * as contract from "../../model/driver.js";
import type { HistoryEntry, Receipt } from "../../model/history.js";
import type { FoundQueue, Risk } from "../../model/inspection.js";
import type { JobRecord, JobState } from "../../model/job.js";
import { mutex } from "../../util/promises.js";
import { SERVER } from "../capabilities.js";
import { redate } from "./clock.js";
import { Database } from "./connection/database.js";
import type { Dialect, TableNames } from "./dialects/dialect.js";
import { countQueue, listQueue } from "./jobs/browse.js";
import { claim } from "./jobs/claim.js";
import { remove, removeRows, requeue } from "./jobs/edit.js";
import { extend, type RowLease } from "./jobs/lease.js";
import { push } from "./jobs/push.js";
import { type FoundRow, scan } from "./jobs/scan.js";
import { settle } from "./jobs/settle.js";
import { readHistory, trimHistory } from "./ledger/history.js";
import { trimKeys } from "./ledger/keys.js";
import { readNotes, swapNote } from "./ledger/notes.js";
import { keepReceipts } from "./ledger/receipts.js";
import { ensureTables } from "./schema.js";
import { chooseDialect, tableNames } from "./settings.js";
import { sql } from "./sql.js";
import { SqlStore } from "./store.js";

/** Only checks the settings. The database is first reached by the first call, so a worker can start while it is down. */
export async function connectDatabase(config: contract.ConnectionConfig): Promise<contract.Driver> {
  return new DatabaseDriver(config, chooseDialect(config), tableNames(config));
}

class DatabaseDriver implements contract.Driver<RowLease> {
  readonly capabilities = SERVER;
  readonly #config: contract.ConnectionConfig;
  readonly #database: Database;
  readonly #openStore: () => Promise<SqlStore>;
  #store: Promise<SqlStore> | undefined;
  /** A renewal changes the `reserved_at` by which a settlement recognises its row, so the two must never overlap. */
  readonly #oneAtATime = mutex();

  constructor(config: contract.ConnectionConfig, dialect: Dialect, names: TableNames) {
    const database = new Database(dialect);
    this.#config = config;
    this.#database = database;
    this.#openStore = async () =>
      new SqlStore(config, database, dialect, names, await ensureTables(database, dialect, names));
  }

  push(jobs: readonly JobRecord[], options?: contract.PushOptions): Promise<contract.PushResult[]> {
    return this.#using((store) => push(store, jobs, options));
  }

  claim({ queues, limit }: contract.ClaimRequest): Promise<contract.Claim<RowLease>[]> {
    return this.#using((store) => claim(store, this.#named(queues), limit));
  }

  extend(claims: readonly contract.Claim<RowLease>[]): Promise<boolean[]> {
    const leases = claims.map(({ lease }) => lease);
    return this.#oneAtATime(() => this.#using((store) => extend(store, leases)));
  }

  settle(settlements: readonly contract.Settlement<RowLease>[]): Promise<boolean[]> {
    return this.#oneAtATime(() => this.#using((store) => settle(store, settlements)));
  }

  count(queues: contract.Queues): Promise<contract.QueueCount[]> {
    return this.#using(async (store) => {
      const counts = await Promise.all(this.#named(queues).map((queue) => countQueue(store, queue)));
      return counts.filter((count) => count !== undefined);
    });
  }

  async *list(filter: contract.JobFilter): AsyncGenerator<contract.ListedJob> {
    const store = await this.#using(async (opened) => opened);
    for (const queue of this.#named(filter.queues)) yield* listQueue(store, queue, filter);
  }

  async *locate({ queues, states }: contract.JobFilter): AsyncGenerator<FoundRow & contract.Located> {
    const store = await this.#using(async (opened) => opened);
    for (const queue of this.#named(queues)) {
      for await (const found of scan(store, store.database, { queue, states })) {
        yield { ...found, spot: `${found.state === "failed" ? "failed" : "jobs"} ${found.rowId}` };
      }
    }
  }

  removeLocated(jobs: readonly (FoundRow & contract.Located)[]): Promise<contract.Located[]> {
    return this.#using((store) => removeRows(store, jobs));
  }

  requeue(ids: readonly string[], queues: contract.Queues): Promise<string[]> {
    return this.#using((store) => requeue(store, ids, this.#named(queues)));
  }

  remove(ids: readonly string[], queues: contract.Queues, states?: readonly JobState[]): Promise<string[]> {
    return this.#using((store) => remove(store, ids, this.#named(queues), states));
  }

  async *history(filter: contract.HistoryFilter): AsyncGenerator<HistoryEntry> {
    yield* await this.#using(async (store) => readHistory(store, this.#named(filter.queues), filter));
  }

  readNotes(): Promise<Map<string, string>> {
    return this.#using(readNotes);
  }

  swapNote(name: string, expected: string | undefined, next: string | undefined): Promise<boolean> {
    return this.#using((store) => swapNote(store, name, expected, next));
  }

  async record(receipts: readonly Receipt[]): Promise<void> {
    await this.#using((store) => store.database.write(keepReceipts(store, receipts)));
  }

  findRisks(): Promise<Risk[]> {
    return this.#using(({ database, dialect, names }) =>
      database.session(async (session) => (await dialect.findRisks?.(session, names)) ?? []),
    );
  }

  findQueues(): Promise<FoundQueue[]> {
    return this.#using(
      async ({ database, tables }) =>
        (await database.run<FoundQueue>(sql`SELECT DISTINCT queue FROM ${tables.jobs}`)).rows,
    );
  }

  async tidy(): Promise<void> {
    await this.#using(trimHistory);
    await this.#using(trimKeys);
  }

  clockWasSetBack(queues: contract.Queues): Promise<void> {
    return this.#using((store) => redate(store, this.#named(queues)));
  }

  async close(): Promise<void> {
    this.#database.close();
  }

  #named(queues: contract.Queues): readonly string[] {
    return queues ? [...new Set(queues)] : [this.#config.queue];
  }

  /** After a failure the tables are looked at afresh: the server may have come back with other limits, or empty. */
  async #using<Result>(work: (store: SqlStore) => Promise<Result>): Promise<Result> {
    try {
      this.#store ??= this.#openStore();
      return await work(await this.#store);
    } catch (error) {
      this.#store = undefined;
      throw error;
    }
  }
}
