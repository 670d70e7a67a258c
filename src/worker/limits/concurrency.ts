import { isBulkQueue } from "../../model/job.js";
import type { Task } from "../../model/task.js";
import { SECOND } from "../../util/duration.js";

/** A task that starts slowly waits this long for its first result before it starts more jobs anyway. */
const FIRST_RESULT = SECOND;

/** How many jobs of a task are running. The count outlasts a change of the task's settings. */
export interface Running {
  inBulk: number;
  others: number;
}

/** How many jobs of one task may run at once, in one run. */
export class Concurrency {
  readonly #task: Task;
  readonly #running: Running;
  readonly #limit: number;
  /** By default, jobs in `bulk` can have a lane of their own, so that a single job never waits for one of them. */
  readonly #bulkLimit: number | undefined;
  #firstStartAt: number | undefined;
  /** Of the running jobs, those that began under these settings. */
  #own = 0;
  #hasResult = false;
  /** Jobs that were accepted since one was last refused. */
  #accepted = 0;

  /** `given` is the run's own concurrency. It and the task's are both upper limits. */
  constructor(task: Task, given: number | undefined, running: Running) {
    const { concurrency, bulkConcurrency } = task.policy;
    const explicit = given === undefined ? concurrency : Math.min(given, concurrency ?? given);
    this.#task = task;
    this.#running = running;
    this.#limit = explicit ?? 1;
    this.#bulkLimit = explicit === undefined ? bulkConcurrency : undefined;
  }

  get isIdle(): boolean {
    return this.#own === 0;
  }

  /** Whether a job in this queue runs on the task's own terms, and not in the one slot that a plain run has. */
  hasOwnLimit(queue: string): boolean {
    return this.#task.policy.concurrency !== undefined || (isBulkQueue(queue) && this.#bulkLimit !== undefined);
  }

  freeSlots(queue: string, now: number): number {
    const { inBulk, others } = this.#running;
    const most = this.#startsOneAtATime(now) ? Number(this.isIdle) : Number.POSITIVE_INFINITY;
    const atMost = (free: number): number => Math.max(0, Math.min(free, most));
    if (this.#bulkLimit === undefined) return atMost(this.#limit - inBulk - others);
    if (!isBulkQueue(queue)) return atMost(this.#limit - others);
    // Each accepted job adds a slot to the bulk lane, so it doubles in every round until it is full.
    return atMost(Math.min(this.#bulkLimit, this.#accepted + 1) - inBulk);
  }

  started(queue: string, now: number): void {
    this.#firstStartAt ??= now;
    this.#running[kindOf(queue)]++;
    this.#own++;
  }

  release(queue: string): void {
    this.#running[kindOf(queue)]--;
    this.#own--;
  }

  /** A job was accepted, or refused in a way that the next job might be too. */
  learn(wasAccepted: boolean): void {
    this.#accepted = wasAccepted ? this.#accepted + 1 : 0;
    this.#hasResult = true;
  }

  #startsOneAtATime(now: number): boolean {
    if (!this.#task.startsSlowly || this.#accepted > 0) return false;
    return this.#hasResult || Math.abs(now - (this.#firstStartAt ?? now)) < FIRST_RESULT;
  }
}

function kindOf(queue: string): keyof Running {
  return isBulkQueue(queue) ? "inBulk" : "others";
}
