// Other programs rewrite jobs.json in place, so what looks like damage may be a write that is still under way.
import { DamagedQueueError } from "../../../model/errors.js";
import { SECOND } from "../../../util/duration.js";
import { plural, shellWord } from "../../../util/text.js";
import type { QueueState } from "../state.js";

/** How long a command waits for another program to finish writing. */
const LONGEST_WAIT = 2 * SECOND;
/** Even a file that looks untouched is read again, since a truncation shows in its size before its time. */
const SHORTEST_WAIT = SECOND / 10;
/** A write under way can pass through valid JSON, so an edit that removes jobs is believed only at this age. */
const QUIET_TIME = SECOND / 2;
const RETRY_DELAY = 20;

export class UnreadableSnapshot extends DamagedQueueError {
  readonly #modifiedAt: number | undefined;

  constructor(path: string, problem: string, advice: string, modifiedAt?: number) {
    super(`cannot read ${path}: ${problem}`, advice, { transient: true });
    this.#modifiedAt = modifiedAt;
  }

  /** Whether the file has been left as it is for so long that nobody is still writing it. */
  get isSettled(): boolean {
    return this.#modifiedAt !== undefined && Date.now() - this.#modifiedAt > LONGEST_WAIT;
  }
}

export function beingRewritten(path: string): UnreadableSnapshot {
  const advice = "Try again once it has finished. Programs should add with jobq add, which takes the lock.";
  return new UnreadableSnapshot(path, "another program is rewriting it", advice);
}

/** Throws if jobs.json, though it parses, has lost jobs in a way that no edit explains. */
export function checkForLoss(path: string, { snapshot, recordedJobs, missesJobs }: QueueState): void {
  const modifiedAt = snapshot.stats?.mtimeMs;
  // A journal from before the count was recorded may still name jobs that only jobs.json held.
  const heldJobs = recordedJobs === undefined ? missesJobs : recordedJobs > 0;
  if (heldJobs && snapshot.isBlank) {
    throw new UnreadableSnapshot(
      path,
      `it held ${recordedJobs ? plural(recordedJobs, "job") : "jobs"}, and is now ${snapshot.stats ? "blank" : "missing"}`,
      `Nothing was changed. Restore it from a backup or, to go on without those jobs, confirm with: echo '[]' > ${shellWord(path)}`,
      modifiedAt,
    );
  }
  const isFresh = Math.abs(Date.now() - (modifiedAt ?? 0)) < QUIET_TIME;
  if (isFresh && snapshot.jobs < (recordedJobs ?? 0)) throw beingRewritten(path);
}

/** Repeats `attempt` for a short while, if it fails in a way that a write under way would explain. */
export async function retryWhileUnreadable<T>(attempt: () => T | Promise<T>): Promise<T> {
  for (let since: number | undefined; ; ) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof UnreadableSnapshot)) throw error;
      since ??= process.uptime();
      if ((process.uptime() - since) * SECOND > (error.isSettled ? SHORTEST_WAIT : LONGEST_WAIT)) throw error;
      await new Promise((resume) => setTimeout(resume, RETRY_DELAY));
    }
  }
}
