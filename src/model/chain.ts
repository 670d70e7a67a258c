// A chain is carried by whichever of its steps is stored, so it needs no blocked state and works on every driver.
import type { JobRecord } from "./job.js";
import { newJobId } from "./job-id.js";

/** Each step names all the others, so a chain's size grows with the square of this. */
export const MAX_CHAIN_STEPS = 100;

type InChain = Pick<JobRecord, "chain">;

export function hasNextStep({ chain }: InChain): boolean {
  return chain !== undefined && chain.next.length > 0;
}

export function previousIdOf({ chain }: InChain): string | undefined {
  return chain?.before.at(-1)?.id;
}

/** Such as `2/3`. Undefined for a job that is in no chain. */
export function stepNumberOf({ chain }: InChain): string | undefined {
  return chain && `${chain.before.length + 1}/${chain.before.length + 1 + chain.next.length}`;
}

/** The job that follows this one, with a new id each time. Undefined at the end of a chain. */
export function nextStepOf(job: JobRecord, now: number): JobRecord | undefined {
  const { id, taskName, data, queue, maxAttempts, backoff, timeout, scheduledBy, chain } = job;
  const [nextTask, ...next] = chain?.next ?? [];
  if (chain === undefined || nextTask === undefined) return undefined;
  return {
    id: newJobId(),
    taskName: nextTask,
    data,
    queue,
    attempts: 0,
    createdAt: now,
    maxAttempts,
    backoff,
    timeout,
    scheduledBy,
    chain: { before: [...chain.before, { id, taskName }], next },
  };
}
