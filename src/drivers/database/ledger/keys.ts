// A key is taken until `kept_until`, and past that for as long as its job is stored. Laravel deletes the jobs that it
// runs and tells no one, so `has_job` means only that the job may still be there, and is checked once the time is up.
import { KEY_LIFETIME, type KeptKey } from "../../../model/history.js";
import type { JobRecord } from "../../../model/job.js";
import { runAll } from "../connection/database.js";
import type { SqlSession } from "../dialects/dialect.js";
import { storedIds } from "../jobs/scan.js";
import { batches, joined, type Sql, sql } from "../sql.js";
import { digest, type SqlStore } from "../store.js";

interface KeyRow {
  name: string;
  /** As JSON. */
  job_id: string;
  has_job: number;
  kept_until: number;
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
  return new Map(taken.map(({ name, job_id }) => [byDigest.get(name) as string, JSON.parse(job_id)]));
}

/** For keys that `lockKeys` has locked. */
export function takeKeys(store: SqlStore, jobs: readonly JobRecord[]): Sql[] {
  const kept_until = Date.now() + KEY_LIFETIME;
  const rows = keyed(store, jobs).map((row) => ({ ...row, has_job: 1, kept_until }));
  return upsert(store, rows, ["job_id", "has_job", "kept_until"]);
}

export function keepKeys(store: SqlStore, keys: readonly KeptKey[]): Sql[] {
  const rows = keys.map(({ name, id, until }) => ({
    name: digest(name),
    job_id: store.json(id),
    has_job: 0,
    kept_until: Math.ceil(until),
  }));
  return upsert(store, rows, ["job_id", "kept_until"]);
}

export function freeKeys(store: SqlStore, jobs: readonly JobRecord[]): Sql[] {
  return batches(keyed(store, jobs)).map(
    (batch) => sql`
      ${store.dialect.deleteFrom(store.tables.keys)} WHERE name IN (${joined(batch.map(({ name }) => name))})
      AND (name, job_id) IN (${joined(batch.map(({ name, job_id }) => sql`(${name}, ${job_id})`))})`,
  );
}

/** Deletes the keys that have lapsed, and gives more time to those whose job is still stored. */
export async function trimKeys(store: SqlStore): Promise<void> {
  const now = Date.now();
  const { rows } = await store.database.run<KeyRow>(sql`SELECT * FROM ${store.tables.keys} WHERE kept_until <= ${now}`);
  const taken = new Set(await stillTaken(store, store.database, rows));
  // A key that a push has taken since it was read has a later time.
  const unchanged = (batch: KeyRow[]): Sql =>
    sql`name IN (${joined(batch.map(({ name }) => name))}) AND kept_until <= ${now}`;
  for (const batch of batches(rows.filter((row) => !taken.has(row)))) {
    await store.database.write([sql`${store.dialect.deleteFrom(store.tables.keys)} WHERE ${unchanged(batch)}`]);
  }
  for (const batch of batches([...taken])) {
    await store.database.write([
      sql`UPDATE ${store.byKey("keys")} SET kept_until = ${now + KEY_LIFETIME} WHERE ${unchanged(batch)}`,
    ]);
  }
}

async function stillTaken(store: SqlStore, session: SqlSession, rows: readonly KeyRow[]): Promise<KeyRow[]> {
  const now = Date.now();
  const idOf = (row: KeyRow): string => JSON.parse(row.job_id);
  const doubtful = rows.filter((row) => row.has_job && row.kept_until <= now);
  const stored = await storedIds(store, session, doubtful.map(idOf));
  return rows.filter((row) => row.kept_until > now || stored.has(idOf(row)));
}

function keyed(store: SqlStore, jobs: readonly JobRecord[]): Pick<KeyRow, "name" | "job_id">[] {
  return jobs.flatMap(({ id, key }) => (key === undefined ? [] : { name: digest(key), job_id: store.json(id) }));
}

/** In order of name, so that two transactions cannot each wait for the other. Of two rows with one name, the last. */
function upsert(store: SqlStore, rows: readonly KeyRow[], overwritten: (keyof KeyRow)[]): Sql[] {
  const values = [...new Map(rows.map((row) => [row.name, row])).values()]
    .sort((one, other) => (one.name < other.name ? -1 : 1))
    .map(({ name, job_id, has_job, kept_until }) => sql`(${name}, ${job_id}, ${has_job}, ${kept_until})`);
  return store.insertRows("keys", "name, job_id, has_job, kept_until", values, store.dialect.overwrite(overwritten));
}
