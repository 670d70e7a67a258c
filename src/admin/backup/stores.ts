// Where each connection keeps its jobs. A queue file comes into the backup wherever it lies, and so does a database
// file in the home; the backup's settings then name the copy. For a server, a backup only says what to save.

import { existsSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { membersOf } from "../../codec/json/scan.js";
import { withoutComments } from "../../codec/json/syntax.js";
import { connectionConfig } from "../../config/connection.js";
import { formatEnvLine } from "../../config/env-file.js";
import type { Settings } from "../../config/settings.js";
import type { DatabaseFile } from "../../drivers/descriptor.js";
import { accessOf } from "../../drivers/file/access.js";
import { locateQueue, replaceFile, unlessMissing } from "../../drivers/file/disk.js";
import { declaredCapabilities, descriptorOf } from "../../drivers/registry.js";
import type { Connection } from "../../jobs/connection/connection.js";
import type { ConnectionConfig } from "../../model/driver.js";
import { isJobqError } from "../../util/errors.js";
import { isWithin } from "../../util/files.js";
import { decodeText } from "../../util/text.js";
import type { HomeCopy } from "./home-copy.js";

interface LocalStore {
  readonly config: ConnectionConfig;
  /** Where the file really is, and its path within the backup. */
  readonly source: string;
  readonly name: string;
  /** Undefined for a queue file. */
  readonly database: DatabaseFile | undefined;
}

const USUAL_ADVICE = "that driver's own backup must cover its jobs, history, keys and notes";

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
    for (const store of this.#local) {
      await store.database?.copy(store.source, join(this.#folder, store.name));
      this.#pointToCopy(store);
    }
  }

  #add(config: ConnectionConfig, copy: HomeCopy): void {
    const { storesJobs, file } = declaredCapabilities(config);
    if (!storesJobs) return;
    const descriptor = descriptorOf(config.driver);
    const database = descriptor?.databaseFile?.(config);
    const path = file ?? database?.path;
    const source = path ? locateQueue(path) : undefined;
    const name = path && source ? this.#nameOf(config, path, source) : undefined;
    if (source === undefined || name === undefined) {
      const advice = descriptor?.backupAdvice?.(config) ?? USUAL_ADVICE;
      copy.leftOut.add(`the connection "${config.name}" keeps its jobs elsewhere: ${advice}`);
      return;
    }
    this.#local.push({ config, source, name, database });
    const to = join(this.#folder, name);
    if (database) for (const ending of ["", ...database.sideFileEndings]) copy.skipped.add(to + ending);
    else copy.queues.set(to, source);
  }

  /** Undefined for a database outside the home, which may be an application's. */
  #nameOf(config: ConnectionConfig, path: string, source: string): string | undefined {
    const known = this.#local.find((store) => store.source === source);
    if (known) return known.name;
    if (isWithin(this.#home, source)) return relative(this.#home, source);
    if (isWithin(this.#settings.home, path)) return relative(this.#settings.home, path);
    if (declaredCapabilities(config).file === undefined) return undefined;
    let name = `queue-${encodeURIComponent(config.name)}.json`;
    while (existsSync(join(this.#home, name)) || existsSync(join(this.#home, `${name}.journal`))) name = `_${name}`;
    return name;
  }

  /** Makes the connection's setting name the copy, unless the setting already does. */
  #pointToCopy({ config: { name: connection }, name, database }: LocalStore): void {
    const { file, saved, connections } = this.#settings;
    if (connection === "file" && !database && file !== undefined) {
      if (saved.JOBQ_FILE === name) return;
      const line = `${formatEnvLine("JOBQ_FILE", name)}\n`;
      this.#edit(".env", (text) => line + text.replace(/^[ \t]*(export\s+)?JOBQ_FILE\s*=.*(\r\n?|\n)?/gm, ""));
      return;
    }
    const [option, value] = database?.settingFor(name) ?? ["path", name];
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
