import type { Settings } from "../../config/settings.js";
import { isJobqError, messageOf } from "../../util/errors.js";

/** Errors that do not stop a run, such as a wrong schedule. Each is reported once, and again if the settings change. */
export class Warnings {
  readonly #settings: () => Settings;
  readonly #warn: (error: Error) => void;
  readonly #reported = new WeakMap<Settings, Set<string>>();

  constructor(settings: () => Settings, warn: (error: Error) => void) {
    this.#settings = settings;
    this.#warn = warn;
  }

  /** Whether any has been reported under the current settings. */
  get hasAny(): boolean {
    return this.#reported.has(this.#settings());
  }

  /** An outage of the store is left out, because the worker meets it too. */
  readonly report = (error: unknown): void => {
    if (isJobqError(error) && ["UNAVAILABLE", "DAMAGED_QUEUE"].includes(error.code)) return;
    const message = messageOf(error);
    const reported = this.#reported.get(this.#settings()) ?? new Set();
    if (reported.has(message)) return;
    this.#reported.set(this.#settings(), reported.add(message));
    this.#warn(error instanceof Error ? error : new Error(message));
  };
}
