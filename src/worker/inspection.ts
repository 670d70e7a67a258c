// What can be decided about a claimed job before its task is asked.
import type { Claim } from "../model/driver.js";
import { hasExpired } from "../model/job.js";
import { attemptsAllowed } from "../model/policy.js";
import type { Task } from "../model/task.js";
import { isoTime } from "../util/time.js";
import { killReason } from "./kills.js";
import type { SharedState } from "./notes.js";
import type { TaskSource } from "./run.js";
import { failUnrun, type Verdict } from "./verdict.js";

/** The task that can run the job, or the verdict for a job that must not run. */
export function inspect(claim: Claim, tasks: TaskSource, state: SharedState, now: number): Task | Verdict {
  const { job } = claim;
  if (job.failedAt !== undefined) return failUnrun(claim, now);
  const task = tasks.find(job.taskName);
  const killed = killReason(state, job);
  if (killed !== undefined) return failUnrun(claim, now, killed, task);
  if (hasExpired(job, now)) return failUnrun(claim, now, `expired at ${isoTime(job.expiresAt ?? 0)}`, task);
  if (task === undefined) return failUnrun(claim, now, tasks.whyUnknown(job.taskName));
  if (job.attempts <= attemptsAllowed(job, task.policy)) return task;
  return failUnrun(
    claim,
    now,
    "out of attempts: the worker stopped during the last one, or the limit was lowered",
    task,
  );
}
