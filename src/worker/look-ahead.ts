import type { Claim } from "../model/driver.js";
import type { Verdict } from "./verdict.js";

const LARGEST_CLAIM = 256;
/** Jobs that are handed back stay in front, so only a larger claim reaches past them. Such claims are made less often. */
const DEEPEST_CLAIM = 4096;

/**
 * A broker cannot skip jobs, so a run has to claim those that must wait, and put them back, to reach the jobs behind.
 * This makes that quick, and notices when the same jobs only come round again.
 */
export class LookAhead {
  /** How many jobs to claim next. It doubles for as long as no claimed job can start. */
  size = 1;
  /** How many jobs were handed back in front of the last one that started. Its successor lies behind them too. */
  inFront = 0;
  readonly #putBack = new Set<string>();
  #repeats = 0;
  #deepClaim: { size: number; looksToWait: number } | undefined;

  /** Whether a whole round has brought nothing but jobs that were put back before. */
  get hasComeRound(): boolean {
    return this.#repeats > this.#putBack.size;
  }

  /**
   * `verdicts` are those of the claimed jobs that did not start. Where their task `hasRoutes`, the next claim is large
   * at once, since no other run would serve the routes behind them.
   */
  record(claims: readonly Claim[], verdicts: readonly Verdict[], hasRoutes: boolean): void {
    const hasStarted = verdicts.length < claims.length;
    if (hasStarted) this.inFront = handedBackInFront(claims, verdicts);
    if (hasStarted || verdicts.some(({ result }) => result !== undefined)) {
      this.size = 1;
      this.#repeats = 0;
      this.#deepClaim = undefined;
    } else if (verdicts.length > 0) {
      this.size = this.#nextSize(verdicts, hasRoutes ? LARGEST_CLAIM : 0);
    }
    for (const { action, job } of verdicts) {
      if (action !== "retry") continue;
      this.#repeats = this.#putBack.has(job.id) ? this.#repeats + 1 : 0;
      this.#putBack.add(job.id);
    }
  }

  #nextSize(verdicts: readonly Verdict[], least: number): number {
    const doubled = Math.min(Math.max(verdicts.length * 2, least), DEEPEST_CLAIM);
    if (verdicts.some(({ action }) => action !== "return")) this.#deepClaim = undefined;
    else if (doubled > LARGEST_CLAIM) this.#deepClaim = { size: doubled, looksToWait: verdicts.length / LARGEST_CLAIM };
    const deep = this.#deepClaim;
    if (!deep) return Math.min(doubled, LARGEST_CLAIM);
    if (--deep.looksToWait > 0) return 1;
    this.#deepClaim = undefined;
    return deep.size;
  }
}

/** Zero if there are more than it is worth claiming again for each job that starts. */
function handedBackInFront(claims: readonly Claim[], verdicts: readonly Verdict[]): number {
  const actions = new Map(verdicts.map(({ claim, action }) => [claim, action]));
  const lastStarted = claims.findLastIndex((claim) => !actions.has(claim));
  const count = claims.slice(0, lastStarted).filter((claim) => actions.get(claim) === "return").length;
  return count < LARGEST_CLAIM ? count : 0;
}
