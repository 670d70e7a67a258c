import { SECOND } from "../util/duration.js";
import { JobQueue, type JobQueueOptions } from "./job-queue.js";

/** Calls that are under way get this long to finish with a queue whose settings were replaced. */
const CLOSE_DELAY_MS = 30 * SECOND;

/** Keeps one queue open for a server's requests, and opens it again when its settings change. */
export class LiveQueue {
  readonly #options: JobQueueOptions;
  readonly #replaced = new Set<JobQueue>();
  #queue: JobQueue;
  #stamp: string;

  constructor(options: JobQueueOptions) {
    this.#options = options;
    this.#queue = new JobQueue(options);
    this.#stamp = this.#queue.settingsStamp();
  }

  /** The queue as it was last opened. */
  get last(): JobQueue {
    return this.#queue;
  }

  /** Throws for as long as the settings are wrong. */
  current(): JobQueue {
    const old = this.#queue;
    const stamp = old.settingsStamp();
    if (stamp === this.#stamp) return old;
    this.#queue = new JobQueue(this.#options);
    this.#stamp = stamp;
    this.#replaced.add(old);
    setTimeout(() => this.#replaced.delete(old) && old.close().catch(() => undefined), CLOSE_DELAY_MS).unref();
    return this.#queue;
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#replaced].map((old) => old.close()));
    await this.#queue.close();
  }
}
