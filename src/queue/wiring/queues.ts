// Which queues are a connection's own. On a server, each main queue has its own bulk queue, so that two homes or
// applications whose main queues differ never take each other's mailings.
import type { Capabilities } from "../../model/capabilities.js";
import type { Queues } from "../../model/driver.js";
import { BULK_QUEUE, DEFAULT_QUEUE, isBulkQueue } from "../../model/job.js";

interface QueueOwner {
  readonly config?: { readonly queue: string };
  readonly capabilities?: Pick<Capabilities, "coversEveryQueue" | "createsQueues">;
}

/** The longest name that every server takes: that of a beanstalkd tube. */
const MAX_NAME_LENGTH = 200;
/** Users type `bulk` for their connection's own bulk queue, so they type this for the queue literally named `bulk`. */
const BULK_OF_DEFAULT = `${DEFAULT_QUEUE}.${BULK_QUEUE}`;

/** Where a mailing goes. That is the main queue if the connection can have no other. */
export function bulkQueueOf({ config, capabilities }: QueueOwner): string {
  const main = config?.queue ?? DEFAULT_QUEUE;
  if (capabilities?.coversEveryQueue) return BULK_QUEUE;
  const bulk = main === DEFAULT_QUEUE ? BULK_QUEUE : `${main}.${BULK_QUEUE}`;
  return capabilities?.createsQueues && !isBulkQueue(main) && bulk.length <= MAX_NAME_LENGTH ? bulk : main;
}

/** What a command covers when it names no queue, in order of priority. */
export function ownQueuesOf(owner: QueueOwner): Queues {
  if (owner.capabilities?.coversEveryQueue) return undefined;
  return [...new Set([owner.config?.queue ?? DEFAULT_QUEUE, bulkQueueOf(owner)])];
}

/** The queue that a user means by this name. */
export function queueNamed(name: string, owner: QueueOwner): string {
  if (!owner.capabilities?.createsQueues) return name;
  return name === BULK_QUEUE ? bulkQueueOf(owner) : name === BULK_OF_DEFAULT ? BULK_QUEUE : name;
}

/** The name by which a user reaches this queue: the reverse of `queueNamed`. */
export function exactName(queue: string, owner: QueueOwner): string {
  return queueNamed(queue, owner) === queue ? queue : BULK_OF_DEFAULT;
}
