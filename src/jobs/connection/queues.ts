// Which queues are a connection's own. On a server, each main queue has its own urgent and bulk queues, so that two
// homes or applications whose main queues differ never take each other's jobs.

import type { Capabilities } from "../../model/capabilities.js";
import type { Queues } from "../../model/driver.js";
import {
  BULK_QUEUE,
  bulkQueueBeside,
  DEFAULT_QUEUE,
  isBulkQueue,
  isUrgentQueue,
  URGENT_QUEUE,
  urgentQueueBeside,
} from "../../model/queues.js";

interface QueueOwner {
  readonly config?: { readonly queue: string };
  readonly capabilities?: Pick<Capabilities, "coversEveryQueue" | "createsQueues">;
}

/** The longest name that every server takes: that of a beanstalkd tube. */
const MAX_NAME_LENGTH = 200;
/** Users type `bulk` and `urgent` for their connection's own, so they type these for the queues of exactly those names. */
const EXACT_BULK = `${DEFAULT_QUEUE}.${BULK_QUEUE}`;
const EXACT_URGENT = `.${URGENT_QUEUE}`;

/** Where a mailing goes. That is the main queue if the connection can have no other. */
export function bulkQueueOf(owner: QueueOwner): string {
  const main = mainQueueOf(owner);
  if (owner.capabilities?.coversEveryQueue) return BULK_QUEUE;
  return isBulkQueue(main) ? main : orMain(bulkQueueBeside(main), owner);
}

/** Where a job goes ahead of all others. */
export function urgentQueueOf(owner: QueueOwner): string {
  const main = mainQueueOf(owner);
  if (owner.capabilities?.coversEveryQueue) return URGENT_QUEUE;
  return isUrgentQueue(main) ? main : orMain(urgentQueueBeside(main), owner);
}

/** What a command covers when it names no queue, in order of priority. */
export function ownQueuesOf(owner: QueueOwner): Queues {
  if (owner.capabilities?.coversEveryQueue) return undefined;
  return [...new Set([urgentQueueOf(owner), mainQueueOf(owner), bulkQueueOf(owner)])];
}

/** The queue that a user means by this name. */
export function queueNamed(name: string, owner: QueueOwner): string {
  if (name === URGENT_QUEUE) return urgentQueueOf(owner);
  if (name === EXACT_URGENT) return URGENT_QUEUE;
  if (!owner.capabilities?.createsQueues) return name;
  return name === BULK_QUEUE ? bulkQueueOf(owner) : name === EXACT_BULK ? BULK_QUEUE : name;
}

/** The name by which a user reaches this queue: the reverse of `queueNamed`. */
export function exactName(queue: string, owner: QueueOwner): string {
  if (queueNamed(queue, owner) === queue) return queue;
  return queue === URGENT_QUEUE ? EXACT_URGENT : EXACT_BULK;
}

function mainQueueOf({ config }: QueueOwner): string {
  return config?.queue ?? DEFAULT_QUEUE;
}

function orMain(queue: string, owner: QueueOwner): string {
  return owner.capabilities?.createsQueues && queue.length <= MAX_NAME_LENGTH ? queue : mainQueueOf(owner);
}
