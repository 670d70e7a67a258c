import { messageOf } from "../model/errors.js";
import type { JobRecord } from "../model/job.js";
import type { Attempt, Outcome, Task } from "../model/task.js";
import { formatDuration, LONGEST_TIMER } from "../util/duration.js";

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
  run(): Promise<Outcome> {
    return new Promise((resolve) => {
      const timeout = this.job.timeout ?? this.#task.policy.timeout;
      const timer = setTimeout(
        () => this.abort(`timed out after ${formatDuration(timeout)}`),
        Math.min(timeout, LONGEST_TIMER),
      );
      const end = (outcome: Outcome): void => {
        // `unref` is for speed: it makes Node keep its list of timers of this length, which the next job needs.
        clearTimeout(timer.unref());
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
