// A rate limit is a sliding window over the times at which a task's jobs started. All processes share it as a note.
import { dueAt, isBulkQueue, type JobRecord, MAX_HOLD_WAIT_MS, queueRank } from "../model/job.js";
import type { RateLimit } from "../model/policy.js";
import { queueKeys } from "../state/keys.js";
import type { NoSlotNote, Notes, RateNote } from "../state/notes.js";
import { HOUR, MINUTE, SECOND } from "../util/duration.js";
import type { RunPlan } from "./run.js";
import { MIN_PUT_BACK_MS } from "./verdict.js";

/** A start is dated a little late, since the far end counts a job when it arrives and not when it sets out. */
const LEAD_MS = 25;
/** The most that a start is ever dated ahead. Anything later means that the clock was set back. */
const MAX_LEAD_MS = SECOND;
/** Cron's next run comes sooner than a slot that is further off. */
const MAX_SLOT_WAIT_MS = MINUTE + MAX_LEAD_MS;
/** Servers keep due times in whole seconds, so a job that was put back can come due this late. */
const SERVER_LAG_MS = 2500;
/** A limit above this is counted in as many buckets, each dated by its last start, so that its note stays small. */
const MAX_ENTRIES = 100;
/** The part of a long window's slots that jobs in `bulk` may fill, so that a mailing leaves room for single jobs. */
const BULK_SHARE = 0.9;

/** The jobs of one queue that found no free slot. */
interface WaitingLine {
  readonly ids: Set<string>;
  /** The place of each job that was put back since a job last got a slot. A job that comes round again keeps its place. */
  readonly places: Map<string, number>;
}

/** One task's rate limit, as one run sees it. */
export class RateLimiter {
  readonly #notes: Notes;
  readonly #plan: RunPlan;
  readonly #task: string;
  readonly #limit: RateLimit;
  readonly #run = Math.random().toString(36).slice(2);
  readonly #lines = new Map<string, WaitingLine>();
  /** The starts as they stood when a job last found no slot. */
  #fullAt: RateNote = [];
  #stayUntil = 0;
  #hasStartedJobs = false;
  #inFlight = 0;
  #isWaiter = false;

  constructor(notes: Notes, plan: RunPlan, task: string, limit: RateLimit) {
    this.#notes = notes;
    this.#plan = plan;
    this.#task = task;
    this.#limit = limit;
  }

  isFull(queue: string, now: number): boolean {
    return this.#nextSlotAt(queue, now) > now;
  }

