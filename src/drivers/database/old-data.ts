// What earlier releases stored in a database, where it takes SQL to read or repair it.
import type { BlockRow } from "../../model/blocks.js";
import type { ConnectionConfig } from "../../model/driver.js";
import type { HistoryEntry, KeptKey } from "../../model/history.js";
import { isJobqError } from "../../util/errors.js";
import { groupBy } from "../../util/group.js";
import { type Database, runAll } from "./connection.js";
import type { Dialect, SchemaInfo, TableNames } from "./dialects/dialect.js";
import { LARAVEL_FAILED_TABLE } from "./laravel.js";
import { readNotes, swapNote } from "./notes.js";
import { FAILED_COLUMNS, isOwnFailure } from "./rows.js";
import { ensureTables } from "./schema.js";
import { BATCH_ROWS, batches, joined, type Sql, sql, verbatim } from "./sql.js";
import { digest, SqlStore } from "./store.js";

/**
 * Opens the tables, and creates those that are missing. A database of 0.1.0 lacks jobq's own table of failed jobs. If
 * the account may not create that table, the failed jobs stay in failed_jobs, so that an upgrade never stops the queue.
 */
export async function openStore(
  config: ConnectionConfig,
  database: Database,
  dialect: Dialect,
  names: TableNames,
): Promise<SqlStore> {
  const open = async (tables: TableNames): Promise<SqlStore> =>
    new SqlStore(config, database, dialect, tables, await ensureTables(database, dialect, tables));
  try {
    return await open(names);
  } catch (error) {
    if (!isJobqError(error, "SETTINGS") || config.failedTable !== undefined) throw error;
    return open({ ...names, failed: LARAVEL_FAILED_TABLE }).catch(() => Promise.reject(error));
  }
}

/**
 * Moves the failed jobs that jobq 0.1.0 kept in Laravel's failed_jobs, where `queue:retry all` stops at them and
 * `queue:flush` deletes them. It only reads when there are none, and does nothing if a "failedTable" is named.
 */
export async function migrateFailedJobs(store: SqlStore): Promise<void> {
  const former = await formerStore(store);
  if (!former) return;
  for (let ids = await nextRows(former); ids.length > 0; ids = await nextRows(former)) {
    const chosen = sql`FROM ${former.byKey("failed")} WHERE id IN (${joined(ids)}) ORDER BY id`;
    const columns = verbatim(FAILED_COLUMNS);
    await store.database.transaction((session) =>
      runAll(session, [
        // A second process waits at this lock, and then finds the rows gone.
        sql`SELECT id ${chosen} ${store.dialect.forUpdate}`,
        store.dialect.insertIfAbsent(store.tables.failed, sql`(${columns}) SELECT ${columns} ${chosen}`),
        ...former.deleteRows("failed", ids),
      ]),
    );
  }
}

async function formerStore({ config, database, dialect, names }: SqlStore): Promise<SqlStore | undefined> {
  if (config.failedTable !== undefined || names.failed === LARAVEL_FAILED_TABLE) return undefined;
  const former = { ...names, failed: LARAVEL_FAILED_TABLE };
  const schema = await database
    .session<SchemaInfo | undefined>((session) => dialect.inspectSchema(session, former))
    .catch(ignoreDenied);
  return schema?.present.has(former.failed) ? new SqlStore(config, database, dialect, former, schema) : undefined;
}

async function nextRows(former: SqlStore): Promise<number[]> {
  const found = await former.database
    .run<{ id: number }>(
      sql`SELECT id FROM ${former.tables.failed} WHERE ${isOwnFailure(former)} ORDER BY id LIMIT ${verbatim(BATCH_ROWS)}`,
    )
    .catch(ignoreDenied);
  return found?.rows.map(({ id }) => id) ?? [];
}

/** A failed_jobs that this account may not read, or that jobq cannot use, was never written by this connection. */
function ignoreDenied(error: unknown): undefined {
  if (!isJobqError(error, "SETTINGS")) throw error;
}

/**
 * Up to 0.2.0, a key's row had only the digest of the key. This finds the names of such keys, which are given by
 * digest, in the recent history.
 */
export async function* nameKeysFromHistory(
  unnamed: ReadonlyMap<string, Pick<KeptKey, "id" | "until">>,
  history: AsyncIterable<HistoryEntry>,
): AsyncGenerator<KeptKey> {
  if (unnamed.size === 0) return;
  for await (const { key, id, queue, state } of history) {
    if (state !== "done" || key === undefined) continue;
    const kept = unnamed.get(digest(key));
    if (kept?.id === id) yield { name: key, id, queue, until: kept.until };
  }
}

/**
 * Writes a note to SQLite's side database for the first time. 0.1.0 kept its last run in the main database, so that
 * is the text which the caller has read and expects.
 */
export async function takeOverRunNote(
  { main, side }: { main: SqlStore; side: SqlStore },
  name: string,
  expected?: string,
  next?: string,
): Promise<boolean> {
  return (await readNotes(main)).get(name) === expected && swapNote(side, name, undefined, next);
}

/**
 * After a fast clock, 0.3.0 shortened `kept_until` to 7 days in every row of the block list, so a block that still
 * stands can look expired. These statements write each block's true end back, in the rows that pass `test`.
 */
export function repairBlockEnds(store: SqlStore, rows: readonly Pick<BlockRow, "name" | "until">[], test: Sql): Sql[] {
  return [...groupBy(rows, ({ until }) => until)].flatMap(([until, group]) =>
    batches(group.map(({ name }) => name)).map(
      (names) =>
        sql`UPDATE ${store.byKey("keys")} SET kept_until = ${until} WHERE name IN (${joined(names)}) AND ${test}`,
    ),
  );
}
