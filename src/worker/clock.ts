import { LONGEST_TIMER } from "../util/duration.js";

/** The worker's only source of time, so that its timing rules can be tested without waiting. */
export interface Clock {
  /** Unix milliseconds. */
  now(): number;
  /** Calls `callback` once, after `delay` milliseconds. Returns a function that cancels the call. */
  after(delay: number, callback: () => void): () => void;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  after(delay, callback) {
    const timer = setTimeout(callback, Math.min(delay, LONGEST_TIMER));
    // `unref` is for speed: it makes Node keep its list of timers of this length, which the next job's timeout needs.
    return () => clearTimeout(timer.unref());
  },
};
