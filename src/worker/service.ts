import type { Clock } from "./clock.js";

/** Background work that lasts as long as a run. */
export interface Service {
  start(): void | Promise<void>;
  /** Ends the timers, and waits for work that is under way. Also called if `start` has thrown. */
  stop(): void | Promise<void>;
}

/** Starts the services in order, does `work`, and stops them in reverse order, whatever fails. */
export async function withServices<Result>(services: readonly Service[], work: () => Promise<Result>): Promise<Result> {
  const [first, ...rest] = services;
  if (!first) return work();
  try {
    await first.start();
    return await withServices(rest, work);
  } finally {
    await first.stop();
  }
}

/**
 * Does `work` every `interval` milliseconds, and never twice at once. A round that throws is only missed, because
 * background work must not stop the jobs. If the store is at fault, the worker meets the same error and reports it.
 */
export class Repeater implements Service {
  readonly #clock: Clock;
  readonly #interval: number;
  readonly #work: () => unknown;
  #cancelTimer: (() => void) | undefined;
  #round: Promise<void> | undefined;

  constructor(clock: Clock, interval: number, work: () => unknown) {
    this.#clock = clock;
    this.#interval = interval;
    this.#work = work;
  }

  /** The first round comes after one interval. Does nothing if the timer is already set. */
  start(): void {
    this.#cancelTimer ??= this.#clock.after(this.#interval, () => {
      this.#cancelTimer = undefined;
      this.start();
      void this.runNow();
    });
  }

  /** Does a round at once, or joins the round that is under way. */
  runNow(): Promise<void> {
    const ended = (): void => {
      this.#round = undefined;
    };
    this.#round ??= Promise.resolve().then(this.#work).then(ended, ended);
    return this.#round;
  }

  /** Ends the timer without waiting, so that `work` itself can call it. `start` sets the timer again. */
  pause(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
  }

  /** Resolves when no round is under way. */
  async idle(): Promise<void> {
    await this.#round;
  }

  stop(): Promise<void> {
    this.pause();
    return this.idle();
  }
}
