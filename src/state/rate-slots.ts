// A rate limit is a sliding window over the times at which a task's jobs started.

import { inheritServerWide } from "../codec/old-data/notes.js";
import type { NoteKind, NotesOfKind } from "../model/note.js";
import type { RateLimit } from "../model/policy.js";
import { isBulkQueue } from "../model/queues.js";
import { MINUTE, SECOND } from "../util/duration.js";
import type { Notes } from "./notes.js";

/** The most that a start is ever dated ahead. Anything later means that the clock was set back. */
export const MAX_LEAD_MS = SECOND;
/** A limit above this is counted in as many buckets, each dated by its last start, so that its note stays small. */
const MAX_ENTRIES = 100;
/** The part of a long window's slots that jobs in `bulk` may fill, so that a mailing leaves room for single jobs. */
const BULK_SHARE = 0.9;

/** When jobs started, and how many: oldest first. */
export type Starts = readonly { readonly at: number; readonly jobs: number }[];

const RATE: NoteKind<Starts, [at: number, jobs: number][]> = {
  prefix: "rate:",
  form: {
    decode: (stored) => stored.map(([at, jobs]) => ({ at, jobs })),
    encode: (starts) => starts.map(({ at, jobs }) => [at, jobs]),
  },
  upgrade: inheritServerWide("rate:"),
};

/** The slots of each task's rate limit that jobs have taken. `task` is a `routeKey`. */
export class RateSlots {
  readonly #notes: NotesOfKind<Starts>;

  constructor(notes: Notes) {
    this.#notes = notes.of(RATE);
  }

  taken(task: string, limit: RateLimit, now: number): Starts {
    return startsInWindow(this.#notes.get(task), limit, now);
  }

  /** Stores the starts that `take` gives. It is called again whenever another run took slots first. */
  take(task: string, take: (starts: Starts | undefined) => Starts): Promise<void> {
    return this.#notes.update(task, take);
  }

  /** Gives back one slot that was dated `at`. This takes effect in the store when the notes are next saved. */
  refund(task: string, at: number): void {
    this.#notes.change(task, (starts = []) => withoutStart(starts, at));
  }
}

/** The limit as it applies to jobs in this queue. */
export function limitFor(queue: string, limit: RateLimit): RateLimit {
  if (!isBulkQueue(queue) || limit.window <= MINUTE) return limit;
  return { ...limit, jobs: Math.max(1, Math.floor(limit.jobs * BULK_SHARE)) };
}

/** The starts that still count. */
export function startsInWindow(starts: Starts | undefined, { window }: RateLimit, now: number): Starts {
  const counted = (starts ?? []).filter(({ at }) => at + window > now);
  return counted.map(({ at, jobs }) => ({ at: Math.min(at, now + MAX_LEAD_MS), jobs }));
}

export function freeSlots(starts: Starts, limit: RateLimit): number {
  return Math.max(0, limit.jobs - total(starts));
}

/** When a slot is next free: in the past if one is now. */
export function nextSlotAt(starts: Starts, limit: RateLimit): number {
  let excess = total(starts) - limit.jobs;
  if (excess < 0) return 0;
  for (const { at, jobs } of starts) {
    excess -= jobs;
    if (excess < 0) return at + limit.window;
  }
  return 0;
}

export function withStarts(starts: Starts, limit: RateLimit, at: number, jobs: number): Starts {
  if (jobs === 0) return starts;
  const grain = limit.jobs > MAX_ENTRIES ? limit.window / MAX_ENTRIES : 1;
  const bucket = starts.find((other) => Math.floor(other.at / grain) === Math.floor(at / grain));
  const merged = bucket ? { at: Math.max(bucket.at, at), jobs: bucket.jobs + jobs } : { at, jobs };
  return [...starts.filter((other) => other !== bucket), merged].sort((a, b) => a.at - b.at);
}

function withoutStart(starts: Starts, at: number): Starts {
  const bucket = starts.find((other) => other.at >= at);
  const reduced = starts.map((other) => (other === bucket ? { at: other.at, jobs: other.jobs - 1 } : other));
  return reduced.filter(({ jobs }) => jobs > 0);
}

function total(starts: Starts): number {
  return starts.reduce((sum, { jobs }) => sum + jobs, 0);
}
