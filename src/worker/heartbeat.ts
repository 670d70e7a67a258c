import type { Claim, Settlement } from "../model/driver.js";
import { LONGEST_TIMER, MINUTE } from "../util/duration.js";
import type { RunPlan } from "./run.js";
import type { RunningJob } from "./running-job.js";
import { queueSubjects, type SharedState } from "./shared-state.js";

/** A lease outlives two renewals that fail. */
const BEATS_PER_LEASE = 3;

/** Shows that the run is alive: renews the leases of its jobs, and keeps its "last run" note fresh. */
export class Heartbeat {
  readonly #plan: RunPlan;
  readonly #notes: SharedState;
  readonly #running: ReadonlyMap<Claim, RunningJob>;
  readonly #stranded: () => Settlement[];
  readonly #timers: NodeJS.Timeout[] = [];
  readonly #underWay = new Map<() => Promise<void>, Promise<unknown>>();

  /** `stranded` gives the jobs that have ended, but that an outage keeps from being settled. */
  constructor(
    plan: RunPlan,
    notes: SharedState,
    running: ReadonlyMap<Claim, RunningJob>,
    stranded: () => Settlement[],
  ) {
    this.#stranded = stranded;
    this.#plan = plan;
    this.#notes = notes;
    this.#running = running;
  }

  async start(): Promise<void> {
    await this.#recordRun();
    this.#every(Math.min(this.#plan.leaseLength / BEATS_PER_LEASE, LONGEST_TIMER), () => this.#renew());
    this.#every(MINUTE, () => this.#recordRun());
  }

  async stop(): Promise<void> {
    for (const timer of this.#timers) clearInterval(timer);
    await Promise.all(this.#underWay.values());
  }

  /** A beat that fails is just missed: the run's own next call meets the same fault, and reports it. */
  #every(interval: number, beat: () => Promise<void>): void {
    const done = (): boolean => this.#underWay.delete(beat);
    const tick = (): void => {
      if (!this.#underWay.has(beat)) this.#underWay.set(beat, beat().then(done, done));
    };
    this.#timers.push(setInterval(tick, interval));
  }

  async #renew(): Promise<void> {
    const claims = [...this.#running.keys(), ...this.#stranded().map(({ claim }) => claim)];
    if (claims.length === 0) return;
    const stillHeld = await this.#plan.driver.extend(claims);
    for (const [index, claim] of claims.entries()) {
      if (!stillHeld[index]) this.#running.get(claim)?.abort("the job's lease was lost");
    }
  }

  async #recordRun(): Promise<void> {
    for (const queue of queueSubjects(this.#plan.queues))
      await this.#notes.update("lastRun", queue, () => ({ at: Date.now() }));
  }
}
