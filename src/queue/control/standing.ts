import { skimJobs } from "../../drivers/capabilities.js";
import type { ListedJob } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import type { JobRecord, JobState } from "../../model/job.js";
import { first } from "../../util/promises.js";
import type { Scope } from "../status/conditions.js";
import { findRunning, type RunningAt } from "./running.js";

/** Where a job stands, from the store, the history and the notes of the runs. */
export interface JobStanding {
  /** `hidden`: a broker has jobs that it cannot look up, and this may be one of them. Most removed jobs leave no trace, and are `unknown`. */
  readonly state: JobState | HistoryEntry["state"] | "hidden" | "unknown";
  readonly job?: JobRecord;
  readonly finished?: HistoryEntry;
  /** Also set for a pending job whose worker has died. */
  readonly running?: RunningAt;
}

/** The store is read before the history, so a job that finishes meanwhile is found in one or the other. */
export async function standingOf({ driver, queues }: Scope, id: string): Promise<JobStanding> {
  let isHidden = false;
  const listed = await first(skimJobs(driver, { queues, ids: [id] }, () => (isHidden = true)));
  const running = await findRunning(driver, id);
  if (listed) {
    return { ...listed, running: running && isCurrent(running, listed) ? running : undefined };
  }
  const counts = isHidden ? await driver.count(queues) : [];
  const finished = await first(driver.history({ queues, id }));
  // A run's note lags a little behind the end of a job, and a dead run's is never brought up to date.
  if (isHidden && running && running.startedAt > (finished?.finishedAt ?? 0)) return { state: "running", running };
  if (finished?.state === "done") return { state: "done", finished };
  const mayBeQueued = counts.some((count) => count.pending + count.delayed + count.running > 0);
  return { state: mayBeQueued ? "hidden" : (finished?.state ?? "unknown"), finished };
}

/** A dead run's note tells of its last attempt until another run has taken the job up. */
function isCurrent({ workerHasDied, attempt, startedAt }: RunningAt, { job, state }: ListedJob): boolean {
  if (!workerHasDied) return state === "running";
  const hasMovedOn = job.attempts !== attempt || (job.errors?.at(-1)?.at ?? 0) > startedAt;
  return !hasMovedOn && (state === "running" || state === "pending");
}

export function hasEnded({ state }: Pick<JobStanding, "state">): boolean {
  return state === "done" || state === "failed" || state === "removed" || state === "unknown";
}
