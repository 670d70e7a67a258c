import { faultOf } from "../config/faults.js";
import type { RunContext } from "../jobs/run/context.js";
import { StorePoll } from "../jobs/run/store-poll.js";
import { Notes } from "../state/notes.js";
import type { Service } from "../worker/service.js";
import { belongsHere, checkedSchedule, jobQueueOf, type Setup } from "./definition.js";
import type { ScheduleEvent } from "./event.js";
import { definitionOf, homeName, nextStep, SchedulePlans } from "./state.js";

/** Adds the job of each schedule when it falls due. */
export class ScheduleService implements Service {
  readonly #run: RunContext;
  readonly #onEvent: (event: ScheduleEvent) => void;
  readonly #poll: StorePoll;
  #hasAdded = false;

  constructor(run: RunContext, onEvent: (event: ScheduleEvent) => void) {
    this.#run = run;
    this.#onEvent = onEvent;
    this.#poll = new StorePoll(
      run,
      ({ schedules }) => schedules.size > 0,
      () => this.#serveAll(),
    );
  }

  async start(): Promise<void> {
    await this.#poll.start();
    // The worker has not begun yet, so it will find these jobs by itself.
    this.#hasAdded = false;
  }

  stop(): Promise<void> {
    return this.#poll.stop();
  }

  serveIfDue(): Promise<void> {
    return this.#poll.pollIfDue();
  }

  /**
   * Returns whether jobs were added since the last call. A schedule that is due now is left to the next run, because
   * a frequent schedule would otherwise keep this run going.
   */
  async beforeEnding(): Promise<boolean> {
    await this.#poll.idle();
    const hasAdded = this.#hasAdded;
    this.#hasAdded = false;
    return hasAdded;
  }

  async #serveAll(): Promise<void> {
    const notes = await Notes.read(this.#run.driver);
    const setup = this.#run.connection();
    for (const name of setup.settings.schedules.keys())
      await this.#serve(setup, notes, name).catch(this.#run.warnings.report);
    await forgetRemoved(setup, new SchedulePlans(notes));
  }

  /** While the schedule is not due, this only compares times. */
  async #serve(setup: Setup, notes: Notes, name: string): Promise<void> {
    const { driver, clock } = this.#run;
    const schedule = checkedSchedule(setup, name);
    if (!belongsHere(setup, name)) return;
    const note = new SchedulePlans(notes).of(name, jobQueueOf(schedule, setup));
    const own = definitionOf(schedule, setup.settings);
    if (nextStep(note.value, own, clock.now())) {
      const { Occurrences } = await import("./occurrences.js");
      for await (const event of new Occurrences(schedule, notes, setup, driver).advance()) {
        this.#hasAdded ||= event.outcome === "added";
        this.#onEvent(event);
      }
    }
    if (note.value?.digest === own.digest && note.value.nextAt !== undefined) this.#poll.pollBy(note.value.nextAt);
  }
}

/** A schedule that is put back later is new, and does not catch up. Other homes on this queue may have other schedules. */
async function forgetRemoved({ settings }: Setup, plans: SchedulePlans): Promise<void> {
  if (settings.skipped.length > 0) return;
  for (const name of plans.names) {
    if (settings.schedules.has(name) || faultOf(settings, "schedules", name)) continue;
    const note = plans.of(name);
    if (note.value?.owner === homeName(settings)) await note.swap(undefined);
  }
}
