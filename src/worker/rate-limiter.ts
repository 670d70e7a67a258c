import type { Queues } from "../model/driver.js";
import type { RateLimit } from "../model/policy.js";
import { HOUR, MINUTE, SECOND } from "../util/duration.js";
import { LONGEST_PUT_BACK } from "./holds.js";
import { freeSlots, LONGEST_LEAD, nextSlotAt, startsInWindow, withoutStart, withStarts } from "./rate-window.js";
import { queueSubjects, type SharedState } from "./shared-state.js";

/** A start is dated a little late, since the far end counts a job when it arrives and not when it sets out. */
const LEAD = 25;
/** Cron's next run comes sooner than a slot that is further off. */
const LONGEST_WAIT = MINUTE + LONGEST_LEAD;
/** Servers keep due times in whole seconds, so a job that was put back can come due this much after its slot. */
const SERVER_LAG = 2.5 * SECOND;

/** One task's rate limit, as one run sees it. The count itself is a note that all processes share. */
export class RateLimiter {
  /** No job of the task can start before this. */
  blockedUntil = 0;
  readonly #notes: SharedState;
  readonly #task: string;
  readonly #limit: RateLimit;
  /** Runs that take the same queues wait in the same line. */
  readonly #line: string;
  readonly #run = Math.random().toString(36).slice(2);
  readonly #waiting = new Set<string>();
  #refunds: number[] = [];
  #turnedAway = 0;
  #lingerUntil = 0;
  #isWarm = false;
  #inFlight = 0;
  #isWaiter = false;

  constructor(notes: SharedState, task: string, limit: RateLimit, queues: Queues) {
    this.#notes = notes;
    this.#task = task;
    this.#limit = limit;
    this.#line = `${task} in ${queueSubjects(queues)}`;
  }

  get hasRefunds(): boolean {
    return this.#refunds.length > 0;
  }

  /** Whether the run should stay for a job that it turned away. */
  isWorthWaiting(now: number): boolean {
    return this.#waiting.size > 0 && now < this.#lingerUntil;
  }

  /** Takes slots for as many of these jobs as it can, from the first. The run ends at `deadline`. */
  async take(ids: readonly string[], deadline: number): Promise<{ granted: number; at: number }> {
    let granted = 0;
    let at = 0;
    let slotAt = 0;
    await this.#notes.update("rate", this.#task, (note) => {
      const now = Date.now();
      const starts = startsInWindow(note, this.#limit, now);
      granted = Math.min(ids.length, freeSlots(starts, this.#limit));
      // A run's first job also has code to load and a connection to open.
      at = now + (this.#isWarm ? LEAD : Math.min(LONGEST_LEAD, this.#limit.window / 2));
      const next = withStarts(starts, this.#limit, at, granted);
      slotAt = nextSlotAt(next, this.#limit);
      return next;
    });
    if (granted > 0) {
      this.#isWarm = true;
      this.#inFlight += granted;
      this.#turnedAway = 0;
      for (const id of ids.slice(0, granted)) this.#waiting.delete(id);
      this.#lingerUntil = Date.now() + Math.min(this.#limit.window, MINUTE) + SERVER_LAG;
    }
    if (granted < ids.length) {
      this.blockedUntil = slotAt;
      this.#lingerUntil = (await this.#becomeWaiter(slotAt, deadline)) ? slotAt + SERVER_LAG : 0;
    }
    return { granted, at };
  }

  /** The time for which to put back a job that got no slot. A long line is spread out, so it is not churned through. */
  turnAway(id: string): number {
    this.#waiting.add(id);
    const windowsAhead = Math.floor(this.#turnedAway++ / this.#limit.jobs);
    const turnAt = this.blockedUntil + Math.min(windowsAhead * this.#limit.window, HOUR);
    // A job that is in flight may yet be held, and give its slot back.
    return this.#inFlight > 0 ? Math.min(turnAt, Date.now() + LONGEST_PUT_BACK) : turnAt;
  }

  /** The job that took the slot dated `at` has ended. If it did nothing that the limit counts, the slot is refunded. */
  ended(at: number, didWork: boolean): void {
    this.#inFlight--;
    if (!didWork) this.#refunds.push(at);
  }

  /** Lets the next run take over the wait. */
  async leave(): Promise<void> {
    if (!this.#isWaiter) return;
    await this.#notes.update("waiter", this.#line, (waiter) => (waiter?.run === this.#run ? undefined : waiter));
  }

  async publishRefunds(): Promise<void> {
    const refunds = this.#refunds;
    this.#refunds = [];
    await this.#notes.update("rate", this.#task, (note) => refunds.reduce(withoutStart, note ?? []));
    this.blockedUntil = 0;
  }

  /** Only one run waits for a slot; the others leave, so that they do not pile up. */
  async #becomeWaiter(slotAt: number, deadline: number): Promise<boolean> {
    if (slotAt > Math.min(Date.now() + LONGEST_WAIT, deadline)) return false;
    await this.#notes.update("waiter", this.#line, (waiter) => {
      const waitLeft = waiter === undefined || waiter.run === this.#run ? 0 : waiter.until - Date.now();
      this.#isWaiter = waitLeft <= 0 || waitLeft > LONGEST_WAIT;
      return this.#isWaiter ? { run: this.#run, until: slotAt } : waiter;
    });
    return this.#isWaiter;
  }
}
