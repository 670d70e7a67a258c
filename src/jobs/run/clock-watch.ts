// Waits are stored as times, so those that jobq set while the clock was fast would outlast the correction by the whole
// error. A last run that is dated in the future shows the correction, and the next run ends those waits.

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

  /** Ends backoffs that began in the future, and waits for a hold or a rate limit. A job's own time stands. */
  async #endWaits(now: number): Promise<void> {
    const { driver, queues } = this.#run;
    const due: string[] = [];
    const notYetDue: string[] = [];
    for await (const { job } of driver.list({ queues, states: ["delayed"], skipAttachments: true })) {
      const { availableAt = 0, retryAt = 0 } = job;
      // A put-back does not record when it was set. If it ends too soon, the job is only put back again.
      const wasPutBack = job.postponed !== undefined || job.attempts === 0;
      if (retryAt > Math.max(availableAt, now) && (wasPutBack || hasMisdatedBackoff(job, now)))
        (availableAt > now ? notYetDue : due).push(job.id);
    }
    if (due.length > 0) await driver.requeue(due, queues);
    for (const id of notYetDue)
      await unlessUnsupported(driver.replaceJob(id, queues, (job) => ({ ...job, retryAt: undefined })));
  }
}
