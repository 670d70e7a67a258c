// Laravel's worker knows nothing of jobq's own fields, so a job for it may ask only for what the server itself does.
import { namesPhpClass } from "../../codec/laravel.js";
import { encodePayload } from "../../codec/payload.js";
import type { Capabilities } from "../../model/capabilities.js";
import { dueAt, type JobRecord } from "../../model/job.js";
import type { TaskSource } from "../../model/task.js";
import { formatDuration } from "../../util/duration.js";
import { InputError } from "../../util/errors.js";

export interface SharedDestination {
  readonly tasks: TaskSource;
  readonly capabilities?: Pick<Capabilities, "sharesWithLaravel" | "longestDelay">;
}

const HALF_PAIR = /\p{Surrogate}/u;

/** Refuses a job that Laravel would run early or late, or could not read. A PHP class that is no task here is Laravel's. */
export function checkForLaravel(job: JobRecord, { tasks, capabilities }: SharedDestination): void {
  if (!capabilities?.sharesWithLaravel || job.failedAt !== undefined) return;
  const isLaravels = (taskName: string): boolean => namesPhpClass(taskName) && !tasks.find(taskName);
  const step = job.chain && [job.taskName, ...job.chain.next].find(isLaravels);
  if (step !== undefined) {
    throw new InputError(
      `${step} is a job for Laravel, and so cannot be in a chain, whose steps all stay in a queue that jobq runs`,
      'Nothing was queued. Have a step add it, with "jobq add --queue". If jobq is to run the job, define its task in config.json.',
    );
  }
  if (!isLaravels(job.taskName)) return;
  const refusal = (fault: string, cure: string): InputError =>
    new InputError(
      `${job.taskName} is a job for Laravel, ${fault}`,
      `Nothing was queued. ${cure} If jobq is to run the job, define its task in config.json.`,
    );
  if (job.expiresAt !== undefined) {
    throw refusal(
      "whose worker would run it even after it expires",
      "Put the deadline in its data, for the class to check.",
    );
  }
  const longest = capabilities.longestDelay?.(job.queue) ?? Number.POSITIVE_INFINITY;
  if (dueAt(job) - Date.now() > longest) {
    const limit = longest > 0 ? `for at most ${formatDuration(longest)}` : "for no time at all";
    throw refusal(
      `which would run it early: the queue "${job.queue}" can delay a job ${limit}`,
      "Add it when it is due.",
    );
  }
  const unreadable = unreadablePart(encodePayload(job));
  if (unreadable) throw refusal(`which cannot read ${unreadable}`, "Correct the job's data.");
}

/** On Redis, Laravel decodes a job after it has taken it from the queue, so a job that it cannot read is lost. */
function unreadablePart(payload: string): string | undefined {
  let part: string | undefined;
  JSON.parse(payload, (name, value) => {
    if (HALF_PAIR.test(name) || (typeof value === "string" && HALF_PAIR.test(value))) {
      part = "text with half of a surrogate pair, such as an emoji cut in two";
    } else if (typeof value === "number" && !Number.isFinite(value)) part = "a number beyond 1.8e308";
    return value;
  });
  return part;
}
