// When a run looks for jobs, how many it asks for, and how it waits in between.
import type { Claim, Watch } from "../model/driver.js";
import { SECOND } from "../util/duration.js";
import type { RunPlan } from "./run.js";
import type { Verdict } from "./verdict.js";

/** How often a run looks for new jobs, and for jobs of other tasks behind those that it is working through. */
const POLL_MS = 250;
/** The same where each look has to claim jobs and put them back, or where the driver wakes an idle run anyway. */
const SLOW_POLL_MS = SECOND;
/** A broker cannot skip jobs. To get past those that have to wait, a run claims this many and puts them back. */
const LOOK_AHEAD = 256;
/** Quick jobs follow each other with no turn of the event loop, but signals, timers and I/O wait no longer than this. */
const MAX_MS_WITHOUT_YIELD = 5;

export class Polling {
  readonly #plan: RunPlan;
  #watch: Watch | undefined;
  #resume: (() => void) | undefined;
  #nextLookAt = 0;
  #yieldedAt = 0;
  #lookSize = 1;
  #isWoken = false;
  #isBlocked = false;
  /** The jobs that this run has put back for a while, and how many claims in a row returned one of them. */
  readonly #putBack = new Set<string>();
  #repeats = 0;

  constructor(plan: RunPlan) {
    this.#plan = plan;
  }

  /** The driver has announced a job since the last claim was sent. */
  get isWoken(): boolean {
    return this.#isWoken;
  }

  /** The last claim brought only jobs that have to wait a moment, and they went back to their places. */
  get isBlocked(): boolean {
    return this.#isBlocked;
  }

  /** Whether a whole pass over a broker's queue has brought nothing but jobs that were put back before. */
  get hasSeenEveryJob(): boolean {
    return this.#repeats > this.#putBack.size;
  }

  get isYieldDue(): boolean {
    return Math.abs(this.#plan.clock.now() - this.#yieldedAt) >= MAX_MS_WITHOUT_YIELD;
  }

  /** How many jobs to ask for: enough to fill `freedSlots`, and beyond those, none until a look is due. */
  claimSize(freedSlots: number): number {
    const untilLook = this.#nextLookAt - this.#plan.clock.now();
    // A look that is further off than any poll was planned before the clock was set back.
    const isLookDue = untilLook <= 0 || untilLook > SLOW_POLL_MS;
    return freedSlots > 0 || !isLookDue ? freedSlots : this.#lookSize;
  }

  interval(isIdle: boolean): number {
    return this.#isBlocked || (isIdle && this.#watch?.isListening) ? SLOW_POLL_MS : POLL_MS;
  }

  /** Has the driver announce new jobs, if it can. Those that come while `isDeaf` wait for the next look. */
  listen(isDeaf: () => boolean): void {
    this.#watch = this.#plan.driver.watchForJobs(this.#plan.queues, () => {
      // A blocked run would be woken by the jobs that it puts back, and so never rest.
      if (this.#isBlocked || isDeaf()) return;
      this.#isWoken = true;
      this.wake();
    });
  }

  stop(): void {
    this.#watch?.stop();
  }

  lookNow(): void {
    this.#nextLookAt = 0;
    this.#isWoken = false;
  }

  /** Something has happened that may let a job start. A blocked run still waits, or it would spin. */
  lookUnlessBlocked(): void {
    if (!this.#isBlocked) this.#nextLookAt = 0;
  }

  /** Plans the next look from a claim's result. `verdicts` are those of the claimed jobs that did not start. */
  record(claims: readonly Claim[], verdicts: readonly Verdict[], isIdle: boolean): void {
    const { capabilities, clock } = this.#plan;
    if (capabilities.honoursSkip) {
      if (claims.length === 0) this.#nextLookAt = clock.now() + POLL_MS;
      return;
    }
    const allWait = claims.length > 0 && verdicts.length === claims.length && verdicts.every(({ result }) => !result);
    this.#lookSize = allWait ? LOOK_AHEAD : 1;
    if (!allWait && claims.length > 0) this.#repeats = 0;
    for (const { job } of verdicts.filter(({ action }) => action === "retry")) {
      this.#repeats = this.#putBack.has(job.id) ? this.#repeats + 1 : 0;
      this.#putBack.add(job.id);
    }
    this.#isBlocked = allWait && verdicts.some(({ action }) => action === "return");
    if (this.#isBlocked) this.#isWoken = false;
    if (this.#isBlocked || claims.length === 0) this.#nextLookAt = clock.now() + this.interval(isIdle);
  }

  yieldToEventLoop(): Promise<void> {
    this.#yieldedAt = this.#plan.clock.now();
    return new Promise((resume) => setImmediate(resume));
  }

  /** Until `wake` is called, or `limit` milliseconds have passed. Returns whether the time ran out. */
  sleep(limit?: number): Promise<boolean> {
    return new Promise((resume) => {
      const cancel = limit === undefined ? undefined : this.#plan.clock.after(limit, () => resume(true));
      this.#resume = () => {
        this.#resume = undefined;
        cancel?.();
        resume(false);
      };
    });
  }

  readonly wake = (): void => this.#resume?.();
}
