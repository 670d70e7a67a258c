import { isJobqError } from "../../model/errors.js";
import type { JobRecord } from "../../model/job.js";
import type { AddResult } from "../../queue/add/draft.js";
import type { JobQueue } from "../../queue/job-queue.js";
import { plural } from "../../util/text.js";
import { complain } from "../output/streams.js";

/** Each costs a look-up, and a mailing that is added again skips every row. */
const MOST_EXPLAINED = 3;

/** Says, of the jobs that were left out, which job has the key and what has become of it. */
export async function explainSkipped(queue: JobQueue, { jobs, results, places }: AddResult): Promise<void> {
  const skipped = results.flatMap(({ id, added }, index) => (added ? [] : { holder: id, index }));
  for (const { holder, index } of skipped.slice(0, MOST_EXPLAINED)) {
    const job = jobs[index] as JobRecord;
    const subject = places?.[index] ?? (jobs.length > 1 ? `job ${index + 1}` : "the job");
    const why =
      holder === job.id
        ? `${holder} has been queued before`
        : `the key ${JSON.stringify(job.key)} belongs to ${holder}, ${await fateOf(queue, holder, job.queue)}`;
    complain(`${subject} was skipped: ${why}`);
  }
  if (skipped.length > MOST_EXPLAINED)
    complain(`${plural(skipped.length, "job")} in all were skipped, for a key or an id that is taken`);
}

async function fateOf(queue: JobQueue, id: string, ownQueue: string): Promise<string> {
  try {
    const { stored, finished } =
      (await queue.findJob(id, queue.info.coversEveryQueue ? {} : { queue: ownQueue })) ?? {};
    if (stored) return stored.state === "failed" ? "which has failed" : `which is ${stored.state}`;
    if (!finished) return "which is done, or in another queue";
    if (finished.state === "failed") return "which is being retried";
    const day = new Date(finished.finishedAt).toLocaleDateString("en-GB", { day: "numeric", month: "long" });
    return `${finished.recipients ? "sent" : "done"} on ${day}`;
  } catch (error) {
    // The add itself has succeeded, so a failed look-up must not make it seem to have failed.
    if (!isJobqError(error)) throw error;
    return error.code === "UNSUPPORTED" ? "which is waiting or running" : "whose state cannot be read";
  }
}
