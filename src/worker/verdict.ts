// Turns what happened to a job into what the driver stores and what the run reports.
import type { Claim, Settlement } from "../model/driver.js";
import { type DeliveryInfo, type HistoryEntry, KEY_LIFETIME } from "../model/history.js";
import { asFailed, type JobRecord, lastError, type Postponement, withError } from "../model/job.js";
import { attemptsAllowed, backoffAfter, type Policy } from "../model/policy.js";
import type { Hold, Outcome, Task } from "../model/task.js";
import { SECOND } from "../util/duration.js";
import type { RunCounts } from "./run.js";

/** Where a waiting job cannot keep its place, it is put back for this long at first: cron's next run finds it due. */
export const SHORTEST_PUT_BACK = 30 * SECOND;

const KEPT_LOG_HOSTS = 10;

export interface Verdict extends Settlement {
  /** How the run counts and reports it. Absent when the job only goes on waiting. */
  readonly result?: keyof RunCounts;
  readonly delivery?: DeliveryInfo;
  /** The end of what a done job printed. A job that stays stored carries its own. */
  readonly output?: string;
}

export function judge(claim: Claim, outcome: Exclude<Outcome, Hold>, policy: Policy, now: number): Verdict {
  const { delivery } = outcome;
  if (outcome.kind === "done") {
    const job = withLogHost(claim.job, outcome);
    const key = job.key === undefined ? undefined : { name: job.key, id: job.id, until: now + KEY_LIFETIME };
    const receipt = { history: historyOf(job, "done", now, delivery), key };
    return { claim, action: "finish", result: "done", job, delivery, output: outcome.output, receipt };
  }
  const job = withReport(claim.job, outcome);
  if (outcome.kind === "failed" || job.attempts >= attemptsAllowed(job, policy)) {
    return failed(claim, asFailed(job, outcome.reason, now), now, delivery);
  }
  const wait = outcome.after ?? backoffAfter(job.attempts, job.backoff ?? policy.backoff);
  // With no limit on its attempts and no wait, a job would keep its run from ever ending.
  const retryAt = now + (job.maxAttempts === 0 ? Math.max(wait, SECOND) : wait);
  const retried = { ...withError(job, outcome.reason, now), retryAt, postponed: undefined };
  return { claim, action: "retry", result: "retried", job: retried, delivery };
}

/** Fails a job without running it, so the attempt is not counted. With no reason, the job brings its own. */
export function failUnrun(claim: Claim, now: number, reason?: string, task?: Task): Verdict {
  const job = withAttemptGivenBack(claim.job);
  const recipients = task?.recipients?.(job.data);
  return failed(claim, reason === undefined ? job : asFailed(job, reason, now), now, { recipients });
}

/** Puts a job back as it was before the claim. */
export function handBack(claim: Claim): Verdict {
  return { claim, action: "return", job: withAttemptGivenBack(claim.job) };
}

/** Puts a job that met a hold back in its place, with whatever progress it made. */
export function keepInPlace(claim: Claim, hold: Hold): Verdict {
  if (hold.progress === undefined && hold.output === undefined) return handBack(claim);
  return { claim, action: "hold", job: withAttemptGivenBack(withReport(claim.job, hold)) };
}

/** Puts a job back until `retryAt`, with no attempt used. `hold` is the job's own outcome, if it ran. */
export function postpone(claim: Claim, why: Postponement, retryAt: number, now: number, hold?: Hold): Verdict {
  let job = withAttemptGivenBack(hold ? withReport(claim.job, hold) : claim.job);
  // A hold on the whole task is recorded once, in its note. A refusal of this job is recorded in the job's errors.
  if (hold?.refusal && lastError(job) !== hold.reason) job = withError(job, hold.reason, now);
  // The first refusal starts the days after which the job fails, so no later reason for waiting replaces it.
  const postponed = job.postponed?.cause === "refusal" || job.postponed?.cause === why.cause ? job.postponed : why;
  return { claim, action: "retry", job: { ...job, retryAt, postponed } };
}

function failed(claim: Claim, job: JobRecord, now: number, delivery?: DeliveryInfo): Verdict {
  const receipt = { history: historyOf(job, "failed", now, delivery) };
  return { claim, action: "fail", result: "failed", job, delivery, receipt };
}

function withAttemptGivenBack(job: JobRecord): JobRecord {
  return { ...job, attempts: Math.max(0, job.attempts - 1) };
}

function withReport(job: JobRecord, outcome: Outcome): JobRecord {
  const { progress = job.progress, output } = outcome;
  return { ...withLogHost(job, outcome), progress, output };
}

function withLogHost(job: JobRecord, { logHost }: Outcome): JobRecord {
  if (!logHost) return job;
  const others = (job.logHosts ?? []).filter((host) => host !== logHost);
  return { ...job, logHosts: [...others, logHost].slice(-KEPT_LOG_HOSTS) };
}

function historyOf(
  job: JobRecord,
  state: HistoryEntry["state"],
  finishedAt: number,
  delivery?: DeliveryInfo,
): HistoryEntry {
  const { id, taskName, queue, key, mailing, scheduledBy, chain, logHosts, attempts, createdAt, errors } = job;
  return {
    id,
    taskName,
    queue,
    key,
    mailing,
    scheduledBy,
    chain,
    logHosts,
    state,
    attempts,
    createdAt,
    finishedAt,
    errors,
    ...delivery,
  };
}
