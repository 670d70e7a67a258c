// What is kept with a queue besides its jobs. It follows them, and a move that was killed carries it again.

import { copyHiddenKeys } from "../../jobs/state/hidden-keys.js";
import type { KeptKey } from "../../model/history.js";
import { inBatches } from "../../util/group.js";
import type { BatchMover, MoveTarget } from "./batch-mover.js";
import type { MoveSource } from "./sources.js";

const KEYS_PER_WRITE = 1000;

/**
 * Moves the keys of done jobs, and returns how many the target cannot take. A key leaves the source, as a job does:
 * one that stayed would still be taken there after the target had freed it, or given it to another job.
 */
export async function moveKept({ driver, queues }: MoveSource, target: MoveTarget, mover: BatchMover): Promise<number> {
  const isOwn = ({ queue }: KeptKey): boolean => queues === undefined || queues.some((own) => own === queue);
  // Up to 0.2.0 a key did not name its queue. It may be another application's, so it is only copied.
  const keys: KeptKey[] = [];
  for await (const key of driver.keptKeys(queues)) if (isOwn(key) || key.queue === undefined) keys.push(key);
  await copyHiddenKeys(driver, target.driver);
  if (!target.driver.features.keepsReceipts) return keys.length;
  for (const batch of inBatches(keys, KEYS_PER_WRITE)) {
    await target.driver.record(
      batch.map((key) => ({ key: { ...key, queue: mover.queueFor(key.queue ?? target.queue) } })),
    );
    await driver.record(batch.filter(isOwn).map((key) => ({ key: { ...key, until: 0 } })));
  }
  return 0;
}
