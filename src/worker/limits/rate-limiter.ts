import { isBulkQueue, type JobRecord } from "../../model/job.js";
import type { RateLimit } from "../../model/policy.js";
import { HOUR, MINUTE } from "../../util/duration.js";
import { queueSubjects, type RateNote, type ReservationNote, type SharedState } from "../notes.js";
import { type RunPlan, SERVER_LAG } from "../run.js";
import { SHORTEST_PUT_BACK } from "../verdict.js";
import {
  freeSlots,
  LONGEST_LEAD,
  limitFor,
  nextSlotAt,
  startsInWindow,
  withoutStart,
  withStarts,
} from "./rate-window.js";
import { TurnedAway } from "./turned-away.js";

/** A start is dated a little late, since the far end counts a job when it arrives and not when it sets out. */
const LEAD = 25;
/** Cron's next run comes sooner than a slot that is further off. */
const LONGEST_STAY = MINUTE + LONGEST_LEAD;

/** The jobs of one queue that found no free slot. */
interface WaitingLine {
  readonly ids: Set<string>;
  /** The place of each job that was put back since a job last got a slot. A job that comes round again keeps its place. */
  readonly places: Map<string, number>;
}

/** One task's rate limit, as one run sees it. The count itself is a note that all processes share. */
export class RateLimiter {
  readonly #state: SharedState;
  readonly #plan: RunPlan;
  readonly #task: string;
  readonly #limit: RateLimit;
  readonly #turnedAway: TurnedAway;
  readonly #run = Math.random().toString(36).slice(2);
  readonly #lines = new Map<string, WaitingLine>();
  /** The starts as they stood when a job last found no slot. */
  #fullAt: RateNote = [];
  #reservation: ReservationNote | undefined;
  #refunds: number[] = [];
  #stayUntil = 0;
  #hasStartedJobs = false;
  #inFlight = 0;
  #isWaiter = false;

  constructor(state: SharedState, plan: RunPlan, task: string, limit: RateLimit) {
    this.#state = state;
    this.#plan = plan;
    this.#task = task;
    this.#turnedAway = new TurnedAway(state, task);
    this.#limit = limit;
  }

  get hasNews(): boolean {
    return this.#refunds.length > 0 || this.#reservation !== undefined || this.#turnedAway.hasNews;
  }

