// A job that is removed leaves no trace, so a mailing that was stopped would seem to have reached everyone.

import { standingOf } from "../../mail/index.js";
import type { Driver, ListedJob } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import type { Task } from "../../model/task.js";

const ENTRIES_PER_WRITE = 5000;

/** Notes in history the waiting jobs of mailings that a removal deletes. A failed job has its entry already. */
export class StoppedJobs {
  readonly #entries = new Map<string, HistoryEntry>();
  readonly #taskNamed: (name: string) => Task | undefined;

  constructor(taskNamed: (name: string) => Task | undefined) {
    this.#taskNamed = taskNamed;
  }

  consider({ job, state }: ListedJob): void {
    const { id, taskName, queue, mailing, attempts, createdAt, errors } = job;
    if (mailing === undefined || state === "failed") return;
    const recipients = this.#taskNamed(taskName)?.recipients?.(job.data);
    const delivery = { recipients, delivered: standingOf(job)?.delivered };
    const finishedAt = Date.now();
    this.#entries.set(id, {
      id,
      taskName,
      queue,
      mailing,
      state: "removed",
      attempts,
      createdAt,
      finishedAt,
      errors: errors?.slice(-1),
      ...delivery,
    });
  }

  async record(driver: Driver, removed: readonly string[]): Promise<void> {
    const receipts = removed.filter((id) => this.#entries.has(id)).map((id) => ({ history: this.#entries.get(id) }));
    for (let start = 0; start < receipts.length; start += ENTRIES_PER_WRITE)
      await driver.record?.(receipts.slice(start, start + ENTRIES_PER_WRITE));
  }
}
