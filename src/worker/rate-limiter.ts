// A rate limit is a sliding window over the times at which a task's jobs started, in all processes.
import { dueAt, type JobRecord, MAX_HOLD_WAIT_MS } from "../model/job.js";
import type { RateLimit } from "../model/policy.js";
import { isBulkQueue, queueRank } from "../model/queues.js";
import type { Notes } from "../state/notes.js";
import {
  freeSlots,
  limitFor,
  MAX_LEAD_MS,
  nextSlotAt,
  RateSlots,
  type Starts,
  startsInWindow,
  withStarts,
} from "../state/rate-slots.js";
import { SlotReservations } from "../state/slot-reservations.js";
import { SlotShortages } from "../state/slot-shortages.js";
import { SlotWaiters } from "../state/slot-waiters.js";
import { HOUR, MINUTE } from "../util/duration.js";
import type { RunPlan } from "./run.js";
import { MIN_PUT_BACK_MS } from "./verdict.js";

/** A start is dated a little late, since the far end counts a job when it arrives and not when it sets out. */
const LEAD_MS = 25;
/** Cron's next run comes sooner than a slot that is further off. */
const MAX_SLOT_WAIT_MS = MINUTE + MAX_LEAD_MS;
/** Servers keep due times in whole seconds, so a job that was put back can come due this late. */
const SERVER_LAG_MS = 2500;
/** The jobs of one queue that found no free slot. */
interface WaitingLine {
  readonly ids: Set<string>;
  /** The place of each job that was put back since a job last got a slot. A job that comes round again keeps its place. */
  readonly places: Map<string, number>;
}

/** One task's rate limit, as one run sees it. */
export class RateLimiter {
  readonly #reservations: SlotReservations;
  readonly #waiters: SlotWaiters;
  readonly #shortages: SlotShortages;
  readonly #slots: RateSlots;
  readonly #plan: RunPlan;
  readonly #task: string;
  readonly #limit: RateLimit;
  readonly #run = Math.random().toString(36).slice(2);
  readonly #lines = new Map<string, WaitingLine>();
  /** The starts as they stood when a job last found no slot. */
  #fullAt: Starts = [];
  #stayUntil = 0;
  #hasStartedJobs = false;
  #inFlight = 0;
  #isWaiter = false;

  constructor(notes: Notes, plan: RunPlan, task: string, limit: RateLimit) {
    this.#reservations = new SlotReservations(notes);
    this.#waiters = new SlotWaiters(notes);
    this.#shortages = new SlotShortages(notes);
    this.#slots = new RateSlots(notes);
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
    let taken = { granted: 0, at: 0, starts: [] as Starts };
    await this.#slots.take(this.#task, (stored) => {
      const now = clock.now();
      const starts = startsInWindow(stored, this.#limit, now);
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
      this.#reservations.reserve(this.#task, { queue, until: slotAt + SERVER_LAG_MS });
    const place = line.places.get(id) ?? line.places.size;
    line.places.set(id, place);
    line.ids.add(id);
    const turnAt = slotAt + Math.min(Math.floor(place / limit.jobs) * limit.window, HOUR);
    const since = job.postponed?.since ?? Math.max(job.createdAt, dueAt(job));
    this.#shortages.add({ task: this.#task, queue, limit, since, slotAt: turnAt }, now);
    // A job that is in flight may yet be held, and give its slot back. And the limit may be changed, after which
    // nothing could call back a job that a broker has delayed.
    return Math.min(turnAt, now + (this.#inFlight > 0 ? MIN_PUT_BACK_MS : MAX_HOLD_WAIT_MS));
  }

  /** The job that took the slot at `at` has ended. If it did nothing that the limit counts, the slot is refunded. */
  ended(at: number, didWork: boolean): void {
    this.#inFlight--;
    if (didWork) return;
    this.#slots.refund(this.#task, at);
    this.#fullAt = [];
    // The turns of the waiting jobs were worked out with that slot taken.
    const now = this.#plan.clock.now();
    const starts = this.#slots.taken(this.#task, this.#limit, now);
    for (const shortage of this.#shortages.all) {
      const { task, queue, until } = shortage;
      if (task === this.#task && until > now && freeSlots(starts, limitFor(queue, this.#limit)) > 0)
        this.#shortages.end(shortage, now);
    }
  }

  /** Lets the next run take over the wait. */
  leave(): void {
    if (this.#isWaiter) this.#waiters.leave(this.#task, this.#plan.queues, this.#run);
  }

  #nextSlotAt(queue: string, now: number): number {
    const freeAt = this.#freeAt(queue, now);
    return Math.max(freeAt, this.#reservedAgainst(queue, Math.max(freeAt, now)));
  }

  /** When the limit next has a slot for this queue, whether or not another queue has reserved it. */
  #freeAt(queue: string, now: number): number {
    return nextSlotAt(startsInWindow(this.#fullAt, this.#limit, now), limitFor(queue, this.#limit));
  }

  /** Only one run waits for a slot; the others leave, so that they do not pile up. */
  async #becomeWaiter(slotAt: number): Promise<boolean> {
    const { clock, deadline, queues } = this.#plan;
    if (slotAt > Math.min(clock.now() + MAX_SLOT_WAIT_MS, deadline)) return false;
    this.#isWaiter = await this.#waiters.enter(this.#task, queues, { run: this.#run, until: slotAt }, () =>
      clock.now(),
    );
    return this.#isWaiter;
  }

  /**
   * Until when a more urgent queue has the slot that is free at this time, or 0. A reservation covers only the moments
   * after the slot that it was made for, so it keeps no job from a slot that a refund or a new limit frees sooner.
   */
  #reservedAgainst(queue: string, at: number): number {
    const reservation = this.#reservations.get(this.#task);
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
