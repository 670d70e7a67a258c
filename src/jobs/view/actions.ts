// What a person can do with a stored job.
import type { ListedJob } from "../../model/driver.js";
import { hasExpired, type JobRecord } from "../../model/job.js";

/** `runNow` is a retry of a job that is not due yet. `readdress` is an edit of a mail's recipients. */
export type JobAction = "stop" | "retry" | "runNow" | "remove" | "readdress";

export function actionsFor({ job, state }: ListedJob, isMail: boolean): JobAction[] {
  const actions: JobAction[] = [state === "running" ? "stop" : "remove"];
  if (isHopeless(job)) return actions;
  if (state === "failed") actions.push("retry");
  if (state === "delayed") actions.push("runNow");
  // An attempt to send is brief, so a running mail keeps this action, and a half-typed correction is not taken away.
  if (isMail) actions.push("readdress");
  return actions;
}

/** Whether a retry would leave the job alone, because it has expired or could not be read. */
export function isHopeless(job: JobRecord): boolean {
  return job.taskName === "" || hasExpired(job, Date.now());
}
