// What the built-in drivers declare.
// This stands apart from the drivers, so that a command can ask without loading one.
import type { Capabilities } from "../model/capabilities.js";
import type { ConnectionConfig } from "../model/driver.js";
import { MAX_FILE_QUEUE_BYTES } from "../model/limits.js";
import { MINUTE } from "../util/duration.js";

export const SERVER: Partial<Capabilities> = { honoursSkip: true, createsQueues: true, keepsTimedKeys: true };
export const BROKER: Partial<Capabilities> = { createsQueues: true, listsWaitingJobs: false, keepsTimedKeys: true };
export const MAX_SQS_DELAY_MS = 15 * MINUTE;
export const isFifo = (queue: string): boolean => queue.endsWith(".fifo");
export const SQS: Partial<Capabilities> = {
  ...BROKER,
  createsQueues: false,
  longestDelay: (queue) => (isFifo(queue) ? 0 : MAX_SQS_DELAY_MS),
  putBackCostsAttempt: isFifo,
};
export const SYNC: Partial<Capabilities> = { storesJobs: false, sharesWithLaravel: false };
export const NULL: Partial<Capabilities> = { ...SYNC, discardsJobs: true };

export function fileCapabilities(file: string): Partial<Capabilities> {
  const flags = { coversEveryQueue: true, honoursSkip: true, separatesRuns: true, hasUniqueIds: true };
  return {
    ...flags,
    sharesWithLaravel: false,
    detachesAttachments: true,
    keepsTimedKeys: true,
    pagesJobs: true,
    file,
    maxBytes: MAX_FILE_QUEUE_BYTES,
  };
}

const BY_DRIVER = new Map(
  Object.entries({ sync: SYNC, null: NULL, database: SERVER, redis: SERVER, beanstalkd: BROKER, sqs: SQS }),
);

/** Undefined for a driver that is not built in. */
export function declaredFor({ driver, path }: ConnectionConfig): Partial<Capabilities> | undefined {
  return driver === "file" ? fileCapabilities(path as string) : BY_DRIVER.get(driver);
}
