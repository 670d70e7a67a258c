import type { Queues } from "../model/driver.js";
import type { JobRecord } from "../model/job.js";
import { isBulkQueue, isUrgentQueue } from "../model/queues.js";
import type { HoldNote } from "../state/holds.js";
import { EVERY_QUEUE } from "../state/keys.js";
import { LaravelQueues } from "../state/laravel-queues.js";
import type { Notes } from "../state/notes.js";
import { Outages } from "../state/outages.js";
import { Pauses } from "../state/pauses.js";
import { DAY } from "../util/duration.js";
import type { RunPlan } from "./run.js";

/** How long runs keep out of a queue where each look would cost one of Laravel's jobs an attempt. */
const KEEP_OUT_MS = DAY;

const UNHARMED = "The job was put back unharmed.";
const HARMED =
  'Laravel does count one for the job that was put back, so runs keep out of the queue for a day, or until "jobq flush".';
const OWN_QUEUE = 'Give jobq a queue of its own, with "queue" in the connection\'s settings.';

/** The queues that a run may take from now: not paused, not Laravel's, and not taken by another run on this host. */
export class OpenQueues {
  readonly #plan: RunPlan;
  readonly #outages: Outages;
  readonly #laravelQueues: LaravelQueues;
  readonly #pauses: Pauses;
  /** Queues in which a job was found that only Laravel can run. */
  readonly #leftToLaravel = new Map<string, HoldNote>();

  constructor(plan: RunPlan, notes: Notes) {
    this.#plan = plan;
    this.#outages = new Outages(notes);
    this.#laravelQueues = new LaravelQueues(notes);
    this.#pauses = new Pauses(notes);
  }

  get holds(): HoldNote[] {
    return [...this.#leftToLaravel.values()];
  }

  /** Whether no queue is left that this run could ever take from, except the urgent and bulk queues that came with one. */
  get isShutOut(): boolean {
    const isShut = (queue: string): boolean =>
      this.#leftToLaravel.has(queue) || isUrgentQueue(queue) || isBulkQueue(queue);
    return this.#leftToLaravel.size > 0 && (this.#plan.queues?.every(isShut) ?? false);
  }

  /** Undefined when no queue is open. `closed` matters to a driver that is asked for every queue. */
  select(): { queues: Queues; closed: ReadonlySet<string> } | undefined {
    const { queues: wanted, enter } = this.#plan;
    for (const queue of wanted ?? []) {
      const met = this.#laravelQueues.lastEncounterIn(queue);
      if (met && Math.abs(this.#plan.clock.now() - met.at) < KEEP_OUT_MS) this.#shut(queue, met.task);
    }
    const closed = new Set([...this.#pauses.queues, ...this.#leftToLaravel.keys()]);
    if (closed.has(EVERY_QUEUE)) return undefined;
    const open = wanted?.filter((queue) => !closed.has(queue));
    const queues = open && enter ? enter(open) : open;
    return queues?.length === 0 ? undefined : { queues, closed };
  }

  /** Where each look costs Laravel's job an attempt, a note keeps later runs out too. */
  leaveToLaravel({ queue, taskName }: JobRecord): void {
    const encounter = { task: taskName, at: this.#plan.clock.now() };
    if (this.#plan.capabilities.putBackCostsAttempt?.(queue)) this.#laravelQueues.add(queue, encounter);
    this.#shut(queue, taskName);
  }

  #shut(queue: string, taskName: string): void {
    if (this.#leftToLaravel.has(queue)) return;
    const hold: HoldNote = {
      task: taskName,
      reason: `the queue "${queue}" holds a serialized PHP job, which needs Laravel's worker`,
      advice: `${this.#plan.capabilities.putBackCostsAttempt?.(queue) ? HARMED : UNHARMED} ${OWN_QUEUE}`,
      cause: "settings",
      scope: "task",
      since: this.#plan.clock.now(),
    };
    this.#leftToLaravel.set(queue, hold);
    // Only the absence of such a job can end this outage, and a broker cannot show that.
    if (this.#plan.capabilities.listsWaitingJobs) this.#outages.begin(hold);
    this.#plan.observer.held(hold);
  }
}
