import { isJobqError } from "../util/errors.js";

/**
 * Stored jobs, as far as the driver can list them. A broker, for example, lists its failed jobs but not those that wait.
 * Read the listing, and then ask whether it `isComplete`. A caller that is wrong without every job reads `whole()`.
 */
export class Listing<Item> implements AsyncIterable<Item> {
  readonly #read: () => AsyncIterable<Item>;
  #gap: Error | undefined;

  /** `read` reports a gap as a `Driver` does: it yields what it can, and then throws an `UnsupportedError`. */
  constructor(read: () => AsyncIterable<Item>) {
    this.#read = read;
  }

  async *[Symbol.asyncIterator](): AsyncIterator<Item> {
    try {
      yield* this.#read();
    } catch (error) {
      if (!isJobqError(error, "UNSUPPORTED")) throw error;
      this.#gap = error;
    }
  }

  /** False once a reading has ended without every job that was asked for. */
  get isComplete(): boolean {
    return this.#gap === undefined;
  }

  /** The driver's own explanation of what it left out. */
  get gap(): Error | undefined {
    return this.#gap;
  }

  /** The same items, but a gap is an error, as the library's calls document it. */
  whole(): AsyncIterable<Item> {
    return this.#read();
  }
}
