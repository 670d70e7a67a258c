import { resolve } from "node:path";
import type { ConnectionConfig } from "../../model/driver.js";
import { SettingsError, unlessThrows } from "../../util/errors.js";
import type { Dialect, TableNames } from "./dialects/dialect.js";
import { mysql } from "./dialects/mysql.js";
import { postgres } from "./dialects/postgres.js";
import { sqlite } from "./dialects/sqlite.js";

const SERVERS = new Map([
  ["postgres", postgres],
  ["postgresql", postgres],
  ["mysql", mysql],
  ["mariadb", mysql],
]);

/** Short enough that the names made from it fit PostgreSQL's 63 characters. */
const TABLE_NAME = /^[A-Za-z_][\w-]{0,39}$/;

/** No message here quotes the URL, which may hold a password. */
export function chooseDialect(config: ConnectionConfig): Dialect {
  const text = String(config.url ?? "");
  const [, scheme = "", rest = ""] = /^(\w+):(.+)$/s.exec(text) ?? [];
  const path = sqlitePath(config);
  if (path) return sqlite(path);
  const wrong = (fault: string, advice: string): SettingsError =>
    new SettingsError(`the "url" of the connection "${config.name}" ${fault}`, advice);
  const server = SERVERS.get(scheme);
  if (!server || !rest.startsWith("//")) {
    const advice =
      "Write it as postgres://USER:PASSWORD@HOST/DATABASE, the same with mysql:// or mariadb://, or sqlite:PATH.";
    throw wrong("does not name a database", advice);
  }
  const url = unlessThrows(() => parseUrl(text));
  if (!url) throw wrong("is not a valid URL", "In a password, write / as %2F, ? as %3F, # as %23 and % as %25.");
  // PostgreSQL falls back on the database named after the user. MySQL has no such default.
  if (server !== mysql || url.pathname.length > 1) return server(url, config);
  throw wrong(
    "does not name a database",
    `End it with the database's name, as in ${scheme}://USER:PASSWORD@HOST/DATABASE.`,
  );
}

/** Undefined unless the connection names a SQLite file. */
export function sqlitePath({ url, home }: ConnectionConfig): string | undefined {
  const path = /^sqlite:(.+)$/s.exec(String(url))?.[1];
  return path === undefined || path === ":memory:" ? undefined : resolve(home, path.replace(/^\/\//, ""));
}

function parseUrl(text: string): URL | undefined {
  const url = new URL(text);
  decodeURIComponent(url.username + url.password);
  // Such an @ means that a bare / ? or # cut the password short, and that its start is being taken for the port.
  return /^[^=]*@/.test(url.pathname + url.search) || url.hash !== "" ? undefined : url;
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
