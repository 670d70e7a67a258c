// The block list shares the table of keys, which already finds a row by name and trims it when its time is up.
// An account that may not create tables therefore needs no new right.
import type { BlockRow, BlockStore } from "../../model/blocks.js";
import { BLOCK_ROW, type KeyRow, upsert } from "./receipts.js";
import { pages } from "./scan.js";
import { batches, joined, sql } from "./sql.js";
import { digest, type SqlStore } from "./store.js";

type WithStore = <Result>(work: (store: SqlStore) => Promise<Result>) => Promise<Result>;

export function sqlBlocks(withStore: WithStore, queue: string): BlockStore {
  const prefix = BLOCK_ROW + digest(queue).slice(0, 15);
  const keyOf = (name: string): string => prefix + digest(name).slice(prefix.length);
  const rowOf = ({ job_id, kept_until }: KeyRow): BlockRow => ({ ...JSON.parse(job_id), until: kept_until });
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
          job_id: store.json({ name, text }),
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
