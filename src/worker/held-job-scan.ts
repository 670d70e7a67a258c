import type { Claim } from "../model/driver.js";
import type { Verdict } from "./verdict.js";

const LARGEST_BATCH = 256;

/**
 * A server cannot skip held jobs, so a run has to claim them and put them back to reach the jobs behind.
 * This makes that quick, and notices when the same jobs only come round again.
 */
export class HeldJobScan {
  readonly #putBack = new Set<string>();
  #repeats = 0;
  #batch = 0;

  /** Whether a whole round has brought nothing but jobs that were put back before. */
  get hasComeRound(): boolean {
    return this.#repeats > this.#putBack.size;
  }

  /** How many jobs to claim next, if that is more than can run. It doubles while every one is put back. */
  takeBatch(): number {
    const batch = this.#batch;
    this.#batch = 0;
    return batch;
  }

  claimed(claims: readonly Claim[]): void {
    for (const { job } of claims) this.#repeats = this.#putBack.has(job.id) ? this.#repeats + 1 : 0;
  }

  /** `verdicts` are those of the claims that were not run. */
  admitted(claims: readonly Claim[], verdicts: readonly Verdict[]): void {
    if (verdicts.length === claims.length && verdicts.every(({ action }) => action === "hold")) {
      this.#batch = Math.min(claims.length * 2, LARGEST_BATCH);
    }
  }

  settled({ action, job }: Verdict): void {
    if (action === "hold") {
      this.#putBack.add(job.id);
    } else if (action !== "return") {
      this.#putBack.delete(job.id);
      this.#repeats = 0;
    }
  }
}
