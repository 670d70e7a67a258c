import type { JobRecord } from "../../model/job.js";
import { MINUTE } from "../../util/duration.js";
import type { StandingHold } from "../holds/standing-hold.js";

/** Each accepted job shortens the interval by this factor, so the pace finds a throttle again after it is eased. */
const SPEED_UP = 0.98;
const SHORTEST_INTERVAL = 5;

/** Spaces out the starts of a task that keeps being throttled, to the rate at which its jobs were getting through. */
export class Pacer {
  nextStartAt = 0;
  #interval = 0;
  #recoveredAt: number | undefined;
  #accepted = 0;
  #isThrottled = false;

  started(now: number): void {
    this.nextStartAt = this.#interval >= SHORTEST_INTERVAL ? now + Math.ceil(this.#interval) : 0;
  }

  /** `endedHolds` are the holds that this job's success has ended. */
  accepted(job: JobRecord, endedHolds: readonly StandingHold[], now: number): void {
    this.#accepted++;
    this.#interval *= SPEED_UP;
    // A hold on some jobs may have been those jobs' own fault. It was a throttle if a refused job is accepted later.
    if (job.postponed?.cause === "refusal") this.#isThrottled = true;
    if (endedHolds.some(({ note }) => note.scope === "task" || this.#isThrottled)) this.#recovered(now);
  }

  /** One hold may be chance. The jobs that were accepted between the ends of two holds give the rate. */
  #recovered(now: number): void {
    const elapsed = now - (this.#recoveredAt ?? Number.NEGATIVE_INFINITY);
    this.#interval = elapsed > 0 && elapsed < MINUTE ? elapsed / this.#accepted : 0;
    this.#recoveredAt = now;
    this.#accepted = 0;
  }
}
