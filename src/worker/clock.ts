import { MAX_TIMER_MS, monotonic } from "../util/duration.js";

/** The worker's only source of time, so that its timing rules can be tested without waiting. */
export interface Clock {
  /** Unix milliseconds. */
  now(): number;
  /** Calls `callback` once, after `delay` milliseconds. Returns a function that cancels the call. */
  after(delay: number, callback: () => void): () => void;
}

interface Timer {
  /** As `monotonic` counts. */
  readonly dueAt: number;
  /** Undefined once the timer is cancelled. */
  callback: (() => void) | undefined;
  handle: NodeJS.Timeout | undefined;
}

/**
 * No timer can fire before the event loop turns, so Node is given them only then. A quick job has cancelled its
 * timeout by that time, and is spared the cost of setting it.
 */
export class SystemClock implements Clock {
  readonly #newTimers: Timer[] = [];

  now(): number {
    return Date.now();
  }

  after(delay: number, callback: () => void): () => void {
    const timer: Timer = { dueAt: monotonic() + delay, callback, handle: undefined };
    if (this.#newTimers.push(timer) === 1) setImmediate(() => this.#setTimers());
    return () => {
      timer.callback = undefined;
      // `unref` is for speed: it makes Node keep its list of timers of this length, which the next job's timeout needs.
      if (timer.handle) clearTimeout(timer.handle.unref());
    };
  }

  #setTimers(): void {
    for (const timer of this.#newTimers.splice(0)) setTimer(timer);
  }
}

/** Node's timers last at most 24.8 days, so a longer wait takes several. */
function setTimer(timer: Timer): void {
  if (!timer.callback) return;
  const wait = Math.max(Math.ceil(timer.dueAt - monotonic()), 0);
  timer.handle = wait > MAX_TIMER_MS ? setTimeout(setTimer, MAX_TIMER_MS, timer) : setTimeout(timer.callback, wait);
}
