import { standingOf } from "../../mail/index.js";
import { isJobqError } from "../../model/errors.js";
import type { HistoryEntry } from "../../model/history.js";
import type { JobRecord } from "../../model/job.js";
import type { HistoryQuery, JobQueue } from "../../queue/job-queue.js";
import { plural } from "../../util/text.js";
import { complain } from "../output/streams.js";

/** What the state of a job does not tell about one of its recipients. */
export class Recipient {
  readonly #address: string;
  /** The ids of stored jobs. */
  readonly #reachedByFailed = new Set<string>();
  readonly #reachedByUnfinished: string[] = [];
  readonly #refusedByUnfinished: string[] = [];
  readonly #waiting: string[] = [];

  private constructor(address: string) {
    this.#address = address.trim().toLowerCase();
  }

  static async lookUp(queue: JobQueue, address: string, queueNames: HistoryQuery["queue"]): Promise<Recipient> {
    const recipient = new Recipient(address);
    try {
      for await (const { job, state } of queue.records({ queue: queueNames })) {
        if (!recipient.#isAmong(queue.connection.tasks.find(job.taskName)?.recipients?.(job.data))) continue;
        recipient.#note(job, state === "failed");
      }
    } catch (error) {
      // A broker cannot list what waits.
      if (!isJobqError(error, "UNSUPPORTED")) throw error;
    }
    return recipient;
  }

  /** Whether the recipient has the mail of a job that failed. */
  wasReachedBy({ id, state, delivered }: HistoryEntry): boolean {
    return state === "failed" && (this.#isAmong(delivered) || this.#reachedByFailed.has(id));
  }

  tellOfUnfinished(): void {
    const tell = (ids: string[], what: string): void => {
      if (ids.length > 0) complain(`${plural(ids.length, "stored job")} ${what}`, `See: jobq show ${ids[0]}`);
    };
    tell(this.#waiting, `yet to be delivered to ${this.#address}`);
    tell(this.#reachedByUnfinished, `delivered to ${this.#address}, and still waiting for other recipients`);
    tell(this.#refusedByUnfinished, `refused for ${this.#address} so far, and not yet finished`);
  }

  #note(job: JobRecord, hasFailed: boolean): void {
    const { delivered, refused = [] } = standingOf(job) ?? {};
    if (hasFailed) {
      if (this.#isAmong(delivered)) this.#reachedByFailed.add(job.id);
    } else if (this.#isAmong(delivered)) this.#reachedByUnfinished.push(job.id);
    else if (this.#isAmong(refused.map(({ address }) => address))) this.#refusedByUnfinished.push(job.id);
    else this.#waiting.push(job.id);
  }

  #isAmong(addresses: readonly string[] = []): boolean {
    return addresses.some((address) => address.toLowerCase() === this.#address);
  }
}
