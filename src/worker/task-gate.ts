import type { Claim } from "../model/driver.js";
import { taskKey } from "../model/job.js";
import type { Hold, Outcome, Task } from "../model/task.js";
import { HoldWaits, type Wait } from "./holds/hold-waits.js";
import { type AttemptStart, Holds } from "./holds/holds.js";
import { possibleHold, wasAccepted } from "./holds/rules.js";
import { LONGEST_STAY, type StandingHold } from "./holds/standing-hold.js";
import { Concurrency, type Running } from "./limits/concurrency.js";
import { Pacer } from "./limits/pacer.js";
import { RateLimiter } from "./limits/rate-limiter.js";
import type { SharedState } from "./notes.js";
import type { RunPlan } from "./run.js";
import { handBack, judge, keepInPlace, postpone, type Verdict } from "./verdict.js";

/** A claimed job that is running. */
export interface Ticket {
  readonly claim: Claim;
  readonly gate: TaskGate;
  readonly start: AttemptStart;
  /** The date of the rate slot that it took. */
  slot?: number;
}

/** Decides which jobs of one task may start in this run, and what becomes of the others. */
export class TaskGate {
  readonly task: Task;
  readonly key: string;
  /** The task is one of another task's routes, and no job is stored under its name. */
  readonly isRoute: boolean;
  readonly holds: Holds;
  readonly concurrency: Concurrency;
  readonly rateLimiter: RateLimiter | undefined;
  readonly #plan: RunPlan;
  readonly #pacer = new Pacer();
  readonly #waits: HoldWaits;
  #claimedAt = 0;

  constructor(task: Task, isRoute: boolean, state: SharedState, plan: RunPlan, running: Running) {
    const { rateLimit } = task.policy;
    this.task = task;
    this.key = taskKey(task.name);
    this.isRoute = isRoute;
    this.holds = new Holds(task, state, plan);
    this.#waits = new HoldWaits(this.holds, plan);
    this.concurrency = new Concurrency(task, plan.concurrency, running);
    this.rateLimiter = rateLimit && new RateLimiter(state, plan, this.key, rateLimit);
    this.#plan = plan;
  }

  beforeClaim(now: number): void {
    this.#claimedAt = now;
    if (!this.holds.stopsEveryJob(now)) for (const hold of this.holds.standing) hold.chooseProbeIfDue(now);
  }

  /** Whether none of the task's jobs in this queue can start now. */
  isClosed(queue: string, now: number): boolean {
    if (this.#plan.isBusyElsewhere?.(this.key)) return true;
    if (this.concurrency.freeSlots(queue, now) === 0 || this.#pacer.nextStartAt > now) return true;
    return this.holds.stopsEveryJob(now) || this.#lacksRateSlot(queue, now);
  }

  /** The verdict for a claimed job that cannot start now. */
  turnAway(claim: Claim, now: number): Verdict | undefined {
    const { job } = claim;
    if (this.holds.stopsEveryJob(now)) return this.#putBackHeld(claim, this.holds.onWholeTask, now);
    if (this.#lacksRateSlot(job.queue, now)) return this.putBackForSlot(claim, now);
    if (this.isClosed(job.queue, now)) return handBack(claim);
    // Where the driver cannot pick out the chosen probe, any job will do.
    const blocks = (hold: StandingHold): boolean =>
      this.#plan.capabilities.honoursSkip ? !hold.isChosenProbe(job) : !hold.mayProbeWith(job, now) && hold.skips(job);
    const hold = this.holds.holding(job, now).find(blocks);
    return hold && this.#putBackHeld(claim, hold, now);
  }

  putBackForSlot(claim: Claim, now: number): Verdict {
    const turnAt = this.rateLimiter?.turnAway(claim.job, now) ?? now;
    return this.#putBack(claim, { why: { cause: "rateLimit", since: now }, until: turnAt }, now);
  }

  start(claim: Claim, now: number): Ticket {
    this.concurrency.started(claim.job.queue, now);
    this.#pacer.started(now);
    this.#waits.started(claim.job);
    return { claim, gate: this, start: this.holds.started(claim.job, now) };
  }

  /** Undoes `start`, for a job that cannot start after all. */
  withdraw({ claim, start }: Ticket): void {
    this.concurrency.release(claim.job.queue);
    for (const hold of start.probed) hold.isBeingProbed = false;
  }

  conclude({ claim, start, slot }: Ticket, given: Outcome, now: number): Verdict {
    const { job } = claim;
    const { outcome, hold } = this.holds.ended(job, start, given, now);
    const accepted = wasAccepted(given);
    this.concurrency.release(job.queue);
    if (accepted || possibleHold(given)) this.concurrency.learn(accepted);
    if (slot !== undefined) this.rateLimiter?.ended(slot, accepted || !hold);
    if (accepted) this.#pacer.accepted(job, start.probed, now);
    if (!hold) return judge(claim, outcome, this.task.policy, now);
    if (!outcome.refusal) return this.#putBackHeld(claim, hold, now, outcome);
    const { why, until } = this.#waits.afterRefusal(job, hold, now);
    return postpone(claim, why, until, now, outcome);
  }

  /** The next time at which a waiting job can start, if that is so soon that the run should stay for it. */
  awaitedTime(now: number): number | undefined {
    const times = this.#waits.awaitedTimes(this.#claimedAt, now);
    if (!this.holds.stopsEveryJob(now)) times.push(this.rateLimiter?.awaitedTime(now));
    // The pace may have allowed a start only since the last claim, which therefore found nothing.
    if (this.#pacer.nextStartAt > this.#claimedAt) times.push(this.#pacer.nextStartAt);
    return earliest(times);
  }

  #lacksRateSlot(queue: string, now: number): boolean {
    return (this.rateLimiter?.blockedUntil(queue, now) ?? 0) > now;
  }

  #putBackHeld(claim: Claim, hold: StandingHold | undefined, now: number, outcome?: Hold): Verdict {
    hold?.markBlocking();
    return this.#putBack(claim, this.#waits.whileHeld(hold, this.#claimedAt, now), now, outcome);
  }

  /** A job keeps its place if the driver can skip it, or if its wait is short. */
  #putBack(claim: Claim, { why, until }: Wait, now: number, outcome?: Hold): Verdict {
    if (this.#plan.capabilities.honoursSkip) return outcome ? keepInPlace(claim, outcome) : handBack(claim);
    const isBrief = until - now <= LONGEST_STAY && outcome?.progress === undefined;
    return isBrief ? handBack(claim) : postpone(claim, why, until, now, outcome);
  }
}

export function earliest(times: readonly (number | undefined)[]): number | undefined {
  const known = times.filter((time) => time !== undefined);
  return known.length > 0 ? Math.min(...known) : undefined;
}
