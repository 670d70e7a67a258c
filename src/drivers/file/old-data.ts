// What earlier releases stored in a file queue, where it takes the queue's own files to tell.
import { existsSync } from "node:fs";
import type { Journal } from "./journal.js";
import type { QueueState } from "./state.js";

/**
 * Whether a blank jobs.json once held jobs, if the journal has no count of them. 0.1.0 recorded no count, and also kept
 * a journal beside a jobs.json that was never written. So this looks for signs that the file was written.
 */
export function hasHeldJobs(path: string, state: QueueState, journal: Journal): boolean {
  const { snapshot, namesMissingJobs, hasJobChanges, notes } = state;
  if (namesMissingJobs) return true;
  if (snapshot.stats) return snapshot.stats.mtimeMs >= (journal.modifiedAt ?? Number.POSITIVE_INFINITY);
  // With no history to move, only a checkpoint of jobs leaves a bare journal.
  if (!existsSync(`${path}.ledger`)) return journal.isBare;
  // A broker's ledger has a history and no jobs.json, but no run takes all of its queues.
  return notes.has("lastRun:*") && !hasJobChanges;
}
