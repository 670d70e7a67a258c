import type { Claim, ClaimRequest } from "../model/driver.js";
import { RENEWALS_PER_LEASE } from "./heartbeat.js";
import type { RunCounts, RunPlan } from "./run.js";
import { handBack, type Verdict } from "./verdict.js";

/**
 * Settles the jobs that ended and claims their successors at the same time, which lets the two share a sync or a
 * round trip. No new job starts until both are stored.
 */
export class Exchange {
  /** A verdict stays here until the driver has stored it. */
  readonly unsettled: Verdict[] = [];
  readonly counts: RunCounts = { done: 0, retried: 0, failed: 0 };
  readonly #plan: RunPlan;
  readonly #failed = new Set<string>();
  #settledAt = 0;

  constructor(plan: RunPlan) {
    this.#plan = plan;
  }

  async settleAndClaim(request: ClaimRequest | undefined): Promise<Claim[]> {
    const { driver, clock } = this.#plan;
    const verdicts = this.unsettled.slice();
    const claim = async (): Promise<Claim[]> => (request ? driver.claim(request) : []);
    const earlyClaim = this.#mayClaimFirst(verdicts) ? claim() : undefined;
    const settling = verdicts.length > 0 ? driver.settle(verdicts) : [];
    const [settled, claimed] = await Promise.allSettled([settling, earlyClaim ?? claim()]);
    if (settled.status === "rejected") {
      if (claimed.status === "fulfilled") this.handBack(claimed.value);
      throw settled.reason;
    }
    this.unsettled.splice(0, verdicts.length);
    this.#settledAt = clock.now();
    for (const [index, verdict] of verdicts.entries()) this.#report(verdict, settled.value[index] === true);
    if (claimed.status === "rejected") throw claimed.reason;
    return claimed.value;
  }

  /** These jobs were wrongly blamed for a refusal, so a failure of theirs no longer counts. */
  requeued(ids: readonly string[]): void {
    for (const id of ids) if (this.#failed.delete(id)) this.counts.failed--;
    if (ids.length > 0) this.#plan.observer.requeued(ids);
  }

  handBack(claims: readonly Claim[]): void {
    for (const claim of claims) this.unsettled.push(handBack(claim));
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
      if (verdict.result === "failed") this.#failed.add(verdict.job.id);
      this.#plan.observer.settled(verdict);
    } else {
      this.#plan.observer.lost(verdict.job);
    }
  }
}
