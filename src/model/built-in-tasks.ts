// The tasks that jobq brings along, by the names under which their jobs are stored.
import { taskKey } from "./task-name.js";

export const EMAIL_TASK = "Send Email";

/** The task whose jobs give notices to the `command` of `notify`. */
export const NOTIFY_TASK = "notify.command";

export function isMailTask(taskName: string): boolean {
  return taskKey(taskName) === taskKey(EMAIL_TASK);
}
