import type { Claim, Queues } from "../model/driver.js";
import { isBulkQueue, type JobRecord } from "../model/job.js";
import { DAY } from "../util/duration.js";
import { EVERY_QUEUE, type HoldNote, type SharedState } from "./notes.js";
import type { RunPlan } from "./run.js";
import { postpone, SHORTEST_PUT_BACK, type Verdict } from "./verdict.js";

/** How long runs keep out of a queue where each look would cost one of Laravel's jobs an attempt. */
const KEEP_OUT = DAY;

const UNHARMED = "The job was put back unharmed.";
const HARMED =
  'Laravel does count one for the job that was put back, so runs keep out of the queue for a day, or until "jobq retry --all".';
const OWN_QUEUE = 'Give jobq a queue of its own, with "queue" in the connection\'s settings.';

/** The queues that a run may take from now: not paused, not Laravel's, and not taken by another run on this host. */
export class OpenQueues {
  readonly #plan: RunPlan;
  readonly #state: SharedState;
  /** Queues in which a job was found that only Laravel can run. */
  readonly #leftToLaravel = new Map<string, HoldNote>();
  /** Laravel's jobs that this run has cost an attempt, and has yet to warn later runs of. */
  readonly #harmed: JobRecord[] = [];

  constructor(plan: RunPlan, state: SharedState) {
    this.#plan = plan;
    this.#state = state;
  }

  get holds(): HoldNote[] {
    return [...this.#leftToLaravel.values()];
  }

  /** Whether no queue is left that this run could ever take from, except the bulk queue that came with one. */
  get isShutOut(): boolean {
    const isShut = (queue: string): boolean => this.#leftToLaravel.has(queue) || isBulkQueue(queue);
    return this.#leftToLaravel.size > 0 && (this.#plan.queues?.every(isShut) ?? false);
  }

  /** Undefined when no queue is open. `closed` matters to a driver that is asked for every queue. */
  select(): { queues: Queues; closed: ReadonlySet<string> } | undefined {
    const { queues: wanted, enter } = this.#plan;
    for (const queue of wanted ?? []) {
      const note = this.#state.get("leftToLaravel", queue);
      if (note && Math.abs(this.#plan.clock.now() - note.at) < KEEP_OUT) this.#shut(queue, note.task);
    }
    const paused = this.#state.subjects("pause");
    const closed = this.#leftToLaravel.size === 0 ? paused : new Set([...paused, ...this.#leftToLaravel.keys()]);
    if (closed.has(EVERY_QUEUE)) return undefined;
    const open = wanted?.filter((queue) => !closed.has(queue));
    const queues = open && enter ? enter(open) : open;
    return queues?.length === 0 ? undefined : { queues, closed };
  }

  /** A driver that is asked for every queue, and cannot skip any, hands out the jobs of a paused queue too. */
  putBackIfPaused(claim: Claim): Verdict | undefined {
    const pause = this.#plan.capabilities.honoursSkip ? undefined : this.#state.get("pause", claim.job.queue);
    const now = this.#plan.clock.now();
    return pause && postpone(claim, { cause: "hold", since: pause.since }, now + SHORTEST_PUT_BACK, now);
  }

  leaveToLaravel(job: JobRecord): void {
    if (this.#plan.capabilities.putBackCostsAttempt?.(job.queue)) this.#harmed.push(job);
    this.#shut(job.queue, job.taskName);
  }

  /** Notes each queue in which a later run would cost one of Laravel's jobs another attempt. */
  async warnLaterRuns(): Promise<void> {
    for (const { queue, taskName } of this.#harmed.splice(0))
      await this.#state.update("leftToLaravel", queue, () => ({ task: taskName, at: this.#plan.clock.now() }));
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
    this.#plan.observer.held(hold);
  }
}
