import type { Watch } from "../model/driver.js";
import { MINUTE, SECOND } from "../util/duration.js";

/**
 * Starts to listen, and resolves once every later change will lead to a call of `heard`. `closed` is aborted when the listener is no
 * longer wanted, which may be before it has opened. A listener that breaks calls `broke`.
 */
type Listen = (closed: AbortSignal, heard: () => void, broke: () => void) => Promise<void>;

/** A driver's watch on its store: it listens again after a break, and waits longer after each try that fails. */
export class Listening implements Watch {
  isListening = false;
  readonly #listen: Listen;
  readonly #wake: () => void;
  #current = new AbortController();
  #retry: NodeJS.Timeout | undefined;
  #failures = 0;

  constructor(listen: Listen, wake: () => void) {
    this.#listen = listen;
    this.#wake = wake;
    this.#open();
  }

  stop(): void {
    this.isListening = false;
    clearTimeout(this.#retry);
    this.#current.abort();
  }

  #open(): void {
    this.#current = new AbortController();
    const { signal } = this.#current;
    const broke = (): void => {
      if (signal.aborted) return;
      this.stop();
      this.#retry = setTimeout(() => this.#open(), Math.min(2 ** this.#failures++ * (SECOND / 4), MINUTE)).unref();
    };
    const heard = (): void => {
      if (!signal.aborted) this.#wake();
    };
    this.#listen(signal, heard, broke).then(() => {
      if (signal.aborted) return;
      this.isListening = true;
      this.#failures = 0;
      // A job may have come while nothing listened.
      this.#wake();
    }, broke);
  }
}
