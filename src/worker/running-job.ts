import { messageOf } from "../model/errors.js";
import type { JobRecord } from "../model/job.js";
import type { Attempt, Outcome, Task } from "../model/task.js";
import { formatDuration } from "../util/duration.js";
import type { Clock } from "./clock.js";

/** One attempt at a job, under its timeout. */
export class RunningJob implements Attempt {
  readonly job: JobRecord;
  readonly #task: Task;
  #controller: AbortController | undefined;
  #end: ((outcome: Outcome) => void) | undefined;

  constructor(job: JobRecord, task: Task) {
    this.job = job;
    this.#task = task;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  /** Never rejects. */
  run(clock: Clock): Promise<Outcome> {
    return new Promise((resolve) => {
      const timeout = this.job.timeout ?? this.#task.policy.timeout;
      const cancelTimeout = clock.after(timeout, () => this.abort(`timed out after ${formatDuration(timeout)}`));
      const end = (outcome: Outcome): void => {
        cancelTimeout();
        resolve(outcome);
      };
      this.#end = end;
      this.#attempt().then(end);
    });
  }

  abort(reason: string): void {
    this.#controller ??= new AbortController();
    this.#controller.abort(new Error(reason));
    if (this.#task.mayIgnoreAbort) this.#end?.({ kind: "retry", reason });
  }

  async #attempt(): Promise<Outcome> {
    try {
      return await this.#task.run(this);
    } catch (error) {
      return { kind: "retry", reason: messageOf(error) };
    }
  }
}
