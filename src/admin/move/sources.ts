// The two ways to get jobs out of a source: by listing them, or by having a broker hand them out.
import { setTimeout as wait } from "node:timers/promises";
import type { CompleteDriver } from "../../model/complete-driver.js";
import type { Drained, Located, Queues } from "../../model/driver.js";
import { MEGABYTE } from "../../model/limits.js";
import { SECOND } from "../../util/duration.js";
import type { BatchMover, MoveTarget } from "./batch-mover.js";

export interface MoveSource {
  readonly name: string;
  readonly driver: CompleteDriver;
  readonly queues: Queues;
  /** The length of a lease on the source, in milliseconds. */
  readonly retryAfter: number;
  readonly signal?: AbortSignal;
}

const BATCH_JOBS = 500;
/** A broker cannot tell that it already has a job, so a killed move can duplicate one batch on a broker. */
const BROKER_BATCH_JOBS = 10;
const BATCH_BYTES = 8 * MEGABYTE;
/** A batch's ids have to fit in a note. */
const BATCH_ID_LENGTH = 16_000;
/**
 * A job that the target refused stays leased, so that the broker hands out the jobs behind it. This limits such leases.
 */
const MAX_HELD = 100;

export async function moveListed(source: MoveSource, target: MoveTarget, mover: BatchMover): Promise<void> {
  const { driver, queues, signal } = source;
  const remove = (jobs: readonly Located[]): Promise<Located[]> => driver.removeLocated(jobs);
  const onePass = async (isWanted: (job: Located) => boolean): Promise<void> => {
    for (const state of ["failed", "pending", "delayed"] as const) {
      const size = target.capabilities.listsWaitingJobs || state === "failed" ? BATCH_JOBS : BROKER_BATCH_JOBS;
      for await (const batch of batches(driver.locate({ queues, states: [state] }), isWanted, size)) {
        if (signal?.aborted) return;
        await mover.takeBack(await mover.moveBatch(batch, remove));
      }
    }
  };
  if (mover.inDoubt.size > 0 && driver.capabilities.listsWaitingJobs)
    await mover.forgetDoubtsExcept(driver.locate({ queues }).whole());
  // Move first the jobs that the target already has. After a kill, the next move could not tell such an earlier copy
  // from a job with the same id that this move had added.
  if (mover.expectsCopies) await onePass((job) => mover.matchCopy(job));
  // Jobs are added, come due and come back from workers meanwhile, so repeat until a pass moves nothing.
  for (let before = -1; mover.moved > before; ) {
    before = mover.moved;
    await onePass(() => true);
  }
}

/**
 * Moves a broker's waiting jobs, which cannot be listed. beanstalkd shows only its first delayed job, so if that job is
 * refused, the later delayed jobs cannot move. In that case this returns the time at which the refused job comes due.
 */
export async function moveDrained(
  { driver, queues = [], retryAfter, signal }: MoveSource,
  mover: BatchMover,
  interruptedAt = 0,
): Promise<number | undefined> {
  const held = new Set<Drained>();
  const finish = async (claims: readonly Drained[]): Promise<Drained[]> => {
    const ended = await driver.settle(claims.map((claim) => ({ claim, action: "finish", job: claim.job })));
    for (const claim of claims) held.delete(claim);
    return claims.filter((_, index) => ended[index]);
  };
  // The broker can hide the jobs that a killed move had leased until their leases run out.
  const mayReturn = async (): Promise<boolean> =>
    Date.now() < interruptedAt + retryAfter + 5 * SECOND &&
    (await driver.count(queues)).reduce((sum, { running }) => sum + running, 0) > held.size;
  try {
    for (const queue of queues) {
      while (held.size < MAX_HELD && !signal?.aborted) {
        const isAwaited = await mayReturn();
        await driver.extend([...held]);
        const claims = await driver.drain(queue, BROKER_BATCH_JOBS);
        if (claims.length === 0 && !isAwaited) break;
        if (claims.length === 0) await wait(SECOND / 4);
        for (const claim of claims) {
          held.add(claim);
          mover.matchCopy(claim);
        }
        await mover.moveBatch(claims, finish);
      }
    }
    const counts = await driver.count(queues);
    const hasOthers = ({ job }: Drained): boolean =>
      counts.some(({ queue, delayed }) => queue === job.queue && delayed > 1);
    return [...held].find((claim) => claim.blocksUntil !== undefined && hasOthers(claim))?.blocksUntil;
  } finally {
    await driver.settle([...held].map((claim) => ({ claim, action: "return", job: claim.job })));
  }
}

async function* batches(
  jobs: AsyncIterable<Located>,
  isWanted: (job: Located) => boolean,
  size: number,
): AsyncIterable<Located[]> {
  let batch: Located[] = [];
  let [data, idLength] = [0, 0];
  for await (const located of jobs) {
    if (!isWanted(located)) continue;
    batch.push(located);
    data += located.job.data.length;
    idLength += located.job.id.length;
    if (batch.length < size && data < BATCH_BYTES && idLength < BATCH_ID_LENGTH) continue;
    yield batch;
    [batch, data, idLength] = [[], 0, 0];
  }
  if (batch.length > 0) yield batch;
}
