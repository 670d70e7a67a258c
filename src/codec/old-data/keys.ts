// Kept keys as earlier releases stored them. Up to 0.2.0, a key did not name its queue.
import type { Queues } from "../../model/driver.js";
import type { KeptKey } from "../../model/history.js";

/** Whether the key is of one of these queues, or may be. A key that names no queue may be any app's. */
export function mayBelongTo({ queue }: KeptKey, queues: Queues): boolean {
  return queue === undefined || (queues?.includes(queue) ?? true);
}
