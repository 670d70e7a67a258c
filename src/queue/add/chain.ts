import { isName } from "../../codec/fields.js";
import { MAX_CHAIN_STEPS } from "../../model/chain.js";
import { UsageError } from "../../model/errors.js";
import type { JobRecord } from "../../model/job.js";
import { MAX_NAME_LENGTH } from "../../model/limits.js";

/** The job with these tasks at the end of its chain. */
export function withNextSteps(job: JobRecord, tasks: string | readonly string[] | undefined): JobRecord {
  const added = tasks === undefined ? [] : [tasks].flat();
  if (added.length === 0) return job;
  if (!added.every(isName))
    throw new UsageError(`each step of a chain must be a task's name, of 1 to ${MAX_NAME_LENGTH} characters`);
  const { before = [], next = [] } = job.chain ?? {};
  if (before.length + next.length + added.length >= MAX_CHAIN_STEPS)
    throw new UsageError(`a chain can have at most ${MAX_CHAIN_STEPS} steps`);
  return { ...job, chain: { before, next: [...next, ...added] } };
}

/** The job as the last step of its chain, or in no chain if it was the first. */
export function withoutNextSteps(job: JobRecord): JobRecord {
  const { before = [] } = job.chain ?? {};
  return { ...job, chain: before.length > 0 ? { before, next: [] } : undefined };
}
