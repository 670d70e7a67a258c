// The outcomes of an attempt that ends before any recipient has been tried.
import { isJobqError } from "../../model/errors.js";
import type { JobRecord } from "../../model/job.js";
import { type Outcome, settingsHold } from "../../model/task.js";
import { recipientsIn } from "../message/mail.js";

export function unsent(job: JobRecord, outcome: Outcome): Outcome {
  return { ...outcome, delivery: { recipients: recipientsIn(job.data) } };
}

/** Bad data fails the mail, and a bad setting holds it. Any other error is thrown again. */
export function unsentBecauseOf(job: JobRecord, error: unknown): Outcome {
  if (isJobqError(error, "BAD_INPUT")) return unsent(job, { kind: "failed", reason: error.message });
  if (isJobqError(error, "SETTINGS")) return unsent(job, settingsHold(error));
  throw error;
}
