import type { Queues } from "../../model/driver.js";
import { BULK_QUEUE } from "../../model/job.js";
import { MINUTE } from "../../util/duration.js";
import { Heap } from "./heap.js";
import { FAILED, GONE, type JobTable, type Lane, LEASED, UNREPORTED } from "./index/job-table.js";
import type { QueueState } from "./state.js";

interface ReadyLane extends Lane {
  readonly rows: Heap<number>;
  /** The rank of its row 0, which puts the lanes of `bulk` after the others. */
  readonly firstRank: number;
  /** Its position among all the lanes. Undefined while it has nothing due. */
  turn: Turn | undefined;
}

/** `rank` is never later than that of the lane's first job, and is corrected when the turn comes up. */
interface Turn {
  readonly lane: ReadyLane;
  readonly rank: number;
}

export interface Selection {
  readonly queues: Queues;
  skips(queue: string, task: string): boolean;
  readonly skippedJobs: ReadonlySet<string> | undefined;
}

const AFTER_EVERY_ROW = 2 ** 32;
/** Jobs that are due later than this stay out of the index, until a later pass over the table finds them. */
const LOOK_AHEAD = MINUTE;

/** A queue's turn: lower goes first, and equals go by age. -1 is a queue that was not asked for. */
export function priorityOf(queue: string, queues: Queues): number {
  return queues === undefined ? Number(queue === BULK_QUEUE) : queues.indexOf(queue);
}

/**
 * Finds the next job without a scan. Each task of each queue has its own lane, so skipping a task with
 * 100,000 jobs costs nothing. Rows are never searched for: a stale one is dropped when it reaches the front.
 */
export class ReadyIndex {
  readonly #state: QueueState;
  readonly #table: JobTable;
  /** By the table's lane number, and by queue. */
  readonly #lanes = new Map<number, ReadyLane>();
  readonly #lanesOfQueue = new Map<string, ReadyLane[]>();
  readonly #turns = new Heap<Turn>(({ rank }) => rank);
  readonly #notYetDue = new Heap<{ row: number; dueAt: number }>(({ dueAt }) => dueAt);
  /** Every job that is due by this time has been offered. */
  #horizon = -Infinity;
  #setAside: number[] = [];
  #setAsideFor: ReadonlySet<string> | undefined;

  constructor(state: QueueState) {
    this.#state = state;
    this.#table = state.table;
    state.onUnleased = (row) => this.#offer(row);
  }

  /** The row of the job to run next. It stays next until it is leased. */
  next({ queues, skips, skippedJobs }: Selection, now: number): number | undefined {
    this.#recall(skippedJobs, now);
    if (queues === undefined) return this.#nextOfAll(skips, now);
    for (const queue of queues) {
      let oldest = Infinity;
      for (const lane of this.#lanesOfQueue.get(queue) ?? [])
        if (!skips(queue, lane.task)) oldest = Math.min(oldest, this.#front(lane, now) ?? Infinity);
      if (oldest < Infinity) return oldest;
    }
    return undefined;
  }

  #nextOfAll(skips: Selection["skips"], now: number): number | undefined {
    const skipped: Turn[] = [];
    try {
      for (let turn = this.#turns.first; turn !== undefined; turn = this.#turns.first) {
        const { lane, rank } = turn;
        const front = lane.turn === turn ? this.#front(lane, now) : undefined;
        const isDue = front !== undefined && lane.firstRank + front === rank;
        if (isDue && !skips(lane.queue, lane.task)) return front;
        this.#turns.dropFirst();
        if (isDue) skipped.push(turn);
        else if (lane.turn === turn) this.#giveTurn(lane, front);
      }
      return undefined;
    } finally {
      for (const turn of skipped) this.#turns.add(turn);
    }
  }

  #isClaimable(row: number): boolean {
    const table = this.#table;
    return !table.has(row, GONE | LEASED) && (!table.has(row, FAILED) || table.has(row, UNREPORTED));
  }

  #offer(row: number): void {
    if (!this.#isClaimable(row) || this.#table.dueAt(row) > this.#horizon) return;
    const lane = this.#laneOf(row);
    lane.rows.add(row);
    if (lane.firstRank + row < (lane.turn?.rank ?? Infinity)) this.#giveTurn(lane, row);
  }

  #laneOf(row: number): ReadyLane {
    const number = this.#table.columns.lane[row] as number;
    let lane = this.#lanes.get(number);
    if (lane === undefined) {
      const { queue, task } = this.#table.laneOf(row);
      const firstRank = priorityOf(queue, undefined) * AFTER_EVERY_ROW;
      lane = { queue, task, rows: new Heap<number>((row) => row), firstRank, turn: undefined };
      this.#lanes.set(number, lane);
      if (!this.#lanesOfQueue.has(queue)) this.#lanesOfQueue.set(queue, []);
      this.#lanesOfQueue.get(queue)?.push(lane);
    }
    return lane;
  }

  #giveTurn(lane: ReadyLane, front: number | undefined): void {
    lane.turn = front === undefined ? undefined : { lane, rank: lane.firstRank + front };
    if (lane.turn) this.#turns.add(lane.turn);
  }

  /** Puts in their lanes the rows that have come due, and those that are no longer skipped. */
  #recall(skippedJobs: ReadonlySet<string> | undefined, now: number): void {
    if (now > this.#horizon) this.#extendHorizon(now + LOOK_AHEAD);
    for (let first = this.#notYetDue.first; first && first.dueAt <= now; first = this.#notYetDue.first) {
      this.#notYetDue.dropFirst();
      this.#offer(first.row);
    }
    if (skippedJobs === this.#setAsideFor) return;
    for (const row of this.#setAside) this.#offer(row);
    this.#setAside = [];
    this.#setAsideFor = skippedJobs;
  }

  #extendHorizon(to: number): void {
    const from = this.#horizon;
    const { rows, columns } = this.#table;
    this.#horizon = to;
    for (let row = 0; row < rows; row++) {
      const dueAt = columns.dueAt[row] as number;
      if (dueAt <= to && dueAt > from) this.#offer(row);
    }
  }

  #front({ rows }: ReadyLane, now: number): number | undefined {
    for (let row = rows.first; row !== undefined; rows.dropFirst(), row = rows.first) {
      if (!this.#isClaimable(row)) continue;
      const dueAt = this.#table.dueAt(row);
      if (dueAt > now) this.#notYetDue.add({ row, dueAt });
      else if (this.#setAsideFor?.size && this.#setAsideFor.has(this.#state.jobAt(row).id)) this.#setAside.push(row);
      else return row;
    }
    return undefined;
  }
}
