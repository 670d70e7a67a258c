// A broker shows no waiting job, and SQS not even its queues. So the ledger notes each queue that jobs are sent to, and
// for which tasks. That is how any later process finds jobs that are unsent, or that no run takes.
import type { Driver } from "../../model/driver.js";
import type { FoundQueue } from "../../model/inspection.js";
import { type JobRecord, taskKey } from "../../model/job.js";
import { byQueue } from "../../util/group.js";

/** A note has to stay small, so the queues and tasks that were noted first make room. */
const MOST_QUEUES = 50;
const MOST_TASKS = 10;

export class Destinations {
  readonly #ledgerDriver: Driver;
  readonly #noteName: string;

  constructor(ledgerDriver: Driver, noteName: string) {
    this.#ledgerDriver = ledgerDriver;
    this.#noteName = noteName;
  }

  read(): Promise<Required<FoundQueue>[]> {
    return this.add([]);
  }

  /** Writes only if these jobs bring a new queue or task. Returns every destination. */
  async add(jobs: readonly JobRecord[]): Promise<Required<FoundQueue>[]> {
    for (;;) {
      const text = (await this.#ledgerDriver.readNotes()).get(this.#noteName);
      const tasksByQueue = new Map<string, string[]>(JSON.parse(text ?? "[]"));
      for (const [queue, group] of byQueue(jobs)) {
        const tasks = new Set([...(tasksByQueue.get(queue) ?? []), ...group.map(({ taskName }) => taskKey(taskName))]);
        tasksByQueue.set(queue, [...tasks].slice(-MOST_TASKS));
      }
      const entries = [...tasksByQueue].slice(-MOST_QUEUES);
      const next = JSON.stringify(entries);
      if (next === (text ?? "[]") || (await this.#ledgerDriver.swapNote(this.#noteName, text, next)))
        return entries.map(([queue, tasks]) => ({ queue, tasks }));
    }
  }
}
