import { existsSync } from "node:fs";
import { join } from "node:path";

/** `jobq backup` writes this file, and `jobq resume` deletes it. */
export function backupMarkOf(home: string): string {
  return join(home, "paused-backup.json");
}

/** Whether the home is a backup that was never resumed. Such a home must reach nothing outside itself. */
export function isBackup(home: string): boolean {
  return existsSync(backupMarkOf(home));
}
