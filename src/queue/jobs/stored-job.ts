import { type EntryFields, entryFields, forecastFields } from "../../codec/entry.js";
import { parseData } from "../../codec/json/values.js";
import type { JobState } from "../../model/job.js";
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
  /** Set while a mail is deferred: from when one more refusal can fail it. */
  givesUpAt?: string;
}

export function storedJob({ job, state, ...forecast }: ForecastJob): StoredJob {
  const fields = {
    id: job.id,
    taskName: job.taskName,
    taskData: parseData(job.data),
    state,
    ...forecastFields(forecast),
    ...entryFields(job),
  };
  const extra = (job.extra ?? [])
    .filter(([name]) => !Object.hasOwn(fields, name))
    .map(([name, json]) => [name, parseData(json)]);
  return Object.fromEntries([...Object.entries(fields).filter(([, value]) => value !== undefined), ...extra]);
}
