// The block list shares the table of keys, so an account that may not create tables needs no new right.
// A row's end is in its JSON. `kept_until` is only a copy for the index, so no row is deleted on its word alone.
import { upgradeBlockRow } from "../../codec/old-data/blocks.js";
import type { BlockRow, BlockStore } from "../../model/blocks.js";
import { CLOCK_TOLERANCE } from "../../model/clock.js";
import { DONE_KEY_TTL_MS } from "../../model/history.js";
import { repairBlockEnds } from "./old-data.js";
import { BLOCK_ROW, type KeyRow, upsert } from "./receipts.js";
import { pages } from "./scan.js";
import { batches, joined, sql } from "./sql.js";
import { digest, type SqlStore } from "./store.js";

type WithStore = <Result>(work: (store: SqlStore) => Promise<Result>) => Promise<Result>;

export function sqlBlocks(withStore: WithStore, queue: string): BlockStore {
  const prefix = prefixOf(queue);
  const keyOf = (name: string): string => prefix + digest(name).slice(prefix.length);
  return {
    find: (names) =>
      withStore(async (store) => {
        const found: BlockRow[] = [];
        for (const batch of batches(names.map(keyOf))) {
          const select = sql`SELECT * FROM ${store.byKey("keys")} WHERE name IN (${joined(batch)})`;
          found.push(...(await store.database.run<KeyRow>(select)).rows.map(rowOf));
        }
        return found;
      }),
    all: () =>
      withStore(async ({ database, tables }) => {
        const found: BlockRow[] = [];
        const rows = pages<KeyRow>(
          database,
          (range) => sql`SELECT * FROM ${tables.keys} WHERE name LIKE ${`${prefix}%`} AND ${range} ORDER BY name`,
          (last) => [sql`name > ${last.name}`],
        );
        for await (const row of rows) found.push(rowOf(row));
        return found;
      }),
    put: (rows) =>
      withStore(async (store) => {
        const stored = rows.map(({ name, text, until }) => ({
          name: keyOf(name),
          job_id: store.json({ name, text, until }),
          has_job: 0,
          kept_until: until,
        }));
        await store.database.write(upsert(store, stored, ["job_id", "kept_until"]));
      }),
    remove: (names) =>
      withStore(async ({ database, dialect, tables }) => {
        const deletion = dialect.deleteFrom(tables.keys);
        await database.write(
          batches(names.map(keyOf)).map((batch) => sql`${deletion} WHERE name IN (${joined(batch)})`),
        );
      }),
  };
}

function prefixOf(mainQueue: string): string {
  return BLOCK_ROW + digest(mainQueue).slice(0, 15);
}

/** Deletes this app's blocks that had expired by this time. A row that was shortened since `restoreBlocks` is repaired. */
export async function trimBlocks(store: SqlStore, lapsedBy: number): Promise<void> {
  const { config, database, dialect, tables } = store;
  // The writes repeat this test, so they spare a block that has been renewed since it was read.
  const looksExpired = sql`kept_until <= ${lapsedBy}`;
  const { rows } = await database.run<KeyRow>(
    sql`SELECT * FROM ${tables.keys} WHERE ${looksExpired} AND name LIKE ${`${prefixOf(config.queue)}%`}`,
  );
  const ends = rows.map((row) => ({ name: row.name, until: rowOf(row).until }));
  const expired = ends.filter(({ until }) => until <= lapsedBy).map(({ name }) => name);
  const standing = ends.filter(({ until }) => until > lapsedBy);
  const deletions = batches(expired).map(
    (names) => sql`${dialect.deleteFrom(tables.keys)} WHERE name IN (${joined(names)}) AND ${looksExpired}`,
  );
  for (const batch of batches([...deletions, ...repairBlockEnds(store, standing, looksExpired)]))
    await database.write(batch);
}

/** Repairs every app's shortened rows while they still have time left, because any app may delete a row that looks expired. */
export async function restoreBlocks(store: SqlStore): Promise<void> {
  const endsSoon = sql`kept_until <= ${Date.now() + DONE_KEY_TTL_MS + CLOCK_TOLERANCE}`;
  const { rows } = await store.database.run<KeyRow>(
    sql`SELECT * FROM ${store.tables.keys} WHERE ${endsSoon} AND name LIKE ${`${BLOCK_ROW}%`}`,
  );
  const shortened = rows.flatMap((row) => {
    const { until } = rowOf(row);
    return until > row.kept_until ? { name: row.name, until } : [];
  });
  for (const batch of batches(repairBlockEnds(store, shortened, endsSoon))) await store.database.write(batch);
}

function rowOf({ job_id }: KeyRow): BlockRow {
  return upgradeBlockRow(JSON.parse(job_id));
}
