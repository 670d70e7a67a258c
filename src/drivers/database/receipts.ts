// What outlasts a job: its entry in the history, and its key.
// A key is taken until `kept_until`, and past that for as long as its job is stored. Laravel deletes the jobs that it
// runs and tells no one, so `has_job` means only that the job may still be there, and is checked once the time is up.

import type { Amend, HistoryFilter } from "../../model/driver.js";
import { DONE_KEY_TTL_MS, type HistoryEntry, type KeptKey, type Receipt, timedKeyOf } from "../../model/history.js";
import type { JobRecord } from "../../model/job.js";
import { isObject } from "../../util/objects.js";
import type { Owners } from "../apps/owners.js";
import { runAll } from "./connection.js";
import type { SqlSession } from "./dialects/dialect.js";
import { nameKeysFromHistory } from "./old-data.js";
import { pages, storedIds } from "./scan.js";
import { batches, joined, type Sql, sql, verbatim } from "./sql.js";
import { digest, type SqlStore } from "./store.js";

interface HistoryRow {
  id: number;
  finished_at: number;
  /** As JSON. */
  entry: string;
}

export interface KeyRow {
  /** The key's digest. */
  name: string;
  /** As JSON: the id or, for a job that is done, a `DoneKey`. */
  job_id: string;
  has_job: number;
  kept_until: number;
}

/** Begins the name of each row that belongs to a block list. A key's digest is in hex, so it never does. */
export const BLOCK_ROW = "x";
const IS_KEY = verbatim(`name NOT LIKE '${BLOCK_ROW}%'`);

/** A move needs the key itself, and an account that may not alter tables could not add a column for it. */
type DoneKey = Omit<KeptKey, "until">;

function holderIn({ job_id }: KeyRow): Partial<DoneKey> & { id: string } {
  const holder: string | DoneKey = JSON.parse(job_id);
  return isObject(holder) ? holder : { id: holder };
}

/** Locks these keys for the rest of the transaction. Returns the id that holds each one that is taken. */
export async function lockKeys(
  store: SqlStore,
  session: SqlSession,
  keys: readonly string[],
): Promise<Map<string, string>> {
  const byDigest = new Map(keys.map((key) => [digest(key), key]));
  const names = [...byDigest.keys()];
  // Only a row can be locked, so a key that has none gets one that has already lapsed.
  const vacant = names.map((name) => ({ name, job_id: "null", has_job: 0, kept_until: 0 }));
  await runAll(session, upsert(store, vacant, ["name"]));
  const rows: KeyRow[] = [];
  for (const batch of batches(names)) {
    const found = await session.run<KeyRow>(sql`SELECT * FROM ${store.byKey("keys")} WHERE name IN (${joined(batch)})`);
    rows.push(...found.rows);
  }
  const taken = await stillTaken(store, session, rows);
  return new Map(taken.map((row) => [byDigest.get(row.name) as string, holderIn(row).id]));
}

/** For keys that `lockKeys` has locked. */
export function takeKeys(store: SqlStore, jobs: readonly JobRecord[]): Sql[] {
  const kept_until = Date.now() + DONE_KEY_TTL_MS;
  const rows = keyed(store, jobs).map((row) => ({ ...row, has_job: 1, kept_until }));
  const timed = jobs.flatMap((job) => timedKeyOf(job) ?? []).map((key) => keptRow(store, key));
  return upsert(store, [...rows, ...timed], ["job_id", "has_job", "kept_until"]);
}

export function keepReceipts(store: SqlStore, receipts: readonly Receipt[]): Sql[] {
  const entries = receipts
    .flatMap(({ history }) => history ?? [])
    .map(
      (entry) => sql`(${entry.queue}, ${store.json(entry.id)}, ${Math.floor(entry.finishedAt)}, ${store.json(entry)})`,
    );
  const keys = receipts.flatMap(({ key }) => key ?? []).map((key) => keptRow(store, key));
  return [
    ...store.insertRows("history", "queue, job_id, finished_at, entry", entries),
    ...upsert(store, keys, ["job_id", "kept_until"]),
  ];
}

function keptRow(store: SqlStore, { name, id, queue, until }: KeptKey): KeyRow {
  const job_id = store.json(queue === undefined ? id : { id, name, queue });
  return { name: digest(name), job_id, has_job: 0, kept_until: Math.ceil(until) };
}

export function freeKeys(store: SqlStore, jobs: readonly JobRecord[]): Sql[] {
  return batches(keyed(store, jobs)).map(
    (batch) => sql`
      ${store.dialect.deleteFrom(store.tables.keys)} WHERE name IN (${joined(batch.map(({ name }) => name))})
      AND (name, job_id) IN (${joined(batch.map(({ name, job_id }) => sql`(${name}, ${job_id})`))})`,
  );
}

