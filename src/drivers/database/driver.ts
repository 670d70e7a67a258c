import type * as contract from "../../model/driver.js";
import type { HistoryEntry, Receipt } from "../../model/history.js";
import type { FoundQueue, Risk } from "../../model/inspection.js";
import type { JobRecord, JobState, Rewrite } from "../../model/job.js";
import { mutex } from "../../util/promises.js";
import { SERVER } from "../capabilities.js";
import { Skipper } from "../skipping.js";
import { redate } from "./clock.js";
import { Database } from "./connection/database.js";
import type { Dialect, TableNames } from "./dialects/dialect.js";
import { countQueue, listQueue } from "./jobs/browse.js";
import { claim } from "./jobs/claim.js";
import type { RowPlace } from "./jobs/due.js";
import { remove, removeRows, replace, requeue } from "./jobs/edit.js";
import { extend, type RowLease } from "./jobs/lease.js";
import { push } from "./jobs/push.js";
import { type FoundRow, scan } from "./jobs/scan.js";
import { keepReceipts, settle } from "./jobs/settle.js";
import { readHistory, trimHistory } from "./ledger/history.js";
import { trimKeys } from "./ledger/keys.js";
import { readNotes, swapNote } from "./ledger/notes.js";
import { SqliteNotes } from "./ledger/run-notes.js";
import { neighbourRisks } from "./neighbour.js";
import { adoptFailedJobs, openStore } from "./open.js";
import { chooseDialect, sqlitePath, tableNames } from "./settings.js";
import { sql } from "./sql.js";
import type { SqlStore } from "./store.js";
import { watchQueues } from "./watch.js";

/** Only checks the settings. The database is first reached by the first call, so a worker can start while it is down. */
export async function connectDatabase(config: contract.ConnectionConfig): Promise<contract.Driver> {
  return new DatabaseDriver(config, chooseDialect(config), tableNames(config));
}

class DatabaseDriver implements contract.Driver<RowLease> {
  readonly capabilities = SERVER;
  readonly watchForJobs: contract.Driver["watchForJobs"];
  readonly #config: contract.ConnectionConfig;
  readonly #database: Database;
  readonly #skipper = new Skipper<RowPlace>();
  readonly #openStore: () => Promise<SqlStore>;
  readonly #sqliteNotes: SqliteNotes | undefined;
  #store: Promise<SqlStore> | undefined;
  #adoption: Promise<void> | undefined;
  /** Whether a job has been added or settled since the last tidying. */
  #hasWorked = false;
  /** A renewal changes the `reserved_at` by which a settlement recognises its row, so the two must never overlap. */
  readonly #oneAtATime = mutex();

  constructor(config: contract.ConnectionConfig, dialect: Dialect, names: TableNames) {
    const database = new Database(dialect);
    this.#config = config;
    this.#database = database;
    if (dialect.notifies) this.watchForJobs = (queues, wake) => watchQueues(dialect, names, this.#named(queues), wake);
    this.#openStore = () => openStore(config, database, dialect, names);
    const path = sqlitePath(config);
    this.#sqliteNotes = path === undefined ? undefined : new SqliteNotes(path);
  }

  push(jobs: readonly JobRecord[], options?: contract.PushOptions): Promise<contract.PushResult[]> {
    this.#hasWorked ||= jobs.length > 0;
    // Looking for jobq's rows in failed_jobs reads that whole table, which a plain `add` can do without.
    const readsFailed = options?.skipStored === true || jobs.some(({ key }) => key !== undefined);
    return this.#using((store) => push(store, jobs, options), readsFailed);
  }

  async claim(request: contract.ClaimRequest): Promise<contract.Claim<RowLease>[]> {
    const queues = this.#named(request.queues);
    const claims = await this.#using((store) => claim(store, this.#skipper, { ...request, queues }));
    this.#skipper.claimed(claims);
    return claims;
  }

  extend(claims: readonly contract.Claim<RowLease>[]): Promise<boolean[]> {
    const leases = claims.map(({ lease }) => lease);
    return this.#oneAtATime(() => this.#using((store) => extend(store, leases)));
  }

  async settle(settlements: readonly contract.Settlement<RowLease>[]): Promise<boolean[]> {
    this.#hasWorked ||= settlements.length > 0;
    const held = await this.#oneAtATime(() => this.#using((store) => settle(store, settlements)));
    this.#skipper.settled(settlements);
    return held;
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

  replaceJob(id: string, queues: contract.Queues, change: Rewrite): Promise<JobRecord | undefined> {
    return this.#using((store) => replace(store, id, this.#named(queues), change));
  }

  async *history(filter: contract.HistoryFilter): AsyncGenerator<HistoryEntry> {
    yield* await this.#using(async (store) => readHistory(store, this.#named(filter.queues), filter));
  }

  readNotes(): Promise<Map<string, string>> {
    return this.#using((store) => this.#sqliteNotes?.read(store) ?? readNotes(store), false);
  }

  swapNote(name: string, expected: string | undefined, next: string | undefined): Promise<boolean> {
    return this.#using(
      (store) => this.#sqliteNotes?.swap(store, name, expected, next) ?? swapNote(store, name, expected, next),
      false,
    );
  }

  async record(receipts: readonly Receipt[]): Promise<void> {
    this.#hasWorked = true;
    await this.#using((store) => store.database.write(keepReceipts(store, receipts)));
  }

  findRisks(): Promise<Risk[]> {
    return this.#using(async (store) => {
      const own = await store.database.session(async (session) => store.dialect.findRisks?.(session, store.names));
      return [...(own ?? []), ...(await neighbourRisks(store))];
    });
  }

  findQueues(): Promise<FoundQueue[]> {
    return this.#using(
      async ({ database, tables }) =>
        (await database.run<FoundQueue>(sql`SELECT DISTINCT queue FROM ${tables.jobs}`)).rows,
    );
  }

  async tidy(): Promise<void> {
    // An idle run must not take SQLite's write lock, so there tidying waits until a job has needed the lock anyway.
    if (this.#sqliteNotes && !this.#hasWorked) return;
    this.#hasWorked = false;
    await this.#using(trimHistory);
    await this.#using(trimKeys);
  }

  clockWasSetBack(queues: contract.Queues): Promise<void> {
    return this.#using((store) => redate(store, this.#named(queues)));
  }

  async close(): Promise<void> {
    this.#database.close();
    this.#sqliteNotes?.close();
  }

  #named(queues: contract.Queues): readonly string[] {
    return queues ? [...new Set(queues)] : [this.#config.queue];
  }

  /** After a failure the tables are looked at afresh: the server may have come back with other limits, or empty. */
  async #using<Result>(work: (store: SqlStore) => Promise<Result>, readsFailed = true): Promise<Result> {
    try {
      this.#store ??= this.#openStore();
      const store = await this.#store;
      if (readsFailed) {
        this.#adoption ??= adoptFailedJobs(store);
        await this.#adoption;
      }
      return await work(store);
    } catch (error) {
      this.#store = undefined;
      this.#adoption = undefined;
      throw error;
    }
  }
}
