import { type Stats, statSync } from "node:fs";
import { unlessThrows } from "../../util/errors.js";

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
