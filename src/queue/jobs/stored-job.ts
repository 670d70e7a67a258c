import { type EntryFields, entryFields } from "../../codec/entry.js";
import { parseData } from "../../codec/json/values.js";
import type { ListedJob } from "../../model/driver.js";
import type { JobState } from "../../model/job.js";

/** A job in a queue, in the shape that `jobq list --json` prints. */
export interface StoredJob extends EntryFields {
  id: string;
  taskName: string;
  /** An integer beyond 2^53 is a BigInt. */
  taskData: unknown;
  state: JobState;
}

export function storedJob({ job, state }: ListedJob): StoredJob {
  const fields = { id: job.id, taskName: job.taskName, taskData: parseData(job.data), state, ...entryFields(job) };
  const extra = (job.extra ?? [])
    .filter(([name]) => !Object.hasOwn(fields, name))
    .map(([name, json]) => [name, parseData(json)]);
  return Object.fromEntries([...Object.entries(fields).filter(([, value]) => value !== undefined), ...extra]);
}
