// A queue file that nothing runs, where jobs would wait unseen.
import { existsSync } from "node:fs";
import { type ChosenQueue, suggest } from "../../config/chosen-queue.js";
import type { Settings } from "../../config/settings.js";
import { SettingsError } from "../../model/errors.js";
import type { Connection } from "../wiring/connection.js";

/** For a caller that shows nobody a warning. */
export function requireExistingQueue({ capabilities, settings }: Connection, chosen: () => ChosenQueue): void {
  const { file } = capabilities;
  if (file === undefined || existsSync(file) || isChosenBySettings(settings)) return;
  const [unread] = settings.skipped;
  const [problem, cure] = unread
    ? [
        `this user may not read ${unread}, and finds no queue at ${file}`,
        "Name a queue that is shared with this user: --file PATH",
      ]
    : [
        `there is no queue at ${file}`,
        `Name the queue with --home or --file, or set this one up: ${suggest("init", chosen())}`,
      ];
  throw new SettingsError(problem, `Nothing was queued. ${cure}`);
}

/** Whether someone has set this home up, and it uses a queue file of its own. */
export function isChosenBySettings({ file, skipped, envPath, configPath }: Settings): boolean {
  return file === undefined && skipped.length === 0 && [envPath, configPath].some((path) => existsSync(path));
}
