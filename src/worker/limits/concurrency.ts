import { isBulkQueue } from "../../model/job.js";
import type { Task } from "../../model/task.js";
import { SECOND } from "../../util/duration.js";

/** A task that starts slowly waits this long for its first result before it starts more jobs anyway. */
const FIRST_RESULT = SECOND;

/** Jobs that share a limit on how many run at once. */
interface Lane {
  readonly limit: number;
  running: number;
}

/** How many jobs of one task may run at once, in one run. */
export class Concurrency {
  readonly #task: Task;
  readonly #lane: Lane;
  /** By default, jobs in `bulk` can have a lane of their own, so that a single job never waits for one of them. */
  readonly #bulkLane: Lane | undefined;
  #firstStartAt: number | undefined;
  #hasResult = false;
  /** Jobs that were accepted since one was last refused. */
  #accepted = 0;

  /** `given` is the run's own concurrency. It and the task's are both upper limits. */
  constructor(task: Task, given: number | undefined) {
    const { concurrency, bulkConcurrency } = task.policy;
    const explicit = given === undefined ? concurrency : Math.min(given, concurrency ?? given);
    this.#task = task;
    this.#lane = { limit: explicit ?? 1, running: 0 };
    if (explicit === undefined && bulkConcurrency) this.#bulkLane = { limit: bulkConcurrency, running: 0 };
  }

  /** Whether a job in this queue runs on the task's own terms, and not in the one slot that a plain run has. */
  hasOwnLimit(queue: string): boolean {
    return this.#task.policy.concurrency !== undefined || this.#laneOf(queue) === this.#bulkLane;
  }

  freeSlots(queue: string, now: number): number {
    const lane = this.#laneOf(queue);
    if (this.#startsOneAtATime(now)) return this.#lane.running + (this.#bulkLane?.running ?? 0) === 0 ? 1 : 0;
    // Each accepted job adds a slot to the bulk lane, so it doubles in every round until it is full.
    const limit = lane === this.#bulkLane ? Math.min(lane.limit, this.#accepted + 1) : lane.limit;
    return Math.max(0, limit - lane.running);
  }

  started(queue: string, now: number): void {
    this.#firstStartAt ??= now;
    this.#laneOf(queue).running++;
  }

  release(queue: string): void {
    this.#laneOf(queue).running--;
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

  #laneOf(queue: string): Lane {
    return (isBulkQueue(queue) && this.#bulkLane) || this.#lane;
  }
}
