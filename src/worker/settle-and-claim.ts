import { hasNextStep } from "../model/chain.js";
import type { Claim, ClaimRequest } from "../model/driver.js";
import type { Notes } from "../state/notes.js";
import { Stops } from "../state/stops.js";
import { Chains, leadsToNextStep } from "./chains.js";
import { RENEWALS_PER_LEASE } from "./heartbeat.js";
import type { RunCounts, RunPlan } from "./run.js";
import { putBack, stopped, type Verdict } from "./verdict.js";

/**
 * Settles the jobs that ended and claims their successors at the same time, which lets the two share a sync or a
 * round trip. No new job starts until both are stored.
 */
export class SettleAndClaim {
  /** A verdict stays here until the driver has stored it. */
  readonly #unsettled: Verdict[] = [];
  readonly counts: RunCounts = { done: 0, retried: 0, failed: 0 };
  readonly #plan: RunPlan;
  readonly #chains: Chains;
  readonly #notes: Notes;
  readonly #stops: Stops;
  #settledAt = 0;

  constructor(plan: RunPlan, notes: Notes) {
    this.#plan = plan;
    this.#chains = new Chains(plan, notes);
    this.#notes = notes;
    this.#stops = new Stops(notes);
  }

  get unsettled(): readonly Verdict[] {
    return this.#unsettled;
  }

  add(verdict: Verdict): void {
    this.#unsettled.push(verdict);
  }

  /** Stores the verdicts that have been added, and makes the claim, if there is one. */
  async send(request: ClaimRequest | undefined): Promise<Claim[]> {
    const { driver, clock, beforeSettling } = this.#plan;
    const verdicts = this.#unsettled.slice();
    if (verdicts.some(leadsToNextStep)) await this.#addNextSteps(verdicts);
    if (verdicts.some(keepsMailingJob)) await this.#dropStopped(verdicts);
    const preparing = beforeSettling?.(verdicts);
    if (preparing) await preparing;
    const earlyClaim = this.#mayClaimFirst(verdicts) ? this.#claim(request) : undefined;
    const settling = verdicts.length > 0 ? driver.settle(verdicts) : [];
    // A database serves the two on different connections, where the claim could pass a job that is returning to its place.
    if (verdicts.some(({ action }) => action === "return" || action === "hold")) await settling;
    const claiming = earlyClaim ?? this.#claim(request);
    let wasLeased: boolean[];
    try {
      wasLeased = await settling;
    } catch (error) {
      this.putBack((await claiming).claims);
      throw error;
    }
    const { claims, failure } = await claiming;
    this.#unsettled.splice(0, verdicts.length);
    this.#settledAt = clock.now();
    verdicts.forEach((verdict, index) => {
      this.#report(verdict, wasLeased[index] === true);
    });
    const finishedSteps = verdicts.filter((verdict, index) => leadsToNextStep(verdict) && wasLeased[index]);
    if (finishedSteps.length > 0) await this.#chains.forget(finishedSteps);
    if (failure) throw failure.error;
    return claims.some(({ job }) => hasNextStep(job)) ? this.#withoutDoneSteps(claims) : claims;
  }

  putBack(claims: readonly Claim[]): void {
    for (const claim of claims) this.#unsettled.push(putBack(claim));
  }

  /** Never rejects, since a failed claim must not keep the settlements beside it from being counted. */
  async #claim(request: ClaimRequest | undefined): Promise<{ claims: Claim[]; failure?: { error: unknown } }> {
    try {
      return { claims: request ? await this.#plan.driver.claim(request) : [] };
    } catch (error) {
      return { claims: [], failure: { error } };
    }
  }

  async #addNextSteps(verdicts: Verdict[]): Promise<void> {
    for (const [index, verdict] of verdicts.entries())
      if (leadsToNextStep(verdict)) verdicts[index] = await this.#chains.addNextStep(verdict);
  }

  /** A mailing may have been stopped while its jobs were claimed, and then none of them goes back into the queue. */
  async #dropStopped(verdicts: Verdict[]): Promise<void> {
    const { tasks, clock } = this.#plan;
    await this.#notes.refresh();
    for (const [index, verdict] of verdicts.entries())
      if (keepsMailingJob(verdict) && this.#stops.covers(verdict.job))
        verdicts[index] = stopped(verdict, tasks.find(verdict.job.taskName), clock.now());
  }

  /** A step that was done before its worker stopped is only finished, since the next step may be under way. */
  async #withoutDoneSteps(claims: Claim[]): Promise<Claim[]> {
    const done = await this.#chains.findDone(claims).catch((error: unknown) => {
      this.putBack(claims);
      throw error;
    });
    this.#unsettled.push(...done);
    return claims.filter((claim) => !done.some((verdict) => verdict.claim === claim));
  }

  /**
   * Sent first, a claim is served while the settlements are encoded. But it must not overtake a job that is being
   * put back, nor take a job whose lease may have lapsed just as that job is about to be finished.
   */
  #mayClaimFirst(verdicts: readonly Verdict[]): boolean {
    const { clock, leaseLength } = this.#plan;
    const leasesAreFresh = clock.now() - this.#settledAt < leaseLength / RENEWALS_PER_LEASE;
    return leasesAreFresh && verdicts.every(({ action }) => action === "finish");
  }

  #report(verdict: Verdict, wasStillLeased: boolean): void {
    if (verdict.result === undefined) return;
    if (wasStillLeased) {
      this.counts[verdict.result]++;
      this.#plan.observer.settled(verdict);
    } else {
      this.#plan.observer.lost(verdict.job);
    }
  }
}

function keepsMailingJob({ action, job }: Verdict): boolean {
  return action !== "finish" && job.mailing !== undefined;
}
