// The block list shares the table of keys, so an account that may not create tables needs no new right.
// A row's end is in its JSON. `kept_until` is a copy for the index, and is never trusted: after a fast clock, 0.3.0
// cut that column to 7 days in every row of the table, and another app in the database may still run that version.
import { upgradeBlockRow } from "../../codec/old-data/blocks.js";
import type { BlockRow, BlockStore } from "../../model/blocks.js";
import { CLOCK_TOLERANCE } from "../../model/clock.js";
import { DONE_KEY_TTL_MS } from "../../model/history.js";
import { groupBy } from "../../util/group.js";
import { BLOCK_ROW, type KeyRow, upsert } from "./receipts.js";
import { pages } from "./scan.js";
import { batches, joined, type Sql, sql } from "./sql.js";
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

/** Deletes this app's blocks that had expired by this time. A row that only seems to have, because it was cut, is restored. */
export function trimBlocks(store: SqlStore, lapsedBy: number): Promise<void> {
  return checkRowsEndingBy(store, lapsedBy, lapsedBy);
}

/** Restores every app's cut rows, before an older version can delete them. */
export function restoreBlocks(store: SqlStore): Promise<void> {
  return checkRowsEndingBy(store, Date.now() + DONE_KEY_TTL_MS + CLOCK_TOLERANCE, 0);
}

async function checkRowsEndingBy(store: SqlStore, time: number, lapsedBy: number): Promise<void> {
  const { database, dialect, tables } = store;
  // The writes repeat this test, so they spare a block that has been renewed since it was read.
  const endsBy = sql`kept_until <= ${time}`;
  const { rows } = await database.run<KeyRow>(
    sql`SELECT * FROM ${tables.keys} WHERE ${endsBy} AND name LIKE ${`${BLOCK_ROW}%`}`,
  );
  const prefix = prefixOf(store.config.queue);
  const statements: Sql[] = [];
  for (const [until, group] of groupBy(rows, (row) => rowOf(row).until)) {
    const hasExpired = until <= lapsedBy;
    const change = hasExpired
      ? dialect.deleteFrom(tables.keys)
      : sql`UPDATE ${store.byKey("keys")} SET kept_until = ${until}`;
    const names = group
      .filter(({ name, kept_until }) => (hasExpired ? name.startsWith(prefix) : kept_until !== until))
      .map(({ name }) => name);
    for (const batch of batches(names)) statements.push(sql`${change} WHERE name IN (${joined(batch)}) AND ${endsBy}`);
  }
  for (const batch of batches(statements)) await database.write(batch);
}

function rowOf({ job_id }: KeyRow): BlockRow {
  return upgradeBlockRow(JSON.parse(job_id));
}
