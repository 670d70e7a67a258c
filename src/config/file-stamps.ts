// Noticing that files have changed, such as those of the settings.
import { existsSync, readdirSync, type Stats, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { unlessThrows } from "../util/errors.js";
import { accountsFolder } from "./accounts.js";
import type { Settings } from "./settings.js";

/** A text that differs once one of these files is written, replaced, created, deleted or given other permissions. */
export function stampOf(paths: readonly string[]): string {
  return paths.map((path) => `${path} ${describe(statOf(path))}`).join("\n");
}

/** Undefined unless the path leads to an ordinary file. A pipe's times change each time that it is read. */
export function statOf(path: string): Stats | undefined {
  const stats = unlessThrows(() => statSync(path, { throwIfNoEntry: false }));
  return stats?.isFile() ? stats : undefined;
}

function describe(stats: Stats | undefined): string {
  return stats ? `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}` : "none";
}

/** Every file from which the tasks were made. */
export function settingsFiles({ home, configPath, envPath, tasks }: Settings): string[] {
  const modules = [...tasks.values()].flatMap(({ module }) => (module ? resolve(home, module) : []));
  return [configPath, envPath, ...accountFiles(home), ...modules];
}

export function accountFiles(home: string): string[] {
  const folder = accountsFolder(home);
  const names = existsSync(folder) ? unlessThrows(() => readdirSync(folder)) : [];
  return names?.flatMap((name) => (name.endsWith(".env") ? join(folder, name) : [])) ?? [];
}
