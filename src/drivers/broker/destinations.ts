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

  read(): Promise<FoundQueue[]> {
    return this.add([]);
  }

  /** Writes only if these jobs bring a new queue or task. Returns every destination. */
  async add(jobs: readonly JobRecord[]): Promise<FoundQueue[]> {
    for (;;) {
      const text = (await this.#ledgerDriver.readNotes()).get(this.#noteName);
      const noted: FoundQueue[] = JSON.parse(text ?? "[]");
      const known = new Map(noted.map((destination) => [destination.queue, destination]));
      for (const [queue, group] of byQueue(jobs)) {
        const { tasks = [], firstSentAt = Date.now() } = known.get(queue) ?? {};
        const all = new Set([...tasks, ...group.map(({ taskName }) => taskKey(taskName))]);
        known.set(queue, { queue, tasks: [...all].slice(-MOST_TASKS), firstSentAt });
      }
      const destinations = [...known.values()].slice(-MOST_QUEUES);
      const next = JSON.stringify(destinations);
      if (next === (text ?? "[]") || (await this.#ledgerDriver.swapNote(this.#noteName, text, next)))
        return destinations;
    }
  }
}
