// The tables: creating those that are missing, migrating old ones, and sharing them with a Laravel app.
import type { ConnectionConfig, Risk } from "../../model/driver.js";
import { isJobqError, SettingsError } from "../../util/errors.js";
import { type Database, runAll } from "./connection.js";
import type { Dialect, SchemaInfo, TableNames, TableShape } from "./dialects/dialect.js";
import { FAILED_COLUMNS, isOwnFailure } from "./rows.js";
import { BATCH_ROWS, joined, sql, verbatim } from "./sql.js";
import { SqlStore } from "./store.js";

const LARAVEL_FAILED_TABLE = "failed_jobs";

/** Creates the tables that are missing. When none is, it only reads, so the account needs no right to create any. */
export async function ensureTables(
  database: Database,
  dialect: Dialect,
  names: TableNames,
  wanted: readonly string[] = Object.values(names),
): Promise<SchemaInfo> {
  const missingFrom = ({ present }: SchemaInfo): TableShape[] =>
    tableShapes(dialect, names).filter(({ name }) => wanted.includes(name) && !present.has(name));
  const schema = await database.session((session) => dialect.inspectSchema(session, names));
  const missing = missingFrom(schema).map(({ name }) => name);
  if (missing.length === 0) return schema;
  try {
    return await database.transaction(async (session) => {
      if (dialect.creationLock) await session.run(dialect.creationLock);
      const stillMissing = missingFrom(await dialect.inspectSchema(session, names));
      await runAll(session, stillMissing.flatMap(dialect.createTable).map(verbatim));
      return dialect.inspectSchema(session, names);
    });
  } catch (error) {
    if (!isJobqError(error, "SETTINGS")) throw error;
    throw new SettingsError(
      `could not create ${missing.join(", ")}: ${error.message}`,
      `No job was touched. Run "jobq status" once with an account that may create tables, then grant this one the rights that docs/drivers/database.md lists.`,
    );
  }
}

/** The first two are Laravel's, with wider numbers. */
function tableShapes({ types }: Dialect, names: TableNames): TableShape[] {
  const text = `${types.longText} NOT NULL`;
  return [
    {
      name: names.jobs,
      columns: `id ${types.rowId}, queue varchar(255) NOT NULL, payload ${text}, attempts integer NOT NULL DEFAULT 0,
        reserved_at bigint, available_at ${types.unixTime} NOT NULL, created_at ${types.unixTime} NOT NULL`,
      index: { name: names.dueIndex, columns: "queue, available_at, id" },
    },
    {
      name: names.failed,
      columns: `id ${types.rowId}, uuid varchar(255) NOT NULL UNIQUE, connection text NOT NULL, queue text NOT NULL,
        payload ${text}, exception ${text}, failed_at ${types.timestamp} NOT NULL DEFAULT CURRENT_TIMESTAMP`,
    },
    {
      name: names.history,
      columns: `id ${types.rowId}, queue varchar(255) NOT NULL, job_id text NOT NULL, finished_at bigint NOT NULL,
        entry ${text}, format smallint NOT NULL DEFAULT 1`,
      index: { name: `${names.history}_time`, columns: "finished_at, id" },
    },
    {
      name: names.keys,
      columns: `name varchar(64) NOT NULL PRIMARY KEY, job_id text NOT NULL, has_job smallint NOT NULL,
        kept_until bigint NOT NULL, format smallint NOT NULL DEFAULT 1`,
      index: { name: `${names.keys}_time`, columns: "kept_until" },
    },
    {
      name: names.notes,
      columns: `name varchar(64) NOT NULL PRIMARY KEY, note ${text}, format smallint NOT NULL DEFAULT 1`,
    },
  ];
}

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

const SHARED_LOCK: Risk = {
  state: "warning",
  detail:
    "this SQLite file is also an app's: while jobq adds or runs jobs it takes the write lock, and Laravel's worker fails a job unrun (\"database is locked\") if it meets that lock",
  cure: "In config/database.php, set 'transaction_mode' => 'IMMEDIATE', which needs PHP 8.4. Or give jobq a SQLite file of its own, with a second queue connection to it in the app.",
};

/** For `doctor`: how jobq and a Laravel app in the same database can harm each other. */
export async function laravelRisks(store: SqlStore): Promise<Risk[]> {
  const risks = store.dialect.singleWriter && (await hasApp(store)) ? [SHARED_LOCK] : [];
  if (store.names.failed !== LARAVEL_FAILED_TABLE) return risks;
  const detail = `jobq's failed jobs are in ${LARAVEL_FAILED_TABLE}, where Laravel's "queue:retry all" stops at them and "queue:flush" deletes them`;
  const cure =
    store.config.failedTable === undefined
      ? 'Run "jobq status" once with an account that may create tables, then grant this one its rights on the new table.'
      : 'Take "failedTable" out of the connection. The jobs then move to a table of their own.';
  return [...risks, { state: "warning", detail, cure }];
}

/** Laravel lists its migrations in a table, and the jobs table that it makes lacks jobq's index. */
async function hasApp({ database, hasDueIndex }: SqlStore): Promise<boolean> {
  return (
    !hasDueIndex || (await database.run(sql`SELECT 1 FROM sqlite_master WHERE name = 'migrations'`)).rows.length > 0
  );
}
