// On a server, the runs of one home lock each queue that they work on. A run that can take no more jobs releases its
// queues and keeps only the tasks in flight locked, so that a long job holds up no other task, as on the file store.

import type { RunGate } from "../../drivers/file/run-gate.js";
import { type JobRecord, taskKey } from "../../model/job.js";
import { SECOND } from "../../util/duration.js";
import { unlessThrows } from "../../util/errors.js";

/** A run with room for a job asks for its queues several times in this long. */
const CHECK_INTERVAL_MS = SECOND;

export class QueueLocks {
  readonly #gate: RunGate;
  readonly #jobsInFlight: () => readonly JobRecord[];
  #hasAsked = true;
  #timer: NodeJS.Timeout | undefined;

  constructor(gate: RunGate, jobsInFlight: () => readonly JobRecord[]) {
    this.#gate = gate;
    this.#jobsInFlight = jobsInFlight;
  }

  /** Those of `queues` that this run has locked. */
  readonly enter = (queues: readonly string[]): string[] => {
    this.#hasAsked = true;
    return this.#gate.enter(queues);
  };

  readonly isBusyElsewhere = (task: string): boolean => this.#gate.isKept(task);

  jobEnded(): void {
    if (this.#gate.keepsTasks) unlessThrows(() => this.#gate.keepOnly(this.#busyTasks()));
  }

  /** From now on, releases the queues whenever the run has stopped asking for jobs. */
  releaseWhenFull(): void {
    this.#timer = setInterval(() => {
      if (!this.#hasAsked) this.release();
      this.#hasAsked = false;
    }, CHECK_INTERVAL_MS).unref();
  }

  /** If this fails, the next run only waits for this one to end. */
  release(): void {
    unlessThrows(() => this.#gate.leave(this.#busyTasks()));
  }

  end(): void {
    clearInterval(this.#timer);
    this.#gate.leave();
  }

  #busyTasks(): Set<string> {
    return new Set(this.#jobsInFlight().map(({ taskName }) => taskKey(taskName)));
  }
}
