// What waits in one queue, and since when.

import { reachable } from "../../drivers/capabilities.js";
import type { Driver, ListedJob, QueueCount } from "../../model/driver.js";
import { dueAt, taskKey } from "../../model/job.js";

/** The jobs of one task that could be running by now. A time is infinite when there is no such job. */
export interface Backlog {
  jobs: number;
  /** Since when the longest-waiting pending job has been due. */
  dueSince: number;
  /** The same for jobs that a server stores as delayed only because a run put them back. */
  putBackSince: number;
  /** Since when any of them has been free to run, going by its own delay alone. */
  readySince: number;
}

/** By `taskKey`. Undefined on a broker, which cannot list what waits. */
export async function readBacklogs(driver: Driver, { queue }: QueueCount): Promise<Map<string, Backlog> | undefined> {
  const backlogs = new Map<string, Backlog>();
  let isComplete = true;
  const listing = driver.list({ queues: [queue], states: ["pending", "delayed", "running"], skipScheduled: true });
  for await (const listed of reachable(listing, () => (isComplete = false))) {
    if (!isReady(listed)) continue;
    const { job, state } = listed;
    const task = taskKey(job.taskName);
    const backlog = backlogs.get(task) ?? {
      jobs: 0,
      dueSince: Infinity,
      putBackSince: Infinity,
      readySince: Infinity,
    };
    backlogs.set(task, backlog);
    const readyAt = Math.max(job.createdAt, job.availableAt ?? 0);
    backlog.jobs++;
    backlog.readySince = Math.min(backlog.readySince, readyAt);
    if (state === "pending") backlog.dueSince = Math.min(backlog.dueSince, Math.max(readyAt, dueAt(job)));
    if (state === "delayed" && job.postponed) backlog.putBackSince = Math.min(backlog.putBackSince, readyAt);
  }
  return isComplete ? backlogs : undefined;
}

/** False for a job that waits out its own delay or a backoff. */
function isReady({ job, state }: ListedJob): boolean {
  return state !== "delayed" || job.postponed !== undefined;
}
