import type { Claim } from "../model/driver.js";
import { queueKeys } from "../state/keys.js";
import { LastRuns } from "../state/last-runs.js";
import type { Notes } from "../state/notes.js";
import { MINUTE } from "../util/duration.js";
import type { RunPlan } from "./run.js";
import { Repeater, type Service } from "./service.js";

/** A lease outlives two renewals that fail. */
export const RENEWALS_PER_LEASE = 3;

export interface Leases {
  /** The claims whose leases must not run out. */
  claims(): Claim[];
  lost(claim: Claim): void;
}

/** Shows that the run is alive: renews the leases of its jobs, and keeps its "last run" note fresh. */
export class Heartbeat implements Service {
  readonly #plan: RunPlan;
  readonly #lastRuns: LastRuns;
  readonly #leases: Leases;
  #repeaters: Repeater[] = [];

  constructor(plan: RunPlan, notes: Notes, leases: Leases) {
    this.#plan = plan;
    this.#lastRuns = new LastRuns(notes);
    this.#leases = leases;
  }

  get hasStarted(): boolean {
    return this.#repeaters.length > 0;
  }

  async start(): Promise<void> {
    await this.#recordRun();
    const { clock, leaseLength } = this.#plan;
    this.#repeaters = [
      new Repeater(clock, leaseLength / RENEWALS_PER_LEASE, () => this.#renew()),
      new Repeater(clock, MINUTE, () => this.#recordRun()),
    ];
    for (const repeater of this.#repeaters) repeater.start();
  }

  async stop(): Promise<void> {
    await Promise.all(this.#repeaters.map((repeater) => repeater.stop()));
  }

  async #renew(): Promise<void> {
    const claims = this.#leases.claims();
    if (claims.length === 0) return;
    const stillLeased = await this.#plan.driver.extend(claims);
    for (const [index, claim] of claims.entries()) if (!stillLeased[index]) this.#leases.lost(claim);
  }

  async #recordRun(): Promise<void> {
    const { queues, clock } = this.#plan;
    for (const queue of queueKeys(queues)) await this.#lastRuns.record(queue, clock.now());
  }
}
