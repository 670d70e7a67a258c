// What a job's state alone does not tell. A job's view, a chain's step and the health check all use these rules.

import type { ListedJob } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import { isReturned, isWaiting, type JobRecord, lastErrorCode } from "../../model/job.js";
import { wasKilled } from "../../model/reason.js";

/**
 * - `held`: the job waits for a hold to be lifted, or for a missing setting.
 * - `retrying`: an attempt did not succeed, and the job waits for the next.
 * - `stopped`: the job is failed only because someone killed it.
 * - `returned`: this is an old copy, which an edit of the queue's file brought back.
 */
export type Substate = "held" | "retrying" | "stopped" | "returned";

export function substateOf(listed: ListedJob, isHeld: boolean): Substate | undefined {
  const { job, state } = listed;
  if (isHeld) return "held";
  if (isWaiting(state)) return retryingSince(listed) === undefined ? undefined : "retrying";
  return isReturned(job) ? "returned" : endedSubstateOf(state, job);
}

export function endedSubstateOf(
  state: ListedJob["state"] | HistoryEntry["state"],
  job: Pick<JobRecord, "errors">,
): "stopped" | undefined {
  return state === "failed" && wasKilled(lastErrorCode(job)) ? "stopped" : undefined;
}

/**
 * For a job that was refused or has used an attempt: the earliest try on its record. A job is not retrying if a person
 * has given it fresh attempts, or a later time of its own, although its old errors stay on record.
 */
export function retryingSince({ job, state }: ListedJob): number | undefined {
  const { postponed, attempts, errors, availableAt = 0 } = job;
  if (!errors?.length || availableAt > Date.now()) return undefined;
  if (postponed?.cause === "refusal") return postponed.since;
  return attempts > Number(state === "running") ? errors[0]?.at : undefined;
}

/** Whether a waiting job's last error says why it waits. A held job may only have one from before a person's retry. */
export function waitsAfterError(listed: ListedJob, substate: Substate | undefined): boolean {
  if (substate !== "held") return substate === "retrying";
  return listed.job.postponed?.cause === "setting" || retryingSince(listed) !== undefined;
}