  /** No job in this queue can start before this time. */
  blockedUntil(queue: string, now: number): number {
    const slotAt = nextSlotAt(startsInWindow(this.#fullAt, this.#limit, now), limitFor(queue, this.#limit));
    return Math.max(slotAt, this.#reservedAgainst(queue, now));
  }

  /** The time of the next slot, if the run should stay for a job that found none. */
  awaitedTime(now: number): number | undefined {
    const queues = [...this.#lines].filter(([, { ids }]) => ids.size > 0).map(([queue]) => queue);
    if (queues.length === 0 || now >= this.#stayUntil) return undefined;
    return Math.min(...queues.map((queue) => this.blockedUntil(queue, now)));
  }

  /** Takes slots for as many of these jobs as it can, from the first. `at` is the date of those slots. */
  async take(jobs: readonly JobRecord[]): Promise<{ granted: number; at: number }> {
    const { clock } = this.#plan;
    let taken = { granted: 0, at: 0, starts: [] as RateNote };
    await this.#state.update("rate", this.#task, (note) => {
      const now = clock.now();
      const starts = startsInWindow(note, this.#limit, now);
      const hasSlot = ({ queue }: JobRecord, ahead: number): boolean =>
        ahead < freeSlots(starts, limitFor(queue, this.#limit)) && this.#reservedAgainst(queue, now) === 0;
      const firstWithout = jobs.findIndex((job, ahead) => !hasSlot(job, ahead));
      const granted = firstWithout === -1 ? jobs.length : firstWithout;
      // A run's first job also has code to load and a connection to open.
      const at = now + (this.#hasStartedJobs ? LEAD : Math.min(LONGEST_LEAD, this.#limit.window / 2));
      taken = { granted, at, starts: withStarts(starts, this.#limit, at, granted) };
      return taken.starts;
    });
    for (const { id, queue } of jobs.slice(0, taken.granted)) {
      this.#hasStartedJobs = true;
      this.#inFlight++;
      this.#lineOf(queue).ids.delete(id);
      this.#lineOf(queue).places.clear();
      this.#stayUntil = clock.now() + Math.min(this.#limit.window, MINUTE) + SERVER_LAG;
    }
    const refused = jobs[taken.granted];
    if (refused) {
      this.#fullAt = taken.starts;
      const slotAt = this.blockedUntil(refused.queue, clock.now());
      this.#stayUntil = (await this.#becomeWaiter(slotAt)) ? slotAt + SERVER_LAG : 0;
    }
    return taken;
  }

  /** Notes a job that found no slot, and returns when its turn comes. A long line is spread out over its windows. */
  turnAway(job: JobRecord, now: number): number {
    const { id, queue } = job;
    const line = this.#lineOf(queue);
    line.ids.add(id);
    const slotAt = this.blockedUntil(queue, now);
    // A run that takes every queue in place gives the next slot to its most urgent job anyway.
    const needsReservation = !isBulkQueue(queue) && this.#plan.queues !== undefined;
    if (needsReservation && this.#reservedAgainst(queue, now) === 0) {
      this.#reservation = { queue, until: slotAt + SERVER_LAG };
    }
    const place = line.places.get(id) ?? line.places.size;
    line.places.set(id, place);
    const windowsAhead = Math.floor(place / this.#limit.jobs);
    const turnAt = slotAt + Math.min(windowsAhead * this.#limit.window, HOUR);
    this.#turnedAway.add(job, turnAt, now);
    // A job that is in flight may yet be held, and give its slot back.
    return this.#inFlight > 0 ? Math.min(turnAt, now + SHORTEST_PUT_BACK) : turnAt;
  }

  /** The job that took the slot dated `at` has ended. If it did nothing that the limit counts, the slot is refunded. */
  ended(at: number, didWork: boolean): void {
    this.#inFlight--;
    if (!didWork) this.#refunds.push(at);
  }

  async publish(): Promise<void> {
    const [refunds, reservation] = [this.#refunds, this.#reservation];
    [this.#refunds, this.#reservation] = [[], undefined];
    if (reservation) await this.#state.update("reservation", this.#task, () => reservation);
    await this.#turnedAway.publish(this.#plan.clock.now());
    if (refunds.length === 0) return;
    await this.#state.update("rate", this.#task, (note) => refunds.reduce(withoutStart, note ?? []));
    this.#fullAt = [];
  }

  /** Lets the next run take over the wait. */
  async leave(): Promise<void> {
    if (!this.#isWaiter) return;
    await this.#state.update("waiter", this.#waiterSubject, (waiter) =>
      waiter?.run === this.#run ? undefined : waiter,
    );
  }

  /** Runs that take the same queues share one waiter. */
  get #waiterSubject(): string {
    return `${this.#task} in ${queueSubjects(this.#plan.queues)}`;
  }

  /** Only one run waits for a slot; the others leave, so that they do not pile up. */
  async #becomeWaiter(slotAt: number): Promise<boolean> {
    const { clock, deadline } = this.#plan;
    if (slotAt > Math.min(clock.now() + LONGEST_STAY, deadline)) return false;
    await this.#state.update("waiter", this.#waiterSubject, (waiter) => {
      const waitLeft = waiter === undefined || waiter.run === this.#run ? 0 : waiter.until - clock.now();
      this.#isWaiter = waitLeft <= 0 || waitLeft > LONGEST_STAY;
      return this.#isWaiter ? { run: this.#run, until: slotAt } : waiter;
    });
    return this.#isWaiter;
  }

  /** Until when a more urgent queue has the next slot, or 0. */
  #reservedAgainst(queue: string, now: number): number {
    const reservation = this.#reservation ?? this.#state.get("reservation", this.#task);
    if (!reservation || reservation.queue === queue) return 0;
    const { queues = [] } = this.#plan;
    const rank = queues.indexOf(reservation.queue);
    const isLessUrgent = rank !== -1 && queues.includes(queue) ? queues.indexOf(queue) > rank : isBulkQueue(queue);
    const left = reservation.until - now;
    const isCurrent = left > 0 && left <= this.#limit.window + LONGEST_LEAD + SERVER_LAG;
    return isLessUrgent && isCurrent ? reservation.until : 0;
  }

  #lineOf(queue: string): WaitingLine {
    const line = this.#lines.get(queue) ?? { ids: new Set<string>(), places: new Map<string, number>() };
    this.#lines.set(queue, line);
    return line;
  }
}
