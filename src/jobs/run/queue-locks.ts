// On a server, the runs of one home lock each queue that they work on. A run that can take no more jobs releases its
// queues and keeps only the tasks in flight locked, so that a long job holds up no other task, as on the file store.

import { RunGate } from "../../drivers/file/run-gate.js";
import type { JobRecord } from "../../model/job.js";
import { taskKey } from "../../model/task-name.js";
import { SECOND } from "../../util/duration.js";
import { unlessThrows } from "../../util/errors.js";
import { Repeater, type Service } from "../../worker/service.js";
import type { RunContext } from "./context.js";

/** A run with room for a job asks for its queues several times in this long. */
const CHECK_INTERVAL_MS = SECOND;

export class QueueLocks implements Service {
  readonly #gate: RunGate;
  readonly #jobsInFlight: () => readonly JobRecord[];
  readonly #releaseWhenFull: Repeater | undefined;
  #hasAsked = true;

  constructor(run: RunContext, jobsInFlight: () => readonly JobRecord[]) {
    const { config, capabilities } = run.connection();
    this.#gate = new RunGate(config.home, config.name);
    this.#jobsInFlight = jobsInFlight;
    // A driver that cannot skip would have the next run claim and hand back the busy task's jobs without end.
    if (!run.isWatching && capabilities.honoursSkip)
      this.#releaseWhenFull = new Repeater(run.clock, CHECK_INTERVAL_MS, () => this.#releaseUnlessAsked());
  }

  start(): void {
    this.#releaseWhenFull?.start();
  }

  stop(): void {
    this.#releaseWhenFull?.pause();
    this.#gate.leave();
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

  /** If this fails, the next run only waits for this one to end. */
  release(): void {
    unlessThrows(() => this.#gate.leave(this.#busyTasks()));
  }

  /** A run that has not asked for its queues since the last check can take no more jobs. */
  #releaseUnlessAsked(): void {
    if (!this.#hasAsked) this.release();
    this.#hasAsked = false;
  }

  #busyTasks(): Set<string> {
    return new Set(this.#jobsInFlight().map(({ taskName }) => taskKey(taskName)));
  }
}
