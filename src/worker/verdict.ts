// Turns what happened to a job into what the driver stores and what the run reports.
import type { Claim, Settlement } from "../model/driver.js";
import { type DeliveryInfo, type HistoryEntry, KEY_LIFETIME } from "../model/history.js";
import { asFailed, type JobRecord, lastError, withError } from "../model/job.js";
import { attemptsAllowed, backoffAfter, type Policy } from "../model/policy.js";
import type { Hold, Outcome, Task } from "../model/task.js";
import { SECOND } from "../util/duration.js";

export interface Verdict extends Settlement {
  readonly delivery?: DeliveryInfo;
}

export function judge(claim: Claim, outcome: Exclude<Outcome, Hold>, policy: Policy): Verdict {
  const now = Date.now();
  const { delivery } = outcome;
  if (outcome.kind === "done") {
    const { job } = claim;
    const key = job.key === undefined ? undefined : { name: job.key, id: job.id, until: now + KEY_LIFETIME };
    return { claim, action: "finish", job, delivery, receipt: { history: historyOf(job, "done", now, delivery), key } };
  }
  const job = withReport(claim.job, outcome);
  if (outcome.kind === "failed" || job.attempts >= attemptsAllowed(job, policy)) {
    return failed(claim, asFailed(job, outcome.reason, now), delivery);
  }
  const wait = outcome.after ?? backoffAfter(job.attempts, job.backoff ?? policy.backoff);
  // With no limit on its attempts and no wait, a job would keep its run from ever ending.
  const retryAt = now + (job.maxAttempts === 0 ? Math.max(wait, SECOND) : wait);
  return { claim, action: "retry", job: { ...withError(job, outcome.reason, now), retryAt }, delivery };
}

/** Fails a job without running it, so the attempt is not counted. With no reason, the job brings its own. */
export function refuse(claim: Claim, reason?: string, task?: Task): Verdict {
  const job = withAttemptGivenBack(claim.job);
  return failed(claim, reason === undefined ? job : asFailed(job, reason, Date.now()), {
    recipients: task?.recipients?.(job.data),
  });
}

/** Puts a job back until `retryAt`, with no attempt used. `hold` is its own outcome, if it ran. */
export function postpone(claim: Claim, retryAt: number, hold?: Hold): Verdict {
  let job = withAttemptGivenBack(hold ? withReport(claim.job, hold) : claim.job);
  // A hold on the whole task is told once, in its note. One on this job alone has to be told on the job.
  if (hold?.scope === "job" && lastError(job) !== hold.reason) job = withError(job, hold.reason, Date.now());
  return { claim, action: "hold", job: { ...job, retryAt } };
}

export function handBack(claim: Claim): Verdict {
  return { claim, action: "return", job: withAttemptGivenBack(claim.job) };
}

function failed(claim: Claim, job: JobRecord, delivery?: DeliveryInfo): Verdict {
  return { claim, action: "fail", job, delivery, receipt: { history: historyOf(job, "failed", Date.now(), delivery) } };
}

function withAttemptGivenBack(job: JobRecord): JobRecord {
  return { ...job, attempts: Math.max(0, job.attempts - 1) };
}

function withReport(job: JobRecord, { progress = job.progress, output }: Outcome): JobRecord {
  return { ...job, progress, output };
}

function historyOf(
  job: JobRecord,
  state: HistoryEntry["state"],
  finishedAt: number,
  delivery?: DeliveryInfo,
): HistoryEntry {
  const { id, taskName, queue, attempts, createdAt, errors } = job;
  return { id, taskName, queue, state, attempts, createdAt, finishedAt, errors, ...delivery };
}
