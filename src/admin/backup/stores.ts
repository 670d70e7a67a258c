// Where each connection keeps its jobs. A queue file comes into the backup wherever it lies, and so does a SQLite file
// in the home; the backup's settings then name the copy. Of a server, a backup can only say what to save.
import { existsSync, openSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { membersOf } from "../../codec/json/scan.js";
import { withoutComments } from "../../codec/json/syntax.js";
import { formatEnvLine } from "../../config/env-file.js";
import { connectionConfig, type Settings } from "../../config/settings.js";
import { Database } from "../../drivers/database/connection.js";
import { sqlite } from "../../drivers/database/dialects/sqlite.js";
import { sqlitePath, tableNames } from "../../drivers/database/settings.js";
import { sql } from "../../drivers/database/sql.js";
import { accessOf, grant } from "../../drivers/file/access.js";
import { locateQueue, replaceFile, unlessMissing } from "../../drivers/file/disk.js";
import type { Connection } from "../../jobs/connection/connection.js";
import type { ConnectionConfig } from "../../model/driver.js";
import { isJobqError } from "../../util/errors.js";
import { isWithin, using } from "../../util/files.js";
import { decodeText } from "../../util/text.js";
import type { HomeCopy } from "./home-copy.js";

interface LocalStore {
  readonly config: ConnectionConfig;
  /** Where the file really is, and its path within the backup. */
  readonly source: string;
  readonly name: string;
}

/** SQLite's own files beside a database, and the one in which runs note that they are alive. */
const SQLITE_ENDINGS = ["", "-journal", "-wal", "-shm", "-jobq", "-jobq-journal"];

export class Stores {
  readonly #settings: Settings;
  readonly #home: string;
  readonly #folder: string;
  readonly #local: LocalStore[] = [];

  /** Tells `copy` which files are stores. `home` is the home's real path, and `folder` the backup's. */
  constructor({ settings, config }: Connection, home: string, folder: string, copy: HomeCopy) {
    this.#settings = settings;
    this.#home = home;
    this.#folder = folder;
    for (const { key, error } of settings.faults) if (key === "connections") copy.leftOut.add(error.message);
    for (const name of new Set([config.name, "file", ...settings.connections.keys()])) {
      try {
        this.#add(connectionConfig(settings, name), copy);
      } catch (error) {
        if (!isJobqError(error, "SETTINGS")) throw error;
        copy.leftOut.add(error.message);
      }
    }
  }

  /** Call once the home is copied. */
  async finish(): Promise<void> {
    for (const { config, source, name } of this.#local) {
      if (config.driver !== "file") await copyDatabase(source, join(this.#folder, name));
      this.#point(config, name);
    }
  }

  #add(config: ConnectionConfig, copy: HomeCopy): void {
    if (config.driver === "sync" || config.driver === "null") return;
    const path = config.driver === "file" ? String(config.path) : config.driver === "database" && sqlitePath(config);
    const source = path ? locateQueue(path) : undefined;
    const name = path && source ? this.#nameOf(config, path, source) : undefined;
    if (source === undefined || name === undefined) {
      copy.leftOut.add(`the connection "${config.name}" keeps its jobs elsewhere: ${whatToSave(config)}`);
      return;
    }
    this.#local.push({ config, source, name });
    const to = join(this.#folder, name);
    if (config.driver === "file") copy.queues.set(to, source);
    else for (const ending of SQLITE_ENDINGS) copy.skipped.add(to + ending);
  }

  /** Undefined for a database outside the home, which may be an application's. */
  #nameOf(config: ConnectionConfig, path: string, source: string): string | undefined {
    const known = this.#local.find((store) => store.source === source);
    if (known) return known.name;
    if (isWithin(this.#home, source)) return relative(this.#home, source);
    if (isWithin(this.#settings.home, path)) return relative(this.#settings.home, path);
    if (config.driver !== "file") return undefined;
    let name = `queue-${encodeURIComponent(config.name)}.json`;
    while (existsSync(join(this.#home, name)) || existsSync(join(this.#home, `${name}.journal`))) name = `_${name}`;
    return name;
  }

  /** Makes the connection's setting name this file, unless it leads there already. */
  #point({ name: connection, driver }: ConnectionConfig, name: string): void {
    const { file, saved, connections } = this.#settings;
    if (connection === "file" && driver === "file" && file !== undefined) {
      if (saved.JOBQ_FILE === name) return;
      const line = `${formatEnvLine("JOBQ_FILE", name)}\n`;
      this.#edit(".env", (text) => line + text.replace(/^[ \t]*(export\s+)?JOBQ_FILE\s*=.*(\r\n?|\n)?/gm, ""));
      return;
    }
    const [option, value] = driver === "file" ? ["path", name] : ["url", `sqlite:${name}`];
    const written = connections.get(connection)?.[option];
    if (written === undefined || written === value) return;
    this.#edit("config.json", (text) => withOption(text, connection, option, value));
  }

  #edit(name: string, change: (text: string) => string): void {
    const path = join(this.#folder, name);
    replaceFile(path, accessOf(path), [change(unlessMissing(() => decodeText(readFileSync(path))) ?? "")]);
  }
}

/** Changes nothing else in the text of config.json, so that its comments and its layout stay. */
function withOption(text: string, connection: string, option: string, value: string): string {
  const json = withoutComments(text);
  const connections = membersOf(json).get("connections") ?? "";
  const written = membersOf(membersOf(connections).get(connection) ?? "").get(option);
  if (written === undefined) return text;
  const start = json.indexOf(connections);
  const end = start + connections.length;
  return (
    text.slice(0, start) + text.slice(start, end).replaceAll(written, () => JSON.stringify(value)) + text.slice(end)
  );
}

/** SQLite makes the copy, of one moment, while others go on using the database. */
async function copyDatabase(from: string, to: string): Promise<void> {
  if (!existsSync(from) || existsSync(to)) return;
  using(openSync(to, "wx", 0o600), (file) => grant(file, accessOf(from)));
  const database = new Database(sqlite(from));
  await database.run(sql`VACUUM INTO ${to}`).finally(() => database.close());
}

function whatToSave(config: ConnectionConfig): string {
  switch (config.driver) {
    case "database": {
      const { dueIndex, ...tables } = tableNames(config);
      return `the database's own backup must cover the tables ${Object.values(tables).join(", ")}, at one moment`;
    }
    case "redis":
      return `Redis's own backup (RDB or AOF) must cover the keys ${config.prefix ?? ""}queues:* and ${config.prefix ?? ""}jobq:*`;
    case "beanstalkd":
      return "a backup of its waiting jobs must cover beanstalkd's binlog folder (-b)";
    case "sqs":
      return "SQS holds its waiting jobs and has no backup, so to save them, first bring them to a file with jobq move";
    default:
      return "that driver's own backup must cover its jobs, history, keys and notes";
  }
}
