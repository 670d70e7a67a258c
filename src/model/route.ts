// A route has holds, limits and counters of its own. Each task is a route, and so is each named mail account.
import { EMAIL_TASK, isMailTask } from "./built-in-tasks.js";
import type { JobRecord } from "./job.js";
import type { Task, TaskSource } from "./task.js";
import { taskKey } from "./task-name.js";

export interface RouteName {
  /** As the user spelled it. A named mail account is shown as `Send Email (news)`. */
  task: string;
  /** Set for a named mail account. This tells it from a task that a user has called `Send Email (news)`. */
  account?: string;
}

const ACCOUNT_KEY_START = `${taskKey(EMAIL_TASK)} (`;

export function routeNameOf({ name, account }: Task): RouteName {
  return account === undefined ? { task: name } : { task: name, account };
}

/**
 * The key under which a route's holds, limits and counters are stored. Keys such as `send email (news)` belong to
 * accounts, so a task with such a name gets a suffix. No other key has that suffix, because `taskKey` cuts at the @.
 */
export function routeKey({ task, account }: RouteName): string {
  const key = taskKey(task);
  return account === undefined && key.startsWith(ACCOUNT_KEY_START) && key.endsWith(")") ? `${key}@task` : key;
}

export function routeKeyOf(task: Task): string {
  return routeKey(routeNameOf(task));
}

export function isMailRoute({ task, account }: RouteName): boolean {
  return account !== undefined || isMailTask(task);
}

/** The task whose holds and rate limit apply to this job. */
export function routeOf(tasks: TaskSource, job: JobRecord): Task | undefined {
  const task = tasks.find(job.taskName);
  return task?.route?.(job) ?? task;
}
