// A held job is tried by every run, and keeps its place at the head of the queue. So a mail that provokes its own hold
// would block the others for ever, and a long queue of them would flood the relay with refusals.

import { type JobRecord, lastError } from "../../model/job.js";
import type { Hold, Outcome } from "../../model/task.js";
import { MINUTE } from "../../util/duration.js";
import { END_OF_PASS } from "./recent-holds.js";
import type { RecipientResults } from "./recipient-results.js";

/** A run asks about this many suspects in a row before it leaves any out. */
const ALWAYS_ASKED = 20;
/** No suspect is left out for longer, so one that the relay has come to accept is never starved. */
const ASK_AGAIN = 15 * MINUTE;

/** Deals with the jobs that were held by a reply which they may have caused. */
export class Suspects {
  /** The suspects that were held since a mail last went out. */
  #streak: { hold: Hold; length: number; until: number } | undefined;

  /** The hold for a suspect that the relay is not to be asked about this time. */
  passOver(job: JobRecord, { suspectedAt }: RecipientResults): Hold | undefined {
    if (this.#streak && performance.now() > this.#streak.until) this.#streak = undefined;
    const streak = this.#streak;
    if (suspectedAt === undefined || !streak || streak.length < ALWAYS_ASKED) return undefined;
    if (Math.abs(Date.now() - suspectedAt) > ASK_AGAIN) return undefined;
    streak.until = performance.now() + END_OF_PASS;
    return { ...streak.hold, reason: lastError(job) ?? streak.hold.reason };
  }

  /** The attempt's outcome. A suspect is held alone: it takes a mail with a clean record to show the relay at fault. */
  conclude(tally: RecipientResults): Outcome {
    const outcome = tally.outcome();
    if (tally.wentOut) this.#streak = undefined;
    if (outcome.kind !== "hold" || !tally.isSuspect) return outcome;
    const { reason, advice, cause } = outcome;
    const hold: Hold = { kind: "hold", scope: "job", reason, advice, cause };
    this.#streak = { hold, length: (this.#streak?.length ?? 0) + 1, until: performance.now() + END_OF_PASS };
    return tally.wasSuspect ? { ...outcome, scope: "job", coolOff: undefined } : outcome;
  }
}
