import type { Queues, Skip } from "../../model/driver.js";
import { queueRank } from "../../model/queues.js";
import { MINUTE } from "../../util/duration.js";
import { Heap } from "./heap.js";
import { FAILED, GONE, type JobTable, type Lane, LEASED, UNREPORTED } from "./index/job-table.js";
import type { QueueState } from "./state.js";

interface ReadyLane extends Lane {
  /** Set for a lane of jobs that were set aside. It is skipped for as long as this reason stands. */
  readonly reason: string | undefined;
  readonly rows: Heap<number>;
}

export interface Selection {
  readonly queues: Queues;
  skips(queue: string, task: string): boolean;
  readonly jobs: Pick<Skip, "reasons" | "reasonFor"> | undefined;
}

/** Jobs that are due later than this stay out of the index, until a later pass over the table finds them. */
const LOOK_AHEAD_MS = MINUTE;

/** A queue's priority: lower goes first, and equals go by age. -1 is a queue that was not asked for. */
export function priorityOf(queue: string, queues: Queues): number {
  return queues === undefined ? queueRank(queue) : queues.indexOf(queue);
}

/**
 * Finds the next job without a pass over the jobs. Each task of each queue has its own lane, so skipping a task with
 * 100,000 jobs costs nothing. Rows are never searched for: a stale one is dropped when it reaches the front.
 */
export class ReadyIndex {
  readonly #state: QueueState;
  readonly #table: JobTable;
  /** By the table's lane number, and any reason. Empty lanes are dropped, so that a long run does not pile them up. */
  readonly #lanes = new Map<number | string, ReadyLane>();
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
    this.#offerDueRows(now);
    const { jobs } = selection;
    for (let lane = this.#firstLane(selection); lane; lane = this.#firstLane(selection)) {
      const row = lane.rows.first as number;
      const dueAt = this.#table.dueAt(row);
      if (this.#isClaimable(row) && dueAt <= now) {
        const reason = jobs?.reasons.size ? jobs.reasonFor(this.#state.jobAt(row)) : undefined;
        if (reason === undefined) return row;
        this.#offer(row, reason);
      } else if (this.#isClaimable(row)) this.#notYetDue.add({ row, dueAt });
      lane.rows.dropFirst();
    }
    return undefined;
  }

  /** Of the lanes that are not skipped, the one whose first row would run first. */
  #firstLane(selection: Selection): ReadyLane | undefined {
    let best: { lane: ReadyLane; priority: number; row: number } | undefined;
    for (const [key, lane] of this.#lanes) {
      const row = lane.rows.first;
      const priority = priorityOf(lane.queue, selection.queues);
      if (row === undefined) this.#lanes.delete(key);
      else if (priority === -1 || (best && (priority - best.priority || row - best.row) > 0)) continue;
      else if (!isSkipped(lane, selection)) best = { lane, priority, row };
    }
    return best?.lane;
  }

  #isClaimable(row: number): boolean {
    const table = this.#table;
    return !table.has(row, GONE | LEASED) && (!table.has(row, FAILED) || table.has(row, UNREPORTED));
  }

  #offer(row: number, reason?: string): void {
    if (!this.#isClaimable(row) || this.#table.dueAt(row) > this.#horizon) return;
    const number = this.#table.columns.lane[row] as number;
    const key = reason === undefined ? number : `${number} ${reason}`;
    if (!this.#lanes.has(key))
      this.#lanes.set(key, { ...this.#table.laneOf(row), reason, rows: new Heap<number>((row) => row) });
    this.#lanes.get(key)?.rows.add(row);
  }

  #offerDueRows(now: number): void {
    if (now > this.#horizon) this.#extendHorizon(now + LOOK_AHEAD_MS);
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
}

function isSkipped({ queue, task, reason }: ReadyLane, { skips, jobs }: Selection): boolean {
  return skips(queue, task) || (reason !== undefined && jobs?.reasons.has(reason) === true);
}