export async function* readKeptKeys(store: SqlStore, queues: readonly string[]): AsyncGenerator<KeptKey> {
  const now = Date.now();
  const rows = pages<KeyRow>(
    store.database,
    (range) =>
      sql`SELECT * FROM ${store.tables.keys} WHERE kept_until > ${now} AND ${IS_KEY} AND ${range} ORDER BY name`,
    (last) => [sql`name > ${last.name}`],
  );
  const unnamed = new Map<string, Pick<KeptKey, "id" | "until">>();
  for await (const row of rows) {
    const { name, id, queue } = holderIn(row);
    if (name === undefined) unnamed.set(row.name, { id, until: row.kept_until });
    else yield { name, id, queue, until: row.kept_until };
  }
  yield* nameKeysFromHistory(unnamed, readHistory(store, queues, { queues, since: now - DONE_KEY_TTL_MS }));
}

/** Deletes the keys that had lapsed by this time, except another app's. One whose job is still stored gets more time. */
export async function trimKeys(store: SqlStore, owners: Owners, lapsedBy: number): Promise<void> {
  const lapsed = await store.database.run<KeyRow>(
    sql`SELECT * FROM ${store.tables.keys} WHERE kept_until <= ${lapsedBy} AND ${IS_KEY}`,
  );
  const rows = lapsed.rows.filter((row) => {
    const { queue } = holderIn(row);
    return row.kept_until === 0 || queue === undefined || !owners.isForeign(queue);
  });
  const taken = new Set(await stillTaken(store, store.database, rows));
  // A key that a push has taken since it was read has a later time.
  const unchanged = (batch: KeyRow[]): Sql =>
    sql`name IN (${joined(batch.map(({ name }) => name))}) AND kept_until <= ${lapsedBy}`;
  for (const batch of batches(rows.filter((row) => !taken.has(row)))) {
    await store.database.write([sql`${store.dialect.deleteFrom(store.tables.keys)} WHERE ${unchanged(batch)}`]);
  }
  for (const batch of batches([...taken])) {
    await store.database.write([
      sql`UPDATE ${store.byKey("keys")} SET kept_until = ${Date.now() + DONE_KEY_TTL_MS} WHERE ${unchanged(batch)}`,
    ]);
  }
}

async function stillTaken(store: SqlStore, session: SqlSession, rows: readonly KeyRow[]): Promise<KeyRow[]> {
  const now = Date.now();
  const idOf = (row: KeyRow): string => holderIn(row).id;
  const overdue = rows.filter((row) => row.has_job && row.kept_until <= now);
  const stored = await storedIds(store, session, overdue.map(idOf));
  return rows.filter((row) => row.kept_until > now || stored.has(idOf(row)));
}

function keyed(store: SqlStore, jobs: readonly JobRecord[]): Pick<KeyRow, "name" | "job_id">[] {
  return jobs.flatMap(({ id, key }) => (key === undefined ? [] : { name: digest(key), job_id: store.json(id) }));
}

/** In order of name, so that two transactions cannot each wait for the other. Of two rows with one name, the last. */
export function upsert(store: SqlStore, rows: readonly KeyRow[], overwritten: (keyof KeyRow)[]): Sql[] {
  const values = [...new Map(rows.map((row) => [row.name, row])).values()]
    .sort((one, other) => (one.name < other.name ? -1 : 1))
    .map(({ name, job_id, has_job, kept_until }) => sql`(${name}, ${job_id}, ${has_job}, ${kept_until})`);
  return store.insertRows("keys", "name, job_id, has_job, kept_until", values, store.dialect.overwrite(overwritten));
}

export async function* readHistory(
  store: SqlStore,
  queues: readonly string[],
  { since = 0, id }: HistoryFilter,
): AsyncGenerator<HistoryEntry> {
  // As in a file store, an entry whose time is up is left out even if no run has deleted it yet.
  const oldest = store.dialect.singleWriter ? Math.max(since, Date.now() - store.config.keepHistory) : since;
  for await (const { entry } of historyRows(store, { queues, since: oldest, id })) yield JSON.parse(entry);
}

export async function amendHistory(store: SqlStore, filter: HistoryFilter, amend: Amend): Promise<void> {
  for await (const { id, entry } of historyRows(store, filter)) {
    if (!amend(JSON.parse(entry))) continue;
    await store.database.transaction(async (session) => {
      const { rows } = await session.run<HistoryRow>(
        sql`SELECT entry FROM ${store.byKey("history")} WHERE id = ${id} ${store.dialect.forUpdate}`,
      );
      const amended = rows[0] && amend(JSON.parse(rows[0].entry));
      if (amended)
        await session.run(sql`UPDATE ${store.tables.history} SET entry = ${store.json(amended)} WHERE id = ${id}`);
    });
  }
}

async function* historyRows(
  store: SqlStore,
  { queues = [], since = 0, id }: HistoryFilter,
): AsyncGenerator<HistoryRow> {
  if (queues.length === 0) return;
  yield* pages<HistoryRow>(
    store.database,
    (range) => sql`
      SELECT id, finished_at, entry FROM ${store.tables.history}
      WHERE queue IN (${joined(queues)}) AND finished_at >= ${Math.ceil(since)} AND ${range}
        ${id === undefined ? sql`` : sql`AND job_id = ${store.json(id)}`}
      ORDER BY finished_at DESC, id DESC`,
    (last) => [sql`finished_at = ${last.finished_at} AND id < ${last.id}`, sql`finished_at < ${last.finished_at}`],
  );
}
