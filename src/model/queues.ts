// The standard queues, and the order in which runs take them.

export const DEFAULT_QUEUE = "default";
/** The queue that runs take first. Beside a server's queue, it is `NAME.urgent`. */
export const URGENT_QUEUE = "urgent";
const URGENT_SUFFIX = `.${URGENT_QUEUE}`;
/** The queue for mailings, which runs take last. Beside a server's queue with any other name, it is `NAME.bulk`. */
export const BULK_QUEUE = "bulk";
const BULK_SUFFIX = `.${BULK_QUEUE}`;

export function isUrgentQueue(queue: string): boolean {
  return queue === URGENT_QUEUE || queue.endsWith(URGENT_SUFFIX);
}

export function isBulkQueue(queue: string): boolean {
  return queue === BULK_QUEUE || queue.endsWith(BULK_SUFFIX);
}

/** Even `default` has `default.urgent`, because other apps on a server often use `urgent`. */
export function urgentQueueBeside(main: string): string {
  return main + URGENT_SUFFIX;
}

export function bulkQueueBeside(main: string): string {
  return main === DEFAULT_QUEUE ? BULK_QUEUE : main + BULK_SUFFIX;
}

/** A queue's priority where no order is given: lower goes first. */
export function queueRank(queue: string): number {
  return isUrgentQueue(queue) ? 0 : isBulkQueue(queue) ? 2 : 1;
}
