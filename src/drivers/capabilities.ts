// What the built-in drivers declare, and how to list jobs on a driver that can do less than another.
// This stands apart from the drivers, so that a command can ask without loading one.
import { type Capabilities, capabilitiesOf } from "../model/capabilities.js";
import type { ConnectionConfig, Driver, JobFilter, ListedJob, Located, Queues } from "../model/driver.js";
import type { JobRecord } from "../model/job.js";
import { MAX_FILE_QUEUE_BYTES } from "../model/limits.js";
import { MINUTE } from "../util/duration.js";
import { isJobqError, UnsupportedError } from "../util/errors.js";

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

/** A driver that does not know a `timedKey` would store every job that has it. */
export function checkTimedKeys(driver: Driver, jobs: readonly JobRecord[]): void {
  const { storesJobs, keepsTimedKeys } = capabilitiesOf(driver);
  if (!storesJobs || keepsTimedKeys || !jobs.some(({ timedKey }) => timedKey)) return;
  throw new UnsupportedError("this connection's driver cannot give a key its own lifetime", "Nothing was queued.");
}

/**
 * As much of a listing as the driver can give; `onGap` is called if that was not all. A broker lists the few waiting
 * jobs in its ledger before it refuses.
 */
export async function* reachable<Item>(
  listing: AsyncIterable<Item>,
  onGap?: (why: Error) => void,
): AsyncIterable<Item> {
  try {
    yield* listing;
  } catch (error) {
    if (!isJobqError(error, "UNSUPPORTED")) throw error;
    onGap?.(error);
  }
}

/** The `reachable` jobs, for a caller with no use for the contents of their attachments. */
export function skimJobs(driver: Driver, filter: JobFilter, onGap?: () => void): AsyncIterable<ListedJob> {
  return reachable(driver.list({ ...filter, skipAttachments: true }), onGap);
}

/** `locate` on any driver. Where a driver lacks it, its ids are unique and serve as spots. */
export async function* locate(driver: Driver, filter: JobFilter): AsyncIterable<Located> {
  if (driver.locate) yield* driver.locate(filter);
  else for await (const listed of driver.list(filter)) yield { ...listed, spot: listed.job.id };
}

export async function removeLocated(driver: Driver, jobs: readonly Located[], queues: Queues): Promise<Located[]> {
  if (driver.removeLocated) return driver.removeLocated(jobs);
  const ids = jobs.map(({ job }) => job.id);
  const removed = new Set(await driver.remove(ids, queues));
  return jobs.filter(({ job }) => removed.has(job.id));
}
