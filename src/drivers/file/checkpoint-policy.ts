// When a checkpoint is worth its cost. Rewriting jobs.json costs as much as the whole queue, while a long journal
// costs every command a replay, and memory.
import { MEGABYTE } from "../../model/limits.js";
import type { QueueFiles } from "./files.js";

/** A checkpoint of a queue this small costs about as much as the append, so jobs.json is kept up to date as it changes. */
export const TINY_QUEUE = 64 * 1024;
/** At rest, a queue of up to this size is all in jobs.json. */
const SMALL_QUEUE = 4 * MEGABYTE;
/** At rest, a larger queue keeps up to this much in its journal, which replays in a few milliseconds. */
export const SHORT_JOURNAL = MEGABYTE;
export const LONGEST_JOURNAL = 32 * MEGABYTE;

/** Whether this process knows of anything that a checkpoint would move. */
export function hasPendingChanges({ state, journal }: QueueFiles): boolean {
  if (state === undefined) return false;
  return state.hasJobChanges || state.history.length + state.keptKeys.size > 0 || journal.size > TINY_QUEUE;
}

/** For a command that is ending, or a watching run that is idle. */
export function isWorthCheckpointAtRest(files: QueueFiles): boolean {
  const { state, journal } = files;
  if (state === undefined || !hasPendingChanges(files)) return false;
  if (!state.differsFromSnapshot || journal.size > SHORT_JOURNAL) return true;
  return state.snapshot.size - state.droppedBytes <= Math.max(SMALL_QUEUE, state.droppedBytes);
}

/** In the middle of work, the journal may take this many bytes beside a jobs.json of `snapshotSize`. */
export function journalLimit(snapshotSize: number): number {
  return Math.min(Math.max(snapshotSize, SMALL_QUEUE), LONGEST_JOURNAL);
}
