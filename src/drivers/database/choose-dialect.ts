import type { ConnectionConfig } from "../../model/driver.js";
import { SettingsError, unlessThrows } from "../../util/errors.js";
import type { Dialect } from "./dialects/dialect.js";
import { mysql } from "./dialects/mysql.js";
import { postgres } from "./dialects/postgres.js";
import { sqlite } from "./dialects/sqlite.js";
import { sqlitePath } from "./settings.js";

const SERVERS = new Map([
  ["postgres", postgres],
  ["postgresql", postgres],
  ["mysql", mysql],
  ["mariadb", mysql],
]);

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

function parseUrl(text: string): URL | undefined {
  const url = new URL(text);
  decodeURIComponent(url.username + url.password);
  // Such an @ means that a bare / ? or # cut the password short, and that its start is being taken for the port.
  return /^[^=]*@/.test(url.pathname + url.search) || url.hash !== "" ? undefined : url;
}
