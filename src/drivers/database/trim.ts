// Deleting one app's old history, lapsed keys and expired blocks. It takes no write lock unless a row is due.

import { groupBy } from "../../util/group.js";
import type { Owners } from "../apps/owners.js";
import { trimBlocks } from "./blocks.js";
import { trimKeys } from "./receipts.js";
import { pages } from "./scan.js";
import { BATCH_ROWS, batches, joined, type Sql, sql, verbatim } from "./sql.js";
import type { SqlStore } from "./store.js";

/** The tables are indexed only by time, so a sweep reads past each old row of another app. This many make it costly. */
const MANY_ROWS = 1000;

/** `forget` gives a key the end 0, and relies on its being deleted at once. */
export function trimFreedKeys(store: SqlStore, owners: Owners): Promise<void> {
  return trimKeys(store, owners, 0);
}

export async function sweep(store: SqlStore, owners: Owners): Promise<{ isCostly: boolean }> {
  const { config, database, dialect, tables } = store;
  const { rows } = await database.run<{ at: number }>(sql`SELECT ${dialect.clock} AS at`);
  // A key or a block that is deleted too soon lets a mail through, so it must have lapsed by both clocks.
  const lapsedBy = Math.min(Date.now(), Number(rows[0]?.at));
  const isOld = isOlderThan(config.keepHistory);
  await trimHistory(store, owners);
  await trimKeys(store, owners, lapsedBy);
  await trimBlocks(store, lapsedBy);
  const hasMany = async (table: Sql, test: Sql): Promise<boolean> =>
    (await database.run(sql`SELECT 1 FROM ${table} WHERE ${test} LIMIT 1 OFFSET ${verbatim(MANY_ROWS)}`)).rows.length >
    0;
  const isCostly =
    (await hasMany(tables.history, isOld)) || (await hasMany(tables.keys, sql`kept_until <= ${lapsedBy}`));
  return { isCostly };
}

async function trimHistory(store: SqlStore, owners: Owners): Promise<void> {
  const { config, database, dialect, tables } = store;
  const { rows } = await database.run<{ queue: string }>(
    sql`SELECT DISTINCT queue, ${dialect.exactQueue} AS exact FROM ${tables.history} WHERE ${isOlderThan(config.keepHistory)}`,
  );
  for (const [keepHistory, group] of groupBy(rows, ({ queue }) => owners.keepHistoryIn(queue))) {
    if (keepHistory === Infinity) continue;
    for (const batch of batches(group.map(({ queue }) => dialect.isQueue(queue))))
      await deleteEntries(store, sql`${isOlderThan(keepHistory)} AND (${joined(batch, " OR ")})`);
  }
}

async function deleteEntries(store: SqlStore, isDue: Sql): Promise<void> {
  const { database, tables } = store;
  const due = pages<{ id: number; finished_at: number }>(
    database,
    (range) => sql`SELECT id, finished_at FROM ${tables.history} WHERE ${isDue} AND ${range} ORDER BY finished_at, id`,
    (last) => [sql`finished_at = ${last.finished_at} AND id > ${last.id}`, sql`finished_at > ${last.finished_at}`],
  );
  const ids: number[] = [];
  for await (const { id } of due)
    if (ids.push(id) === BATCH_ROWS) await database.write(store.deleteRows("history", ids.splice(0)));
  await database.write(store.deleteRows("history", ids));
}

function isOlderThan(age: number): Sql {
  return sql`finished_at < ${Math.floor(Date.now() - age)}`;
}
