import { CLOCK_TOLERANCE, hasMisdatedBackoff } from "../../model/clock.js";
import type { CompleteDriver } from "../../model/complete-driver.js";
import type { Queues } from "../../model/driver.js";
import { LastRuns } from "../../state/last-runs.js";
import { SECOND } from "../../util/duration.js";
import { unlessUnsupported } from "../../util/errors.js";

const CHECK_INTERVAL_MS = 10 * SECOND;

export class ClockWatch {
  readonly #driver: CompleteDriver;
  readonly #queues: Queues;
  /** The clock at the last check. A run's own heartbeat overwrites the last run, so a long run relies on this. */
  #checkedAt = Date.now();
  #timer: NodeJS.Timeout | undefined;
  #checking: Promise<void> | undefined;

  constructor(driver: CompleteDriver, queues: Queues) {
    this.#driver = driver;
    this.#queues = queues;
  }

  /** Call this before the worker records its run. If `outlivesFaults`, a first check that fails is only tried again. */
  async start(outlivesFaults: boolean): Promise<void> {
    await this.#check().catch((error: unknown) => {
      if (!outlivesFaults) throw error;
    });
    // The worker meets the same fault as a later check that fails, and reports it.
    const done = (): void => {
      this.#checking = undefined;
    };
    this.#timer = setInterval(() => {
      this.#checking ??= this.#check().then(done, done);
    }, CHECK_INTERVAL_MS).unref();
  }

  async stop(): Promise<void> {
    clearInterval(this.#timer);
    await this.#checking;
  }

  async #check(): Promise<void> {
    const driver = this.#driver;
    const lastRuns = await LastRuns.read(driver);
    const now = Date.now();
    const isAhead = (time: number): boolean => time > now + CLOCK_TOLERANCE;
    const runsAhead = lastRuns.all.filter(({ queue, at }) => (this.#queues?.includes(queue) ?? true) && isAhead(at));
    if (runsAhead.length > 0 || isAhead(this.#checkedAt)) {
      await driver.clockWasSetBack(this.#queues);
      await this.#endWaits(now);
    }
    // Reset the last run last, so that a crash repeats the repair.
    for (const { queue } of runsAhead) await lastRuns.record(queue, now);
    this.#checkedAt = now;
  }

  /** Ends backoffs that began in the future, and waits for a hold or a rate limit. A job's own time stands. */
  async #endWaits(now: number): Promise<void> {
    const driver = this.#driver;
    const due: string[] = [];
    const notYetDue: string[] = [];
    for await (const { job } of driver.list({ queues: this.#queues, states: ["delayed"], skipAttachments: true })) {
      const { availableAt = 0, retryAt = 0 } = job;
      // A put-back does not record when it was set. If it ends too soon, the job is only put back again.
      const wasPutBack = job.postponed !== undefined || job.attempts === 0;
      if (retryAt > Math.max(availableAt, now) && (wasPutBack || hasMisdatedBackoff(job, now)))
        (availableAt > now ? notYetDue : due).push(job.id);
    }
    if (due.length > 0) await driver.requeue(due, this.#queues);
    for (const id of notYetDue)
      await unlessUnsupported(driver.replaceJob(id, this.#queues, (job) => ({ ...job, retryAt: undefined })));
  }
}
