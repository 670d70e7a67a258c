// Jobs as earlier releases stored them. Up to 0.3.0, errors and the replies in a mail's progress had no code.
import { isMailTask } from "../../model/built-in-tasks.js";
import type { ListedJob } from "../../model/driver.js";
import type { JobError } from "../../model/job.js";
import { codeOfOldError, codeOfOldReply } from "./sentences.js";

export type StoredError = JobError | Pick<JobError, "at" | "message">;

export function upgradeErrors(errors: readonly StoredError[] | undefined, taskName: string): JobError[] | undefined {
  return errors?.map((error) =>
    "code" in error ? error : { ...error, ...codeOfOldError(error.message, isMailTask(taskName)) },
  );
}

/** For a job or a history entry that was stored as plain JSON. One with no old error is given back as it is. */
export function upgradeJob<Job extends { taskName: string; errors?: readonly StoredError[] }>(job: Job): Job {
  if (job.errors?.every((error) => "code" in error) ?? true) return job;
  return { ...job, errors: upgradeErrors(job.errors, job.taskName) };
}

/**
 * A custom driver may store jobs as plain JSON, and so list them as they were. Its claims are left as they are, because
 * it may know a claim by the object.
 */
export async function* upgradeListed(items: AsyncIterable<ListedJob>): AsyncIterable<ListedJob> {
  for await (const item of items) {
    const job = upgradeJob(item.job);
    yield job === item.job ? item : { ...item, job };
  }
}

/** The part of a mail's progress that holds replies. */
interface StoredReplies {
  delivered: string[];
  refused: { reason: string; code?: string }[];
  /** Absent before 0.3.0. */
  replies?: { address: string; reply: string; state?: string; code?: string }[];
}

export function upgradeProgress<Progress extends StoredReplies>(progress: Progress): Progress {
  const { delivered, refused, replies = [] } = progress;
  if (refused.every(({ code }) => code) && replies.every(({ code }) => code)) return progress;
  return {
    ...progress,
    refused: refused.map((one) => ({ ...one, code: one.code ?? codeOfOldReply(one.reason, false) })),
    replies: replies.map((one) => ({
      ...one,
      code: one.code ?? codeOfOldReply(one.reply, !one.state && delivered.includes(one.address)),
    })),
  };
}
