import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { type ChosenQueue, suggest } from "../config/chosen-queue.js";
import type { Settings } from "../config/settings.js";
import { SettingsError } from "../model/errors.js";
import type { JobQueue } from "../queue/job-queue.js";
import { complain } from "./output/streams.js";

/**
 * A mistyped `--home` or `--file`, or another user's HOME, quietly leads to a queue that no cron line runs.
 * Call this before a command, and the function that it returns once the command has succeeded.
 */
export function watchForNewQueue(queue: JobQueue, chosen: () => ChosenQueue): () => Promise<void> {
  const { capabilities, settings } = queue.connection;
  const { file } = capabilities;
  const missing =
    file === undefined || existsSync(file) ? [] : [file, dirname(file)].filter((path) => !existsSync(path));
  return async () => {
    if (!missing.some((path) => existsSync(path))) return;
    if (isChosenBySettings(settings) || (await queue.conditions()).lastRunAt !== undefined) return;
    complain(
      `made a new queue at ${file}, and nothing runs it yet`,
      `If you meant another queue, check --home, --file and HOME. To run this one: ${suggest("cron --install", chosen())}`,
    );
  };
}

/** For a command whose caller shows nobody a warning, so that jobs in a new queue would wait unseen. */
export function requireExistingQueue(queue: JobQueue, chosen: () => ChosenQueue): void {
  const { capabilities, settings } = queue.connection;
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
function isChosenBySettings({ file, skipped, envPath, configPath }: Settings): boolean {
  return file === undefined && skipped.length === 0 && [envPath, configPath].some((path) => existsSync(path));
}
