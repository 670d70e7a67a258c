// The key of a note says what it is about, such as a queue or a job.
import type { Queues } from "../model/driver.js";
import { shortHash } from "../util/hash.js";

/** Stands for every queue in the key of a note. */
export const EVERY_QUEUE = "*";

/** Leaves room, in a note's name or a job's key, for what jobq and a broker's ledger put around an id. */
export const MAX_ID_IN_KEY = 100;

/** The keys of the notes about these queues. */
export function queueKeys(queues: Queues): readonly string[] {
  return queues ?? [EVERY_QUEUE];
}

/** The key of a note about a job or a mailing, whose name may be too long for one. */
export function noteKey(name: string): string {
  return name.length > MAX_ID_IN_KEY ? `${name.slice(0, MAX_ID_IN_KEY)}${shortHash(name)}` : name;
}
