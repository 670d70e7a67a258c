import type { Claim, Queues } from "../model/driver.js";
import { isBulkQueue, type JobRecord } from "../model/job.js";
import type { RunPlan } from "./run.js";
import { EVERY_QUEUE, type HoldNote, type SharedState } from "./shared-state.js";
import { postpone, SHORTEST_PUT_BACK, type Verdict } from "./verdict.js";

/** The queues that a run may take from now: not paused, not Laravel's, and not taken by another run on this host. */
export class OpenQueues {
  readonly #plan: RunPlan;
  readonly #state: SharedState;
  /** Queues in which a job was found that only Laravel can run. */
  readonly #leftToLaravel = new Map<string, HoldNote>();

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

  leaveToLaravel({ queue, taskName }: JobRecord): void {
    if (this.#leftToLaravel.has(queue)) return;
    const hold: HoldNote = {
      task: taskName,
      reason: `the queue "${queue}" holds a serialized PHP job, which needs Laravel's worker`,
      advice:
        'The job was put back unharmed. Give jobq a queue of its own, with "queue" in the connection\'s settings.',
      cause: "settings",
      scope: "task",
      since: this.#plan.clock.now(),
    };
    this.#leftToLaravel.set(queue, hold);
    this.#plan.observer.held(hold);
  }
}
