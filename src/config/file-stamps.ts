// Noticing that files have changed: those of the settings, and those of jobq itself.
import { existsSync, readdirSync, type Stats, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { stableLauncher } from "../cron/launcher.js";
import { SECOND } from "../util/duration.js";
import { unlessThrows } from "../util/errors.js";
import { accountsFolder } from "./accounts.js";
import type { Settings } from "./settings.js";

const UPGRADE_CHECK_MS = SECOND;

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

/** Calls `upgraded` each time that jobq or Node has been replaced on disk. Returns the function that stops watching. */
export function watchForUpgrade(upgraded: () => void): () => void {
  const files = programFiles();
  let running = stampOf(files);
  let last = running;
  const timer = setInterval(() => {
    const stamp = stampOf(files);
    // An install deletes the files and then writes them, so wait until two checks in a row agree.
    if (stamp !== running && stamp === last && files.every(statOf)) {
      running = stamp;
      upgraded();
    }
    last = stamp;
  }, UPGRADE_CHECK_MS).unref();
  return () => clearInterval(timer);
}

/** The running code, and the links that an upgrade may point elsewhere. */
function programFiles(): string[] {
  try {
    return [import.meta.filename, ...Object.values(stableLauncher())];
  } catch {
    // A program that has bundled jobq has no command beside it.
    return [];
  }
}
