import type { Verdict } from "./verdict.js";

const LARGEST_CLAIM = 256;

/**
 * A broker cannot skip jobs, so a run has to claim those that must wait, and put them back, to reach the jobs behind.
 * This makes that quick, and notices when the same jobs only come round again.
 */
export class LookAhead {
  /** How many jobs to claim next. It doubles for as long as no claimed job can start. */
  size = 1;
  readonly #putBack = new Set<string>();
  #repeats = 0;

  /** Whether a whole round has brought nothing but jobs that were put back before. */
  get hasComeRound(): boolean {
    return this.#repeats > this.#putBack.size;
  }

  /** `verdicts` are those of the claimed jobs that did not start. */
  record(started: number, verdicts: readonly Verdict[]): void {
    if (started > 0 || verdicts.some(({ result }) => result !== undefined)) {
      this.size = 1;
      this.#repeats = 0;
    } else if (verdicts.length > 0) {
      this.size = Math.min(verdicts.length * 2, LARGEST_CLAIM);
    }
    for (const { action, job } of verdicts) {
      if (action !== "retry") continue;
      this.#repeats = this.#putBack.has(job.id) ? this.#repeats + 1 : 0;
      this.#putBack.add(job.id);
    }
  }
}
