// What a mail job remembers between attempts. Its addresses are as `mailboxKey` gives them.

import * as v from "valibot";
import { upgradeProgress } from "../../codec/old-data/jobs.js";
import type { JobRecord } from "../../model/job.js";
import { InputError } from "../../util/errors.js";

const Reply = v.object({
  address: v.string(),
  at: v.number(),
  reply: v.string(),
  code: v.optional(v.string()),
  /** Set if the reply is that of a report, which came after the mail was sent. */
  state: v.optional(v.picklist(["bounced", "complained"])),
});

const Progress = v.object({
  format: v.literal(1),
  messageId: v.string(),
  date: v.string(),
  delivered: v.array(v.string()),
  refused: v.array(v.object({ address: v.string(), reason: v.string(), code: v.optional(v.string()) })),
  /** Those who were on the block list at the last attempt. */
  skipped: v.optional(v.array(v.string())),
  /** The last that was heard about each recipient. */
  replies: v.optional(v.array(Reply)),
  /** `jobq retry` resets the attempts. So on an attempt below this number, refused recipients are tried again. */
  nextAttempt: v.number(),
  /** The refusals failed the job, so any later attempt follows a `jobq retry`, however many a crash has used. */
  hasFailed: v.optional(v.boolean()),
  /** The refusals are jobq's own, because the mail had come to a listener too often. */
  hasLooped: v.optional(v.boolean()),
});
export type Progress = v.InferOutput<typeof Progress>;
export type Reply = v.InferOutput<typeof Reply>;

/** Undefined if the job has no progress, or has some that cannot be read. */
export function progressOf({ progress }: JobRecord): Progress | undefined {
  return progress !== undefined && v.is(Progress, progress) ? upgradeProgress(progress) : undefined;
}

/** As `progressOf`, but throws for progress that cannot be read. */
export function readProgress(job: JobRecord): Progress | undefined {
  const progress = progressOf(job);
  if (progress || job.progress === undefined || job.progress === null) return progress;
  throw new InputError('the job\'s "progress" cannot be read, so it is not known who has the mail already');
}

/** False after `jobq retry`, which asks those who were refused again. */
export function refusalsStand({ attempts }: JobRecord, { nextAttempt }: Progress): boolean {
  return attempts + 1 >= nextAttempt;
}

/** Whether the mail's last attempt failed it for going round in a loop. */
export function failedAsLoop(job: JobRecord): boolean {
  const progress = progressOf(job);
  return progress?.hasLooped === true && refusalsStand(job, progress);
}

/** The job, with this as the last that was heard about one of its recipients. */
export function withReply(job: JobRecord, reply: Reply): JobRecord {
  const progress = progressOf(job);
  if (!progress) return job;
  const others = progress.replies?.filter(({ address }) => address !== reply.address) ?? [];
  return { ...job, progress: { ...progress, replies: [...others, reply] } };
}
