// jobq 0.1.0 kept its failed jobs in Laravel's failed_jobs, where `queue:retry all` stops at them and `queue:flush`
// deletes them. Unless the connection names a "failedTable", they now have a table of their own, and move there.
import type { ConnectionConfig } from "../../model/driver.js";
import { isJobqError } from "../../model/errors.js";
import { type Database, runAll } from "./connection/database.js";
import type { Dialect, SchemaInfo, TableNames } from "./dialects/dialect.js";
import { FAILED_COLUMNS, isOwnFailure } from "./jobs/failed.js";
import { ensureTables } from "./schema.js";
import { BATCH, joined, sql, verbatim } from "./sql.js";
import { SqlStore } from "./store.js";

export const LARAVEL_FAILED_TABLE = "failed_jobs";

/** An account that cannot create the new table goes on with failed_jobs, so that an upgrade never stops its queue. */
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
 * Moves jobq's rows out of failed_jobs. It only reads when there are none. Every process looks again, because a worker
 * of the old version may still be adding rows.
 */
export async function adoptFailedJobs(store: SqlStore): Promise<void> {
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
    .catch(ignoreRefusal);
  return schema?.present.has(former.failed) ? new SqlStore(config, database, dialect, former, schema) : undefined;
}

async function nextRows(former: SqlStore): Promise<number[]> {
  const found = await former.database
    .run<{ id: number }>(
      sql`SELECT id FROM ${former.tables.failed} WHERE ${isOwnFailure(former)} ORDER BY id LIMIT ${verbatim(BATCH)}`,
    )
    .catch(ignoreRefusal);
  return found?.rows.map(({ id }) => id) ?? [];
}

/** A failed_jobs that this account may not read, or that jobq cannot use, was never written by this connection. */
function ignoreRefusal(error: unknown): undefined {
  if (!isJobqError(error, "SETTINGS")) throw error;
}