  /** The times of the next slots that the run should stay for: those of queues in which a job found none. */
  awaitedTimes(now: number, isHeld: (queue: string) => boolean): number[] {
    const waiting = [...this.#lines].filter(([queue, { ids }]) => ids.size > 0 && !isHeld(queue));
    return now < this.#stayUntil ? waiting.map(([queue]) => this.#nextSlotAt(queue, now)) : [];
  }

  /** Takes slots for as many of these jobs as it can, from the first. `at` is the time of those slots. */
  async take(jobs: readonly JobRecord[]): Promise<{ granted: number; at: number }> {
    const { clock } = this.#plan;
    let taken = { granted: 0, at: 0, starts: [] as RateNote };
    await this.#notes.update("rate", this.#task, (note) => {
      const now = clock.now();
      const starts = startsInWindow(note, this.#limit, now);
      const hasSlot = ({ queue }: JobRecord, ahead: number): boolean =>
        ahead < freeSlots(starts, limitFor(queue, this.#limit)) && this.#reservedAgainst(queue, now) === 0;
      const firstWithout = jobs.findIndex((job, ahead) => !hasSlot(job, ahead));
      const granted = firstWithout === -1 ? jobs.length : firstWithout;
      // A run's first job also has code to load and a connection to open.
      const at = now + (this.#hasStartedJobs ? LEAD_MS : Math.min(MAX_LEAD_MS, this.#limit.window / 2));
      taken = { granted, at, starts: withStarts(starts, this.#limit, at, granted) };
      return taken.starts;
    });
    for (const { id, queue } of jobs.slice(0, taken.granted)) {
      this.#hasStartedJobs = true;
      this.#inFlight++;
      this.#lineOf(queue).ids.delete(id);
      this.#lineOf(queue).places.clear();
      this.#stayUntil = clock.now() + Math.min(this.#limit.window, MINUTE) + SERVER_LAG_MS;
    }
    const refused = jobs[taken.granted];
    if (refused) {
      this.#fullAt = taken.starts;
      const slotAt = this.#nextSlotAt(refused.queue, clock.now());
      this.#stayUntil = (await this.#becomeWaiter(slotAt)) ? slotAt + SERVER_LAG_MS : 0;
    }
    return taken;
  }

  /** Notes a job that found no slot, and returns when to look at it again. A long line is spread out over its windows. */
  turnAway(job: JobRecord, now: number): number {
    const { id, queue } = job;
    const limit = this.#limit;
    const line = this.#lineOf(queue);
    const slotAt = this.#nextSlotAt(queue, now);
    // A run that takes every queue in place gives the next slot to its most urgent job anyway.
    const needsReservation = !isBulkQueue(queue) && this.#plan.queues !== undefined;
    if (needsReservation && slotAt === this.#freeAt(queue, now))
      this.#notes.change("reservation", this.#task, () => ({ queue, until: slotAt + SERVER_LAG_MS }));
    const place = line.places.get(id) ?? line.places.size;
    line.places.set(id, place);
    line.ids.add(id);
    const turnAt = slotAt + Math.min(Math.floor(place / limit.jobs) * limit.window, HOUR);
    const own = { task: this.#task, queue, limit, since: job.postponed?.since ?? Math.max(job.createdAt, dueAt(job)) };
    this.#notes.change("noSlot", `${this.#task} in ${queue}`, (stored) => {
      const note = underLimit(stored, limit);
      return {
        ...(note && note.slotAt > now && note.since < own.since ? note : { ...own, slotAt: turnAt }),
        until: Math.max(note?.until ?? 0, turnAt),
      };
    });
    // A job that is in flight may yet be held, and give its slot back. And the limit may be changed, after which
    // nothing could call back a job that a broker has delayed.
    return Math.min(turnAt, now + (this.#inFlight > 0 ? MIN_PUT_BACK_MS : MAX_HOLD_WAIT_MS));
  }

  /** The job that took the slot at `at` has ended. If it did nothing that the limit counts, the slot is refunded. */
  ended(at: number, didWork: boolean): void {
    this.#inFlight--;
    if (didWork) return;
    this.#notes.change("rate", this.#task, (starts = []) => withoutStart(starts, at));
    this.#fullAt = [];
    // The turns of the waiting jobs were worked out with that slot taken.
    const now = this.#plan.clock.now();
    const starts = startsInWindow(this.#notes.get("rate", this.#task), this.#limit, now);
    for (const [key, { task, queue, until }] of this.#notes.all("noSlot"))
      if (task === this.#task && until > now && freeSlots(starts, limitFor(queue, this.#limit)) > 0)
        this.#notes.change("noSlot", key, (note) => note && { ...note, slotAt: now, until: now });
  }

  /** Lets the next run take over the wait. */
  leave(): void {
    if (!this.#isWaiter) return;
    this.#notes.change("waiter", this.#waiterKey, (waiter) => (waiter?.run === this.#run ? undefined : waiter));
  }

  #nextSlotAt(queue: string, now: number): number {
    const freeAt = this.#freeAt(queue, now);
    return Math.max(freeAt, this.#reservedAgainst(queue, Math.max(freeAt, now)));
  }

  /** When the limit next has a slot for this queue, whether or not another queue has reserved it. */
  #freeAt(queue: string, now: number): number {
    return nextSlotAt(startsInWindow(this.#fullAt, this.#limit, now), limitFor(queue, this.#limit));
  }

  /** Runs that take the same queues share one waiter. */
  get #waiterKey(): string {
    return `${this.#task} in ${queueKeys(this.#plan.queues)}`;
  }

  /** Only one run waits for a slot; the others leave, so that they do not pile up. */
  async #becomeWaiter(slotAt: number): Promise<boolean> {
    const { clock, deadline } = this.#plan;
    if (slotAt > Math.min(clock.now() + MAX_SLOT_WAIT_MS, deadline)) return false;
    await this.#notes.update("waiter", this.#waiterKey, (waiter) => {
      // A run that waits for a later slot would let this one pass.
      const isAwaited = waiter && waiter.until > clock.now() && waiter.until <= slotAt + MAX_LEAD_MS;
      this.#isWaiter = !isAwaited || waiter.run === this.#run;
      return this.#isWaiter ? { run: this.#run, until: slotAt } : waiter;
    });
    return this.#isWaiter;
  }

  /**
   * Until when a more urgent queue has the slot that is free at this time, or 0. A reservation covers only the moments
   * after the slot that it was made for, so it keeps no job from a slot that a refund or a new limit frees sooner.
   */
  #reservedAgainst(queue: string, at: number): number {
    const reservation = this.#notes.get("reservation", this.#task);
    if (!reservation || reservation.queue === queue) return 0;
    const { queues = [] } = this.#plan;
    const rank = queues.indexOf(reservation.queue);
    const isLessUrgent =
      rank !== -1 && queues.includes(queue)
        ? queues.indexOf(queue) > rank
        : queueRank(queue) > queueRank(reservation.queue);
    const left = reservation.until - at;
    const isCurrent = left > 0 && left <= MAX_LEAD_MS + SERVER_LAG_MS;
    return isLessUrgent && isCurrent ? reservation.until : 0;
  }

  #lineOf(queue: string): WaitingLine {
    const line = this.#lines.get(queue) ?? { ids: new Set<string>(), places: new Map<string, number>() };
    this.#lines.set(queue, line);
    return line;
  }
}

/** The note, unless its wait was worked out from another limit than this one. */
export function underLimit(note: NoSlotNote | undefined, limit: RateLimit | undefined): NoSlotNote | undefined {
  return limit && note?.limit?.jobs === limit.jobs && note.limit.window === limit.window ? note : undefined;
}

/** The limit as it applies to jobs in this queue. */
export function limitFor(queue: string, limit: RateLimit): RateLimit {
  if (!isBulkQueue(queue) || limit.window <= MINUTE) return limit;
  return { ...limit, jobs: Math.max(1, Math.floor(limit.jobs * BULK_SHARE)) };
}

/** The starts that still count. */
export function startsInWindow(note: RateNote | undefined, { window }: RateLimit, now: number): RateNote {
  return (note ?? []).filter(([at]) => at + window > now).map(([at, jobs]) => [Math.min(at, now + MAX_LEAD_MS), jobs]);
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
  const grain = limit.jobs > MAX_ENTRIES ? limit.window / MAX_ENTRIES : 1;
  const bucket = starts.find(([other]) => Math.floor(other / grain) === Math.floor(at / grain));
  const merged: RateNote[number] = bucket ? [Math.max(bucket[0], at), bucket[1] + jobs] : [at, jobs];
  return [...starts.filter((entry) => entry !== bucket), merged].sort(([a], [b]) => a - b);
}

/** Takes back one start that was dated `at`. */
function withoutStart(starts: RateNote, at: number): RateNote {
  const bucket = starts.find(([other]) => other >= at);
  return starts.flatMap(
    (entry): RateNote => (entry !== bucket ? [entry] : entry[1] > 1 ? [[entry[0], entry[1] - 1]] : []),
  );
}

function total(starts: RateNote): number {
  return starts.reduce((sum, [, jobs]) => sum + jobs, 0);
}
