import type { Settings } from "../../config/settings.js";
import { SECOND } from "../../util/duration.js";
import { Repeater, type Service } from "../../worker/service.js";
import type { RunContext } from "./context.js";

/** How often the clock is compared with the time of the next poll. A timer for that time would miss a change of the clock. */
const TICK_MS = SECOND / 2;
/** The longest time between two polls. A poll learns what other runs have stored. */
const POLL_INTERVAL_MS = 10 * SECOND;

/**
 * Times a service that adds jobs by itself. It polls when the run starts and when the settings change, and regularly
 * while `isInUse` holds. It needs no slot and no queue of the worker's, so it is on time while the worker is busy.
 */
export class StorePoll implements Service {
  readonly #run: RunContext;
  readonly #isInUse: (settings: Settings) => boolean;
  readonly #repeater: Repeater;
  #polledUnder: Settings | undefined;
  #pollAt = 0;

  constructor(run: RunContext, isInUse: (settings: Settings) => boolean, poll: () => Promise<void>) {
    this.#run = run;
    this.#isInUse = isInUse;
    this.#repeater = new Repeater(run.clock, TICK_MS, async () => {
      if (!this.#isDue()) return;
      this.#polledUnder = run.connection().settings;
      this.#pollAt = run.clock.now() + POLL_INTERVAL_MS;
      await poll().catch(run.warnings.report);
    });
  }

  async start(): Promise<void> {
    await this.pollIfDue();
    this.#repeater.start();
  }

  stop(): Promise<void> {
    return this.#repeater.stop();
  }

  pollIfDue(): Promise<void> {
    return this.#repeater.runNow();
  }

  /** Brings the next poll forward to this time, in Unix milliseconds. */
  pollBy(time: number): void {
    this.#pollAt = Math.min(this.#pollAt, time);
  }

  idle(): Promise<void> {
    return this.#repeater.idle();
  }

  #isDue(): boolean {
    const run = this.#run;
    const { settings, capabilities } = run.connection();
    if (!capabilities.storesJobs || run.signal.aborted) return false;
    if (settings !== this.#polledUnder) return true;
    const wait = this.#pollAt - run.clock.now();
    // A wait longer than the interval means that the clock was set back.
    const isTime = wait <= 0 || wait > POLL_INTERVAL_MS;
    // A run with stale settings would undo what newer runs have planned.
    return isTime && this.#isInUse(settings) && !run.hasStaleSettings();
  }
}
