import type { Queues } from "../../model/driver.js";
import { BULK_QUEUE, dueAt, taskKey } from "../../model/job.js";
import { Heap } from "./heap.js";
import type { QueueState, Slot } from "./state.js";

/** The jobs of one task in one queue. */
interface Lane {
  readonly queue: string;
  readonly task: string;
  readonly slots: Heap<Slot>;
  /** Its position among all the lanes. Undefined while it has nothing due. */
  turn: Turn | undefined;
}

/** `rank` is never later than that of the lane's first job, and is corrected when the turn comes up. */
interface Turn {
  readonly lane: Lane;
  readonly rank: number;
}

export interface Selection {
  readonly queues: Queues;
  skips(queue: string, task: string): boolean;
  readonly skippedJobs: ReadonlySet<string> | undefined;
}

const AFTER_EVERY_POSITION = 2 ** 45;

/** A queue's turn: lower goes first, and equals go by age. -1 is a queue that was not asked for. */
export function priorityOf(queue: string, queues: Queues): number {
  return queues === undefined ? Number(queue === BULK_QUEUE) : queues.indexOf(queue);
}

/**
 * Finds the next job without a scan. Each task of each queue has its own lane, so skipping a task with
 * 100,000 jobs costs nothing. Slots are never searched for: a stale one is dropped when it reaches the front.
 */
export class ReadyIndex {
  readonly #state: QueueState;
  readonly #lanes = new Map<string, Map<string, Lane>>();
  readonly #turns = new Heap<Turn>(({ rank }) => rank);
  readonly #notYetDue = new Heap<Slot>((slot) => dueAt(slot.job));
  #setAside: Slot[] = [];
  #setAsideFor: ReadonlySet<string> | undefined;

  constructor(state: QueueState) {
    this.#state = state;
    state.onUnleased = (slot) => this.#offer(slot);
    for (const slot of state.slots.values()) if (slot.lease === undefined) this.#offer(slot);
  }

  /** The job to run next. It stays next until it is leased. */
  next({ queues, skips, skippedJobs }: Selection, now: number): Slot | undefined {
    this.#recall(skippedJobs, now);
    if (queues === undefined) return this.#nextOfAll(skips, now);
    for (const queue of queues) {
      let oldest: Slot | undefined;
      for (const lane of this.#lanes.get(queue)?.values() ?? []) {
        const front = skips(queue, lane.task) ? undefined : this.#front(lane, now);
        if (front && front.position < (oldest?.position ?? Infinity)) oldest = front;
      }
      if (oldest) return oldest;
    }
    return undefined;
  }

  #nextOfAll(skips: Selection["skips"], now: number): Slot | undefined {
    const skipped: Turn[] = [];
    let next: Slot | undefined;
    for (let turn = this.#turns.first; turn !== undefined; turn = this.#turns.first) {
      const { lane, rank } = turn;
      const front = lane.turn === turn ? this.#front(lane, now) : undefined;
      const isDue = front !== undefined && rankOf(front) === rank;
      if (isDue && !skips(lane.queue, lane.task)) {
        next = front;
        break;
      }
      this.#turns.dropFirst();
      if (isDue) skipped.push(turn);
      else if (lane.turn === turn) this.#giveTurn(lane, front);
    }
    for (const turn of skipped) this.#turns.add(turn);
    return next;
  }

  #offer(slot: Slot): void {
    const { id, queue, taskName, failedAt } = slot.job;
    if (failedAt !== undefined && !this.#state.unreported.has(id)) return;
    const lane = this.#laneOf(queue, taskKey(taskName));
    lane.slots.add(slot);
    if (rankOf(slot) < (lane.turn?.rank ?? Infinity)) this.#giveTurn(lane, slot);
  }

  #laneOf(queue: string, task: string): Lane {
    const lanes = this.#lanes.get(queue) ?? new Map<string, Lane>();
    let lane = lanes.get(task);
    if (lane === undefined) {
      lane = { queue, task, slots: new Heap<Slot>(({ position }) => position), turn: undefined };
      this.#lanes.set(queue, lanes.set(task, lane));
    }
    return lane;
  }

  #giveTurn(lane: Lane, front: Slot | undefined): void {
    lane.turn = front && { lane, rank: rankOf(front) };
    if (lane.turn) this.#turns.add(lane.turn);
  }

  /** Puts back in their lanes the slots that have come due, and those that are no longer skipped. */
  #recall(skippedJobs: ReadonlySet<string> | undefined, now: number): void {
    for (let slot = this.#notYetDue.first; slot && dueAt(slot.job) <= now; slot = this.#notYetDue.first) {
      this.#notYetDue.dropFirst();
      this.#offer(slot);
    }
    if (skippedJobs === this.#setAsideFor) return;
    for (const slot of this.#setAside) this.#offer(slot);
    this.#setAside = [];
    this.#setAsideFor = skippedJobs;
  }

  #front({ slots }: Lane, now: number): Slot | undefined {
    for (let slot = slots.first; slot !== undefined; slots.dropFirst(), slot = slots.first) {
      if (this.#state.slots.get(slot.job.id) !== slot) continue;
      if (dueAt(slot.job) > now) this.#notYetDue.add(slot);
      else if (this.#setAsideFor?.has(slot.job.id)) this.#setAside.push(slot);
      else return slot;
    }
    return undefined;
  }
}

function rankOf({ job, position }: Slot): number {
  return priorityOf(job.queue, undefined) * AFTER_EVERY_POSITION + position;
}
