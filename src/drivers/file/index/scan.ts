// Passes over the whole table, which sort its rows by state and count them.
import type { JobFilter, QueueCount, Queues } from "../../../model/driver.js";
import { JOB_STATES, type JobState } from "../../../model/job.js";
import { priorityOf } from "../ready-index.js";
import type { QueueState } from "../state.js";
import { FAILED, GONE, LEASED, RETRIED } from "./job-table.js";

export type RowsByState = Record<JobState, Uint32Array>;

/** What decides each job's state, beside the table. */
export interface Moment {
  readonly now: number;
  readonly running: ReadonlySet<number>;
}

export function sortRows(state: QueueState, filter: JobFilter, moment: Moment): RowsByState {
  const { lanes, columns } = state.table;
  const { lane, dueAt } = columns;
  const rowsIn = matchingRows(state, filter, moment);
  const priorities = lanes.map(({ queue }) => priorityOf(queue, filter.queues));
  sortBy(rowsIn.pending, (row) => priorities[lane[row] as number] as number);
  sortBy(rowsIn.delayed, (row) => dueAt[row] as number);
  return rowsIn;
}

/** The rows are mostly in order already, and to find that out is far quicker than a sort. */
function sortBy(rows: Uint32Array, rank: (row: number) => number): void {
  let at = 1;
  while (at < rows.length && rank(rows[at - 1] as number) <= rank(rows[at] as number)) at++;
  if (at < rows.length) rows.set(Array.from(rows).sort((a, b) => rank(a) - rank(b)));
}

export function countRows(state: QueueState, queues: Queues, moment: Moment): QueueCount[] {
  const { lanes, columns } = state.table;
  const { lane, dueAt, createdAt } = columns;
  const rowsIn = matchingRows(state, { queues }, moment);
  const counts = new Map<string, QueueCount>(
    lanes.map(({ queue }) => [queue, { queue, pending: 0, delayed: 0, running: 0, failed: 0 }]),
  );
  for (const jobState of JOB_STATES) {
    const rows = rowsIn[jobState];
    const jobs = new Uint32Array(lanes.length);
    const oldest = new Float64Array(lanes.length).fill(Infinity);
    for (let at = 0; at < rows.length; at++) {
      const row = rows[at] as number;
      const number = lane[row] as number;
      jobs[number] = (jobs[number] as number) + 1;
      oldest[number] = Math.min(oldest[number] as number, Math.max(dueAt[row] as number, createdAt[row] as number));
    }
    for (const [number, { queue }] of lanes.entries()) {
      if (jobs[number] === 0) continue;
      const count = counts.get(queue) as QueueCount;
      count[jobState] += jobs[number] as number;
      if (jobState === "pending") count.oldestDueAt = Math.min(count.oldestDueAt ?? Infinity, oldest[number] as number);
    }
  }
  return [...counts.values()]
    .filter((count) => JOB_STATES.some((name) => count[name] > 0))
    .sort((a, b) => priorityOf(a.queue, queues) - priorityOf(b.queue, queues));
}

/** In queue order, from the table alone. This loop runs for every job, so it keeps to typed arrays. */
export function matchingRows(
  state: QueueState,
  { queues, states = JOB_STATES, ids, skipScheduled, mailing, task }: JobFilter,
  { now, running }: Moment,
): RowsByState {
  const { table } = state;
  const chosen = ids && [...new Set(ids)].flatMap((id) => state.rowOf(id) ?? []).sort((a, b) => a - b);
  const { flags, lane, dueAt } = table.columns;
  const isWanted = table.lanes.map(
    (its) =>
      priorityOf(its.queue, queues) !== -1 &&
      (mailing ?? its.mailing) === its.mailing &&
      (task ?? its.task) === its.task,
  );
  const total = chosen?.length ?? table.rows;
  const [inRunning, pending, delayed, failed] = [new Rows(total), new Rows(total), new Rows(total), new Rows(total)];
  for (let at = 0; at < total; at++) {
    const row = chosen === undefined ? at : (chosen[at] as number);
    const marks = flags[row] as number;
    if (marks & GONE || !isWanted[lane[row] as number]) continue;
    if (marks & LEASED && running.has(row)) inRunning.add(row);
    else if (marks & FAILED) failed.add(row);
    else if ((dueAt[row] as number) <= now) pending.add(row);
    else if (!skipScheduled || marks & RETRIED) delayed.add(row);
  }
  const ifAsked = (name: JobState, rows: Rows): Uint32Array => (states.includes(name) ? rows.all : new Uint32Array());
  return {
    running: ifAsked("running", inRunning),
    pending: ifAsked("pending", pending),
    delayed: ifAsked("delayed", delayed),
    failed: ifAsked("failed", failed),
  };
}

/** A list of row numbers that takes its memory once it has a first. */
class Rows {
  #rows: Uint32Array | undefined;
  #length = 0;

  constructor(readonly capacity: number) {}

  get all(): Uint32Array {
    return this.#rows?.subarray(0, this.#length) ?? new Uint32Array();
  }

  add(row: number): void {
    this.#rows ??= new Uint32Array(this.capacity);
    this.#rows[this.#length++] = row;
  }
}
