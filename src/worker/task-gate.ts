import type { Claim } from "../model/driver.js";
import { type Postponement, taskKey } from "../model/job.js";
import type { Hold, Outcome, Task } from "../model/task.js";
import { MINUTE } from "../util/duration.js";
import { type AttemptStart, Holds } from "./holds/holds.js";
import { LONGEST_WAIT, refusalBackoff, refusedSince } from "./holds/rules.js";
import { LONGEST_STAY, type StandingHold } from "./holds/standing-hold.js";
import { Concurrency, type Running } from "./limits/concurrency.js";
import { Pacer } from "./limits/pacer.js";
import { RateLimiter } from "./limits/rate-limiter.js";
import { type RunPlan, SERVER_LAG } from "./run.js";
import type { SharedState } from "./shared-state.js";
import { handBack, judge, keepInPlace, postpone, SHORTEST_PUT_BACK, type Verdict } from "./verdict.js";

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
  /** When the jobs that were refused a moment ago are due again. Once no hold stands, the run stays for them. */
  readonly #brieflyPostponed = new Map<string, number>();
  #claimedAt = 0;

  constructor(task: Task, isRoute: boolean, state: SharedState, plan: RunPlan, running: Running) {
    const { rateLimit } = task.policy;
    this.task = task;
    this.key = taskKey(task.name);
    this.isRoute = isRoute;
    this.holds = new Holds(task, state, plan);
    this.concurrency = new Concurrency(task, plan.concurrency, running);
    this.rateLimiter = rateLimit && new RateLimiter(state, plan, this.key, rateLimit);
    this.#plan = plan;
  }

  beforeClaim(now: number): void {
    this.#claimedAt = now;
    if (!this.#isHeld(now)) for (const hold of this.holds.standing) hold.chooseProbeIfDue(now);
  }

  /** Whether none of the task's jobs in this queue can start now. */
  isClosed(queue: string, now: number): boolean {
    if (this.#plan.isBusyElsewhere?.(this.key)) return true;
    if (this.concurrency.freeSlots(queue, now) === 0 || this.#pacer.nextStartAt > now) return true;
    return this.#isHeld(now) || (this.rateLimiter?.blockedUntil(queue, now) ?? 0) > now;
  }

  /** The verdict for a claimed job that cannot start now. */
  turnAway(claim: Claim, now: number): Verdict | undefined {
    const { job } = claim;
    if (this.#isHeld(now)) return this.#putBackHeld(claim, this.holds.onWholeTask, now);
    if ((this.rateLimiter?.blockedUntil(job.queue, now) ?? 0) > now) return this.putBackForSlot(claim, now);
    if (this.isClosed(job.queue, now)) return handBack(claim);
    // Where the driver cannot pick out the chosen probe, any job will do.
    const blocks = (hold: StandingHold): boolean =>
      this.#plan.capabilities.honoursSkip ? !hold.isChosenProbe(job) : !hold.mayProbeWith(job, now) && hold.skips(job);
    const hold = this.holds.isEmpty ? undefined : this.holds.holding(job, now).find(blocks);
    return hold && this.#putBackHeld(claim, hold, now);
  }

  putBackForSlot(claim: Claim, now: number): Verdict {
    const turnAt = this.rateLimiter?.turnAway(claim.job, now) ?? now;
    return this.#putBack(claim, { cause: "rateLimit", since: now }, turnAt, now);
  }

  start(claim: Claim, now: number): Ticket {
    this.concurrency.started(claim.job.queue, now);
    this.#pacer.started(now);
    this.#brieflyPostponed.delete(claim.job.id);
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
    const wasAccepted = given.kind === "done" || given.partlyDone === true;
    const wasRefused = given.kind === "hold" || (given.kind !== "done" && given.ifRepeated !== undefined);
    this.concurrency.release(job.queue);
    if (wasAccepted || wasRefused) this.concurrency.learn(wasAccepted);
    if (slot !== undefined) this.rateLimiter?.ended(slot, wasAccepted || outcome.kind !== "hold");
    if (wasAccepted) this.#pacer.accepted(job, start.probed, now);
    if (outcome.kind !== "hold") return judge(claim, outcome, this.task.policy, now);
    return outcome.refusal
      ? this.#postponeRefused(claim, outcome, hold, now)
      : this.#putBackHeld(claim, hold, now, outcome);
  }

  /** The next time at which a waiting job can start, if that is so soon that the run should stay for it. */
  awaitedTime(now: number): number | undefined {
    const times = this.#isHeld(now) ? [] : [this.rateLimiter?.awaitedTime(now)];
    // The pace may have allowed a start only since the last claim, which therefore found nothing.
    if (this.#pacer.nextStartAt > this.#claimedAt) times.push(this.#pacer.nextStartAt);
    for (const hold of this.holds.standing) times.push(this.#awaitedProbe(hold, now));
    for (const [id, dueAt] of this.#brieflyPostponed) {
      if (now > dueAt + SERVER_LAG) this.#brieflyPostponed.delete(id);
      else if (this.holds.isEmpty) times.push(dueAt);
    }
    return earliest(times);
  }

  /** Whether a hold keeps every job waiting. */
  #isHeld(now: number): boolean {
    const { restUntil, onWholeTask: hold } = this.holds;
    // A rest that ends more than a minute from now began before the clock was set back.
    if (restUntil > now && restUntil <= now + MINUTE) return true;
    return hold !== undefined && (hold.isBeingProbed || (hold.nextProbeAt(now) ?? 0) > now);
  }

  #awaitedProbe(hold: StandingHold, now: number): number | undefined {
    const probeAt = hold.hasBlocked ? hold.nextProbeAt(now) : undefined;
    if (probeAt === undefined) return undefined;
    const at = Math.max(probeAt, this.holds.restUntil);
    // If a claim has been made since the probe was due, there was no job to probe with.
    const isAhead = at > this.#claimedAt || hold.hasCandidate;
    return isAhead && at - now <= this.#stayFor(hold, now) ? at : undefined;
  }

  #stayFor({ note, stay }: StandingHold, now: number): number {
    if (this.#plan.watch) return LONGEST_STAY;
    // A refusal that has lasted while other jobs got through is no passing throttle, and must not slow every run.
    const isLasting = note.refusal && now - note.since >= MINUTE && this.holds.blame.hasAcceptedSince(note.since);
    return isLasting ? 0 : stay;
  }

  #postponeRefused(claim: Claim, outcome: Hold, hold: StandingHold | undefined, now: number): Verdict {
    const wait = refusalBackoff(claim.job, now);
    if (wait <= LONGEST_STAY) this.#brieflyPostponed.set(claim.job.id, now + wait);
    const since = Math.min(now, refusedSince(claim.job, hold?.note));
    return postpone(claim, { cause: "refusal", since }, now + wait, now, outcome);
  }

  /** Where a held job has to be put back, it stays away for half as long as the hold has lasted, so an outage is cheap. */
  #putBackHeld(claim: Claim, hold: StandingHold | undefined, now: number, outcome?: Hold): Verdict {
    hold?.markBlocking();
    const since = hold?.note.since ?? now;
    const wait = Math.min(Math.max((now - since) / 2, SHORTEST_PUT_BACK), LONGEST_WAIT);
    const probeAt = hold && (hold.isBeingProbed ? now : this.#awaitedProbe(hold, now));
    return this.#putBack(claim, { cause: "hold", since }, probeAt ?? now + wait, now, outcome);
  }

  /** A job keeps its place if the driver can skip it, or if its wait is short. */
  #putBack(claim: Claim, why: Postponement, until: number, now: number, outcome?: Hold): Verdict {
    if (this.#plan.capabilities.honoursSkip) return outcome ? keepInPlace(claim, outcome) : handBack(claim);
    const isBrief = until - now <= LONGEST_STAY && outcome?.progress === undefined;
    return isBrief ? handBack(claim) : postpone(claim, why, until, now, outcome);
  }
}

export function earliest(times: readonly (number | undefined)[]): number | undefined {
  const known = times.filter((time) => time !== undefined);
  return known.length > 0 ? Math.min(...known) : undefined;
}
