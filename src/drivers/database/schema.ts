// The shapes of the tables, and how to create those that are missing.
import { isJobqError, SettingsError } from "../../util/errors.js";
import { type Database, runAll } from "./connection.js";
import type { Dialect, SchemaInfo, TableNames, TableShape } from "./dialects/dialect.js";
import { verbatim } from "./sql.js";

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

/** The first two tables have Laravel's columns, with wider number types. */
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
