import { type EntryFields, entryFields } from "../../codec/entry.js";
import { parseData } from "../../codec/json/values.js";
import type { JobState } from "../../model/job.js";
import { isoTime } from "../../util/time.js";
import type { ForecastJob } from "../status/rate-waits.js";

/** A job in a queue, in the shape that `jobq list --json` prints. */
export interface StoredJob extends EntryFields {
  id: string;
  taskName: string;
  /** An integer beyond 2^53 is a BigInt. */
  taskData: unknown;
  state: JobState;
  /** Set while the job waits for a rate limit: the earliest that it can start, going by the jobs ahead of it. */
  rateLimitedUntil?: string;
}

export function storedJob({ job, state, rateLimitedUntil: until }: ForecastJob): StoredJob {
  const rateLimitedUntil = until === undefined ? undefined : isoTime(until);
  const fields = {
    id: job.id,
    taskName: job.taskName,
    taskData: parseData(job.data),
    state,
    rateLimitedUntil,
    ...entryFields(job),
  };
  const extra = (job.extra ?? [])
    .filter(([name]) => !Object.hasOwn(fields, name))
    .map(([name, json]) => [name, parseData(json)]);
  return Object.fromEntries([...Object.entries(fields).filter(([, value]) => value !== undefined), ...extra]);
}
