import { isMailTask } from "../../model/built-in-tasks.js";
import type { JobRecord } from "../../model/job.js";
import { liftHolds } from "../conditions/conditions.js";
import type { Scope } from "../connection/scope.js";
import { listWithoutAttachments } from "../find/find.js";

export interface FlushResult {
  /** The ids of the mails that were deferred, and are due now. */
  changed: string[];
  /** False on a backend that cannot reach waiting jobs. There, only the holds were lifted. */
  reachedWaiting: boolean;
}

export async function flush(scope: Scope): Promise<FlushResult> {
  const ids: string[] = [];
  const delayed = listWithoutAttachments(scope, { state: "delayed" });
  for await (const { job } of delayed) if (isDeferred(job)) ids.push(job.id);
  const changed = ids.length > 0 ? await scope.driver.requeue(ids, scope.queues, isDeferred) : [];
  await liftHolds(scope.driver);
  return { changed, reachedWaiting: delayed.isComplete };
}

/** Whether the job waits only because of a relay or a hold, and not for a time of its own. */
function isDeferred({ taskName, failedAt, postponed, retryAt, availableAt = 0 }: JobRecord): boolean {
  const waitsForJobq = retryAt !== undefined && (isMailTask(taskName) || postponed?.cause === "hold");
  return waitsForJobq && failedAt === undefined && availableAt <= Date.now();
}
