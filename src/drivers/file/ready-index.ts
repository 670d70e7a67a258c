import type { Queues, Skip } from "../../model/driver.js";
import { isBulkQueue } from "../../model/job.js";
import { MINUTE } from "../../util/duration.js";
import { Heap } from "./heap.js";
import { FAILED, GONE, type JobTable, type Lane, LEASED, UNREPORTED } from "./index/job-table.js";
import type { QueueState } from "./state.js";

interface ReadyLane extends Lane {
  /** The table's lane number, and any reason. */
  readonly key: number | string;
  /** Set for a lane of jobs that were set aside. It is skipped for as long as this reason stands. */
  readonly reason: string | undefined;
  readonly rows: Heap<number>;
  /** The rank of its row 0, which puts the lanes of `bulk` after the others. */
  readonly firstRank: number;
  /** Its position among all the lanes. Undefined while it has nothing due. */
  turn: LaneTurn | undefined;
}

/** `rank` is never later than that of the lane's first job, and is corrected when the turn comes up. */
interface LaneTurn {
  readonly lane: ReadyLane;
  readonly rank: number;
}

export interface Selection {
  readonly queues: Queues;
  skips(queue: string, task: string): boolean;
  readonly jobs: Pick<Skip, "reasons" | "reasonFor"> | undefined;
}

const AFTER_EVERY_ROW = 2 ** 32;
/** Jobs that are due later than this stay out of the index, until a later pass over the table finds them. */
const LOOK_AHEAD = MINUTE;

/** A queue's turn: lower goes first, and equals go by age. -1 is a queue that was not asked for. */
export function priorityOf(queue: string, queues: Queues): number {
  return queues === undefined ? Number(isBulkQueue(queue)) : queues.indexOf(queue);
}

/**
 * Finds the next job without a scan. Each task of each queue has its own lane, so skipping a task with
 * 100,000 jobs costs nothing. Rows are never searched for: a stale one is dropped when it reaches the front.
 */
export class ReadyIndex {
  readonly #state: QueueState;
  readonly #table: JobTable;
  readonly #lanes = new Map<number | string, ReadyLane>();
  readonly #lanesOfQueue = new Map<string, ReadyLane[]>();
  readonly #turns = new Heap<LaneTurn>(({ rank }) => rank);
  readonly #notYetDue = new Heap<{ row: number; dueAt: number }>(({ dueAt }) => dueAt);
  /** Every job that is due by this time has been offered. */
  #horizon = -Infinity;

  constructor(state: QueueState) {
    this.#state = state;
    this.#table = state.table;
    state.onUnleased = (row) => this.#offer(row);
  }

  /** The row of the job to run next. It stays next until it is leased. */
  next(selection: Selection, now: number): number | undefined {
    this.#recall(now);
    if (selection.queues === undefined) return this.#nextOfAll(selection, now);
    for (const queue of selection.queues) {
      let oldest = Infinity;
      for (const lane of this.#lanesOfQueue.get(queue) ?? [])
        if (!isSkipped(lane, selection)) oldest = Math.min(oldest, this.#front(lane, selection, now) ?? Infinity);
      if (oldest < Infinity) return oldest;
    }
    return undefined;
  }

  #nextOfAll(selection: Selection, now: number): number | undefined {
    const skipped: LaneTurn[] = [];
    try {
      for (let turn = this.#turns.first; turn !== undefined; turn = this.#turns.first) {
        const { lane, rank } = turn;
        const isOpen = lane.turn === turn && !isSkipped(lane, selection);
        const front = isOpen ? this.#front(lane, selection, now) : undefined;
        if (front !== undefined && lane.firstRank + front === rank) return front;
        // Setting a job aside can give another lane a turn of the same rank. This turn then comes up again.
        if (this.#turns.first !== turn) continue;
        this.#turns.dropFirst();
        if (isOpen) this.#giveTurn(lane, front);
        else if (lane.turn === turn) skipped.push(turn);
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

  #offer(row: number, reason?: string): void {
    if (!this.#isClaimable(row) || this.#table.dueAt(row) > this.#horizon) return;
    const lane = this.#laneOf(row, reason);
    lane.rows.add(row);
    if (lane.firstRank + row < (lane.turn?.rank ?? Infinity)) this.#giveTurn(lane, row);
  }

  #laneOf(row: number, reason: string | undefined): ReadyLane {
    const number = this.#table.columns.lane[row] as number;
    const key = reason === undefined ? number : `${number} ${reason}`;
    let lane = this.#lanes.get(key);
    if (lane === undefined) {
      const { queue, task } = this.#table.laneOf(row);
      const firstRank = priorityOf(queue, undefined) * AFTER_EVERY_ROW;
      lane = { key, queue, task, reason, rows: new Heap<number>((row) => row), firstRank, turn: undefined };
      this.#lanes.set(key, lane);
      if (!this.#lanesOfQueue.has(queue)) this.#lanesOfQueue.set(queue, []);
      this.#lanesOfQueue.get(queue)?.push(lane);
    }
    return lane;
  }

  #giveTurn(lane: ReadyLane, front: number | undefined): void {
    lane.turn = front === undefined ? undefined : { lane, rank: lane.firstRank + front };
    if (lane.turn) this.#turns.add(lane.turn);
  }

  /** Puts in their lanes the rows that have come due. */
  #recall(now: number): void {
    if (now > this.#horizon) this.#extendHorizon(now + LOOK_AHEAD);
    for (let first = this.#notYetDue.first; first && first.dueAt <= now; first = this.#notYetDue.first) {
      this.#notYetDue.dropFirst();
      this.#offer(first.row);
    }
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

  #front(lane: ReadyLane, { jobs }: Selection, now: number): number | undefined {
    const { rows } = lane;
    for (let row = rows.first; row !== undefined; rows.dropFirst(), row = rows.first) {
      if (!this.#isClaimable(row)) continue;
      const dueAt = this.#table.dueAt(row);
      const reason = dueAt <= now && jobs?.reasons.size ? jobs.reasonFor(this.#state.jobAt(row)) : undefined;
      if (dueAt > now) this.#notYetDue.add({ row, dueAt });
      else if (reason !== undefined) this.#offer(row, reason);
      else return row;
    }
    if (lane.reason !== undefined) this.#forget(lane);
    return undefined;
  }

  /** Reasons come and go, so their lanes must not pile up in a run that lasts for months. */
  #forget(lane: ReadyLane): void {
    this.#lanes.delete(lane.key);
    this.#lanesOfQueue.set(lane.queue, this.#lanesOfQueue.get(lane.queue)?.filter((other) => other !== lane) ?? []);
  }
}

function isSkipped({ queue, task, reason }: ReadyLane, { skips, jobs }: Selection): boolean {
  return skips(queue, task) || (reason !== undefined && jobs?.reasons.has(reason) === true);
}
