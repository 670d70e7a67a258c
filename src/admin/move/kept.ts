// Moves the keys of done jobs, after the jobs themselves. If a move is killed here, the next move repeats this step.

import { mayBelongTo } from "../../codec/old-data/keys.js";
import { copyHiddenKeys } from "../../jobs/add/hidden-keys.js";
import type { KeptKey } from "../../model/history.js";
import { unlessUnsupported } from "../../util/errors.js";
import { inBatches } from "../../util/group.js";
import type { BatchMover, MoveTarget } from "./batch-mover.js";
import type { MoveSource } from "./sources.js";

const KEYS_PER_WRITE = 1000;

/**
 * Moves the keys of done jobs, and returns how many the target cannot take. Each key is freed on the source,
 * because it would otherwise still be taken there after the target had freed it, or given it to another job.
 */
export async function moveKept({ driver, queues }: MoveSource, target: MoveTarget, mover: BatchMover): Promise<number> {
  const isOwn = ({ queue }: KeptKey): boolean => queues === undefined || queues.some((own) => own === queue);
  const keys: KeptKey[] = [];
  for await (const key of driver.keptKeys(queues)) if (mayBelongTo(key, queues)) keys.push(key);
  await copyHiddenKeys(driver, target.driver);
  if (!(await unlessUnsupported(target.driver.record([])))) return keys.length;
  for (const batch of inBatches(keys, KEYS_PER_WRITE)) {
    await target.driver.record(
      batch.map((key) => ({ key: { ...key, queue: mover.queueFor(key.queue ?? target.queue) } })),
    );
    // A key that may be another app's is only copied. So is every key of a source that cannot free keys.
    await unlessUnsupported(driver.record(batch.filter(isOwn).map((key) => ({ key: { ...key, until: 0 } }))));
  }
  return 0;
}
