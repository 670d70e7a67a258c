import type { JobRecord } from "../../model/job.js";
import { SECOND } from "../../util/duration.js";
import type { StoredHold } from "../notes.js";
import { isUntried, probeTime } from "./rules.js";

/** A run that has not yet probed a hold stays this long for the chance to. */
export const LONGEST_STAY = 8 * SECOND;

let skipReasons = 0;

/** Runs in one process share their driver, which remembers the jobs that it skipped for each reason. */
const newSkipReason = (): string => `hold ${++skipReasons}`;

/** One hold, as one run sees it: the shared note, and how this run is going to probe it. */
export class StandingHold {
  readonly subject: string;
  note: StoredHold;
  /** The longest wait for a probe that this run stays for. */
  stay = LONGEST_STAY;
  isBeingProbed = false;
  readonly #onFirstBlock: (note: StoredHold) => void;
  #hasBlocked = false;
  #candidate: JobRecord | undefined;
  #probeId: string | undefined;
  #skipReason = newSkipReason();

  constructor(subject: string, note: StoredHold, onFirstBlock: (note: StoredHold) => void) {
    this.subject = subject;
    this.note = note;
    this.#onFirstBlock = onFirstBlock;
  }

  /** Whether the hold has kept a job of this run waiting. */
  get hasBlocked(): boolean {
    return this.#hasBlocked;
  }

  markBlocking(): void {
    if (!this.#hasBlocked) this.#onFirstBlock(this.note);
    this.#hasBlocked = true;
  }

  /** The reason for which drivers skip the held jobs. It changes when a probe is chosen, so that they look again. */
  get skipReason(): string {
    return this.#skipReason;
  }

  /** When this run can next probe the hold. Undefined while it has no job to probe with. */
  nextProbeAt(now: number): number | undefined {
    if (!this.note.refusal) return probeTime(this.note, false, now);
    return this.#candidate && probeTime(this.note, isUntried(this.#candidate), now);
  }

  mayProbeWith(job: JobRecord, now: number): boolean {
    return !this.isBeingProbed && probeTime(this.note, isUntried(job), now) <= now;
  }

  /**
   * Whether a job to which the hold applies has to wait. Drivers ask in the order in which jobs would run, and the
   * probe is the last untried job of the first queue: the jobs next in line are the likeliest to be refused too.
   */
  skips(job: JobRecord): boolean {
    if (this.isChosenProbe(job)) return false;
    this.markBlocking();
    const best = this.#candidate;
    if (!best || (isUntried(job) && (!isUntried(best) || job.queue === best.queue))) this.#candidate = job;
    return true;
  }

  isChosenProbe(job: JobRecord): boolean {
    return job.id === this.#probeId;
  }

  chooseProbeIfDue(now: number): void {
    if (!this.#candidate || !this.mayProbeWith(this.#candidate, now)) return;
    this.#probeId = this.#candidate.id;
    this.#candidate = undefined;
    this.#skipReason = newSkipReason();
  }

  probeStarted(): void {
    this.isBeingProbed = true;
    this.#probeId = undefined;
  }
}
