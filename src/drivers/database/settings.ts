import { resolve } from "node:path";
import type { ConnectionConfig } from "../../model/driver.js";
import { SettingsError } from "../../util/errors.js";
import type { TableNames } from "./dialects/dialect.js";

/** Short enough that the names made from it fit PostgreSQL's 63 characters. */
const TABLE_NAME = /^[A-Za-z_][\w-]{0,39}$/;

/** Undefined unless the connection names a SQLite file. */
export function sqlitePath({ url, home }: ConnectionConfig): string | undefined {
  const path = /^sqlite:(.+)$/s.exec(String(url))?.[1];
  return path === undefined || path === ":memory:" ? undefined : resolve(home, path.replace(/^\/\//, ""));
}

export function tableNames(config: ConnectionConfig): TableNames {
  const jobs = tableName(config, "table", "jobs");
  const prefix = jobs === "jobs" ? "jobq" : `jobq_${jobs}`;
  return {
    jobs,
    failed: tableName(config, "failedTable", `${prefix}_failed`),
    history: `${prefix}_history`,
    keys: `${prefix}_keys`,
    notes: `${prefix}_notes`,
    dueIndex: `${prefix}_due`,
  };
}

function tableName(config: ConnectionConfig, option: string, fallback: string): string {
  if (config[option] === undefined) return fallback;
  const name = String(config[option]);
  if (TABLE_NAME.test(name)) return name;
  throw new SettingsError(
    `the "${option}" of the connection "${config.name}" cannot be ${JSON.stringify(name)}`,
    "Use up to 40 letters, digits, underscores and hyphens, starting with a letter.",
  );
}
