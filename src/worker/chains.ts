// A chain is carried by its stored step, so it needs no blocked state, and nothing of a driver but keys and notes.
//
// This file takes a chain from one step to the next. No driver can finish one job and add another at once, so
// that takes four writes, and a crash between any two of them is safe:
//
// 1. A note says that the step is done. Whoever claims the step again goes on from here, and does not run it.
// 2. The next step is added under a key that is derived from this one. A key outlives its job, so a second try adds
//    nothing even if the next step has run by then. The id is new each time, as a key only turns away other ids.
// 3. The step is finished, and its history names the next.
// 4. The note is deleted.
import { hasNextStep, nextStepOf } from "../model/chain.js";
import type { Claim } from "../model/driver.js";
import { DONE_KEY_TTL_MS } from "../model/history.js";
import { failedByKill } from "../model/job.js";
import { DoneSteps, stepKey } from "../state/done-steps.js";
import { Kills } from "../state/kills.js";
import type { Notes } from "../state/notes.js";
import { isJobqError } from "../util/errors.js";
import type { RunPlan } from "./run.js";
import { judge, type Verdict } from "./verdict.js";

export class Chains {
  readonly #plan: RunPlan;
  readonly #notes: Notes;
  readonly #kills: Kills;
  readonly #doneSteps: DoneSteps;

  constructor(plan: RunPlan, notes: Notes) {
    this.#plan = plan;
    this.#notes = notes;
    this.#kills = new Kills(notes);
    this.#doneSteps = new DoneSteps(notes);
  }

  /** The verdicts for those of the claimed steps that were done when their worker stopped. */
  async findDone(claims: readonly Claim[]): Promise<Verdict[]> {
    const now = this.#plan.clock.now();
    await this.#notes.refresh();
    const done = claims.filter(({ job }) => hasNextStep(job) && this.#doneSteps.has(job));
    return done.map((claim) => judge(claim, { kind: "done" }, this.#plan.tasks.find(claim.job.taskName), now));
  }

  /** Adds the step after a done one, and returns the verdict to store in place of the given one. */
  async addNextStep(verdict: Verdict): Promise<Verdict> {
    const { driver, clock } = this.#plan;
    const { claim, job, receipt } = verdict;
    const next = nextStepOf(job, clock.now());
    // If the lease was lost, another worker may be running the step, and the chain is that worker's to take on.
    if (!next || !receipt?.history || !(await driver.extend([claim]))[0]) return verdict;
    await this.#doneSteps.add(job, clock.now());
    // A kill that came too late for this step stops the chain at the next, from where a retry can take it up.
    await this.#notes.refresh();
    const killed = this.#kills.reasonFor(job);
    const step = killed === undefined ? next : failedByKill(next, killed, clock.now());
    try {
      const [added] = await driver.push([{ ...step, key: `jobq:after:${stepKey(job)}` }]);
      return { ...verdict, receipt: { ...receipt, history: { ...receipt.history, nextId: added?.id } } };
    } catch (error) {
      if (!isJobqError(error, "BAD_INPUT")) throw error;
      const reason = `this step is done, but the next, ${next.taskName}, could not be added: ${error.message}`;
      return judge(claim, { kind: "failed", reason }, this.#plan.tasks.find(job.taskName), clock.now());
    }
  }

  /** Deletes the notes of steps that are now finished, and any that a crash left behind long ago. */
  async forget(finished: readonly Verdict[]): Promise<void> {
    const steps = finished.map(({ job }) => job);
    try {
      await this.#doneSteps.forget(steps, this.#plan.clock.now() - DONE_KEY_TTL_MS);
    } catch {
      // A note that stays does no harm, and the run's next call meets the same fault.
    }
  }
}

export function leadsToNextStep({ result, job }: Verdict): boolean {
  return result === "done" && hasNextStep(job);
}
