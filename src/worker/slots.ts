import { BULK_QUEUE, DEFAULT_QUEUE, isBulkQueue } from "../model/job.js";
import type { RunPlan } from "./run.js";
import type { TaskGate, Ticket } from "./task-gate.js";

/**
 * How many jobs a run has room for, beside each task's own limit.
 *
 * A watching run has no limit of its own, so that a slow task never holds up another. A plain run leaves other tasks to
 * cron's next run: it takes as many jobs as its concurrency says, or else one, beside those that have their own limit.
 * Each route of a task has that many to itself.
 */
export class Slots {
  readonly #plan: RunPlan;
  /** The gates at which a job has started or ended since the last claim, with the kind of queue that it was in. */
  #active: { gate: TaskGate; queue: string }[] = [];
  #hasJobEnded = false;
  #taken = 0;

  constructor(plan: RunPlan) {
    this.#plan = plan;
  }

  get free(): number {
    const { watch, concurrency } = this.#plan;
    if (watch) return Number.POSITIVE_INFINITY;
    if (concurrency !== undefined) return concurrency - this.#taken;
    return this.#taken === 0 ? Number.POSITIVE_INFINITY : 0;
  }

  /** How many jobs to claim for the tasks that have just started or ended one, since their next jobs are likely due. */
  get toRefill(): number {
    const now = this.#plan.clock.now();
    let count = 0;
    for (const { gate, queue } of this.#active)
      if (!gate.isClosed(queue, now)) count += gate.concurrency.freeSlots(queue, now);
    return Math.max(count, Number(this.#hasJobEnded));
  }

  refilled(): void {
    this.#active = [];
    this.#hasJobEnded = false;
  }

  started(ticket: Ticket): void {
    if (this.#takesSlot(ticket)) this.#taken++;
    this.#markActive(ticket);
  }

  ended(ticket: Ticket): void {
    if (this.#takesSlot(ticket)) this.#taken--;
    this.#markActive(ticket);
    this.#hasJobEnded = true;
  }

  #takesSlot({ gate, claim }: Ticket): boolean {
    // Runs tell busy tasks apart by name, so cron's next run could not serve one route while another is stuck here.
    if (gate.isRoute) return false;
    return this.#plan.concurrency !== undefined || !gate.concurrency.hasOwnLimit(claim.job.queue);
  }

  #markActive({ gate, claim }: Ticket): void {
    const queue = isBulkQueue(claim.job.queue) ? BULK_QUEUE : DEFAULT_QUEUE;
    if (!this.#active.some((other) => other.gate === gate && other.queue === queue)) this.#active.push({ gate, queue });
  }
}
