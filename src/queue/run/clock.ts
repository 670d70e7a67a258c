import { skimJobs } from "../../drivers/capabilities.js";
import { CLOCK_TOLERANCE, hasMisdatedBackoff } from "../../model/clock.js";
import type { Driver, Queues } from "../../model/driver.js";
import type { JobRecord } from "../../model/job.js";
import { DEFAULT_POLICY, longestBackoff } from "../../model/policy.js";
import { SECOND } from "../../util/duration.js";
import { type LastRunNote, queueSubjects } from "../../worker/shared-state.js";
import type { Tasks } from "../wiring/tasks.js";

const LAST_RUN = "lastRun:";
const CHECK_INTERVAL = 10 * SECOND;

/** Kept while a stranded job still has to wait for its own `--at`, which bringing it forward would erase. */
interface UnfinishedRepair {
  /** By how much the clock was fast. */
  error: number;
  resumeAt: number;
}

export class ClockWatch {
  readonly #driver: Driver;
  readonly #queues: Queues;
  readonly #tasks: Tasks;
  readonly #noteName: string;
  /** The clock at the last check. A run's own heartbeat overwrites the last run, so a long run relies on this. */
  #checkedAt = Date.now();
  #timer: NodeJS.Timeout | undefined;
  #checking: Promise<void> | undefined;

  constructor(driver: Driver, queues: Queues, tasks: Tasks) {
    this.#driver = driver;
    this.#queues = queues;
    this.#tasks = tasks;
    this.#noteName = `clock:${queueSubjects(queues).join()}`;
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
    }, CHECK_INTERVAL).unref();
  }

  async stop(): Promise<void> {
    clearInterval(this.#timer);
    await this.#checking;
  }

  async #check(): Promise<void> {
    const driver = this.#driver;
    const texts = await driver.readNotes();
    const now = Date.now();
    const runs = [...texts]
      .filter(([name]) => this.#isOwnLastRun(name))
      .map(([name, text]) => ({ name, text, ...(JSON.parse(text) as LastRunNote) }));
    const error = Math.max(this.#checkedAt, ...runs.map(({ at }) => at)) - now;
    const text = texts.get(this.#noteName);
    const unfinished: UnfinishedRepair | undefined = text === undefined ? undefined : JSON.parse(text);
    const wasSetBack = error > CLOCK_TOLERANCE;
    if (wasSetBack) await driver.clockWasSetBack?.(this.#queues);
    if (wasSetBack || (unfinished && unfinished.resumeAt <= now)) {
      const left = await this.#bringForward(Math.max(error, unfinished?.error ?? 0), now);
      await driver.swapNote(this.#noteName, text, left && JSON.stringify(left));
    }
    // The evidence goes last, so that a run which is killed part way leaves the repair to the next.
    for (const run of runs) {
      if (run.at > now + CLOCK_TOLERANCE)
        await driver.swapNote(run.name, run.text, JSON.stringify({ ...JSON.parse(run.text), at: now }));
    }
    this.#checkedAt = now;
  }

  #isOwnLastRun(noteName: string): boolean {
    return this.#queues?.some((queue) => noteName === LAST_RUN + queue) ?? noteName.startsWith(LAST_RUN);
  }

  async #bringForward(error: number, now: number): Promise<UnfinishedRepair | undefined> {
    const ids: string[] = [];
    let resumeAt = Number.POSITIVE_INFINITY;
    for await (const { job } of skimJobs(this.#driver, { queues: this.#queues, states: ["delayed"] })) {
      const { availableAt = 0, retryAt = 0 } = job;
      if (retryAt <= Math.max(availableAt, now) || !this.#isStranded(job, error, now)) continue;
      if (availableAt > now) resumeAt = Math.min(resumeAt, availableAt);
      else ids.push(job.id);
    }
    if (ids.length > 0) await this.#driver.requeue(ids, this.#queues);
    return Number.isFinite(resumeAt) ? { error, resumeAt } : undefined;
  }

  /** A job that a hold or a rate limit put back carries no date. If it comes early, it is only put back again. */
  #isStranded(job: JobRecord, error: number, now: number): boolean {
    if (job.attempts === 0 || hasMisdatedBackoff(job, now)) return true;
    const longest = longestBackoff(job.backoff ?? (this.#tasks.find(job.taskName)?.policy ?? DEFAULT_POLICY).backoff);
    return Math.min(error, (job.retryAt ?? 0) - now) > longest;
  }
}
