import type { Claim, Watch } from "../model/driver.js";
import { SECOND } from "../util/duration.js";
import { LookAhead } from "./look-ahead.js";
import type { RunPlan } from "./run.js";
import type { Verdict } from "./verdict.js";

/** How often a run looks for new jobs, and for jobs of other tasks behind those that it is working through. */
const POLL = 250;
/** The same where each look has to claim jobs and hand them back, or where the driver wakes an idle run anyway. */
const SLOW_POLL = SECOND;

/** When a run looks for jobs although no task has just freed a slot, and how many it asks for. */
export class Polling {
  /** The driver has announced a job since the last claim was sent. */
  isWoken = false;
  readonly #plan: RunPlan;
  readonly #lookAhead = new LookAhead();
  #watch: Watch | undefined;
  #nextLookAt = 0;
  #isBlocked = false;

  constructor(plan: RunPlan) {
    this.#plan = plan;
  }

  /** The last claim brought only jobs that have to wait a moment, and they were handed back. */
  get isBlocked(): boolean {
    return this.#isBlocked;
  }

  get hasSeenEveryJob(): boolean {
    return this.#lookAhead.hasComeRound;
  }

  /** How many jobs to ask for: enough to fill `freedSlots`, and beyond those, none until a look is due. */
  claimSize(freedSlots: number): number {
    const refill = freedSlots > 0 ? freedSlots + this.#lookAhead.inFront : 0;
    const untilLook = this.#nextLookAt - this.#plan.clock.now();
    // A look that is further off than any poll was planned before the clock was set back.
    return untilLook > 0 && untilLook <= SLOW_POLL ? refill : Math.max(refill, this.#lookAhead.size);
  }

  interval(isIdle: boolean): number {
    return this.#isBlocked || (isIdle && this.#watch?.isListening) ? SLOW_POLL : POLL;
  }

  /** Has the driver announce new jobs, if it can. */
  listen(wake: () => void): void {
    this.#watch = this.#plan.driver.watchForJobs?.(this.#plan.queues, wake);
  }

  stop(): void {
    this.#watch?.stop();
  }

  lookNow(): void {
    this.#nextLookAt = 0;
    this.isWoken = false;
  }

  /** Something has happened that may let a job start. A blocked run still waits, or it would spin. */
  lookUnlessBlocked(): void {
    if (!this.#isBlocked) this.#nextLookAt = 0;
  }

  /** Plans the next look from a claim's result. `verdicts` are those of the claimed jobs that did not start. */
  record(claims: readonly Claim[], verdicts: readonly Verdict[], isIdle: boolean): void {
    const { capabilities, clock, tasks } = this.#plan;
    const wasEmpty = claims.length === 0;
    if (capabilities.honoursSkip) {
      if (wasEmpty) this.#nextLookAt = clock.now() + POLL;
      return;
    }
    const hasRoutes = verdicts.some(({ job }) => tasks.find(job.taskName)?.route !== undefined);
    this.#lookAhead.record(claims, verdicts, hasRoutes);
    this.#isBlocked = verdicts.length === claims.length && verdicts.some(({ action }) => action === "return");
    if (this.#isBlocked) this.isWoken = false;
    if (this.#isBlocked || wasEmpty) this.#nextLookAt = clock.now() + this.interval(isIdle);
  }
}
