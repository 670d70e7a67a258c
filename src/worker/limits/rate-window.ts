// A sliding window over the times at which jobs started.

import { isBulkQueue } from "../../model/job.js";
import type { RateLimit } from "../../model/policy.js";
import { MINUTE, SECOND } from "../../util/duration.js";
import type { RateNote } from "../notes.js";

/** The most that a start is ever dated ahead. Anything later means that the clock was set back. */
export const LONGEST_LEAD = SECOND;

/** A limit above this is counted in as many buckets, each dated by its last start, so that its note stays small. */
const MOST_ENTRIES = 100;

/** The part of a long window's slots that jobs in `bulk` may fill, so that a mailing leaves room for single jobs. */
const BULK_SHARE = 0.9;

/** The limit as it applies to jobs in this queue. */
export function limitFor(queue: string, limit: RateLimit): RateLimit {
  if (!isBulkQueue(queue) || limit.window <= MINUTE) return limit;
  return { ...limit, jobs: Math.max(1, Math.floor(limit.jobs * BULK_SHARE)) };
}

/** The starts that still count. */
export function startsInWindow(note: RateNote | undefined, { window }: RateLimit, now: number): RateNote {
  return (note ?? []).filter(([at]) => at + window > now).map(([at, jobs]) => [Math.min(at, now + LONGEST_LEAD), jobs]);
}

export function freeSlots(starts: RateNote, limit: RateLimit): number {
  return Math.max(0, limit.jobs - total(starts));
}

/** When a slot is next free: in the past if one is now. */
export function nextSlotAt(starts: RateNote, limit: RateLimit): number {
  let excess = total(starts) - limit.jobs;
  if (excess < 0) return 0;
  for (const [at, jobs] of starts) {
    excess -= jobs;
    if (excess < 0) return at + limit.window;
  }
  return 0;
}

export function withStarts(starts: RateNote, limit: RateLimit, at: number, jobs: number): RateNote {
  if (jobs === 0) return starts;
  const grain = limit.jobs > MOST_ENTRIES ? limit.window / MOST_ENTRIES : 1;
  const bucket = starts.find(([other]) => Math.floor(other / grain) === Math.floor(at / grain));
  const merged: RateNote[number] = bucket ? [Math.max(bucket[0], at), bucket[1] + jobs] : [at, jobs];
  return [...starts.filter((entry) => entry !== bucket), merged].sort(([a], [b]) => a - b);
}

/** Takes back one start that was dated `at`. */
export function withoutStart(starts: RateNote, at: number): RateNote {
  const bucket = starts.find(([other]) => other >= at);
  return starts.flatMap(
    (entry): RateNote => (entry !== bucket ? [entry] : entry[1] > 1 ? [[entry[0], entry[1] - 1]] : []),
  );
}

function total(starts: RateNote): number {
  return starts.reduce((sum, [, jobs]) => sum + jobs, 0);
}
