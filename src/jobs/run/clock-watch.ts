// Repairs waits after the clock was set back. Waits are stored as times, so a wait that began while the clock was fast
// would last too long. A last run that is dated in the future shows that the clock was corrected.

import { CLOCK_TOLERANCE, hasMisdatedBackoff } from "../../model/clock.js";
import { LastRuns } from "../../state/last-runs.js";
import { SECOND } from "../../util/duration.js";
import { unlessUnsupported } from "../../util/errors.js";
import { Repeater, type Service } from "../../worker/service.js";
import type { RunContext } from "./context.js";

const CHECK_INTERVAL_MS = 10 * SECOND;

/** Start this before the worker records its run. */
export class ClockWatch implements Service {
  readonly #run: RunContext;
  readonly #repeater: Repeater;
  /** The clock at the last check. A run's own heartbeat overwrites the last run, so a long run relies on this. */
  #checkedAt: number;

  constructor(run: RunContext) {
    this.#run = run;
    this.#repeater = new Repeater(run.clock, CHECK_INTERVAL_MS, () => this.#check());
    this.#checkedAt = run.clock.now();
  }

  /** A first check that fails ends a plain run. A watching run tries again. */
  async start(): Promise<void> {
    await (this.#run.isWatching ? this.#repeater.runNow() : this.#check());
    this.#repeater.start();
  }

  stop(): Promise<void> {
    return this.#repeater.stop();
  }

  async #check(): Promise<void> {
    const { driver, queues, clock } = this.#run;
    const lastRuns = await LastRuns.read(driver);
    const now = clock.now();
    const isAhead = (time: number): boolean => time > now + CLOCK_TOLERANCE;
    const runsAhead = lastRuns.all.filter(({ queue, at }) => (queues?.includes(queue) ?? true) && isAhead(at));
    if (runsAhead.length > 0 || isAhead(this.#checkedAt)) {
      await driver.clockWasSetBack(queues);
      await this.#endWaits(now);
    }
    // Reset the last run last, so that a crash repeats the repair.
    for (const { queue } of runsAhead) await lastRuns.record(queue, now);
    this.#checkedAt = now;
  }

  /**
   * Ends the backoffs that began in the future, and the waits for a hold or a rate limit. A job's own delay is kept.
   */
  async #endWaits(now: number): Promise<void> {
    const { driver, queues } = this.#run;
    const due: string[] = [];
    const notYetDue: string[] = [];
    for await (const { job } of driver.list({ queues, states: ["delayed"], skipAttachments: true })) {
      const { availableAt = 0, retryAt = 0 } = job;
      // A job that was put back does not record when. If its wait ends too soon, the job is simply put back again.
      const wasPutBack = job.postponed !== undefined || job.attempts === 0;
      if (retryAt > Math.max(availableAt, now) && (wasPutBack || hasMisdatedBackoff(job, now)))
        (availableAt > now ? notYetDue : due).push(job.id);
    }
    if (due.length > 0) await driver.requeue(due, queues);
    for (const id of notYetDue)
      await unlessUnsupported(driver.replaceJob(id, queues, (job) => ({ ...job, retryAt: undefined })));
  }
}
