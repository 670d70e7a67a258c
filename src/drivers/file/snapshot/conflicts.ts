// What another program wrote into a replaced jobs.json, and could not be merged, stays until the user deletes it.
import { readdirSync, renameSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { syncFolder, unlessDiskFails } from "../disk.js";
import { locateQueue } from "../location.js";

export function keepAside(path: string, queue: string): void {
  const conflict = `${queue}.conflict-${Date.now()}-${statSync(path).ino}`;
  renameSync(path, conflict);
  syncFolder(dirname(conflict));
  process.emitWarning(describe(conflict));
}

/** One sentence for each file that was kept aside. */
export function conflictsOf(named: string): string[] {
  const queue = locateQueue(named);
  const names = unlessDiskFails(() => readdirSync(dirname(queue))) ?? [];
  return names
    .filter((name) => name.startsWith(`${basename(queue)}.conflict-`))
    .map((name) => describe(join(dirname(queue), name)));
}

function describe(conflict: string): string {
  return `another program wrote to the queue's file just as jobq replaced it, and only jobs that it appended could be merged. What it wrote is kept in ${conflict}: compare that with jobq list and jobq history, then delete it`;
}
