// What the file store answers to `list`, `count` and `history`.
import type { HistoryFilter, JobFilter, ListedJob, MailingCount, QueueCount, Queues } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import { JOB_STATES, type JobState } from "../../model/job.js";
import { countInMailing } from "../../model/mailing.js";
import type { FileLease } from "./changes.js";
import { withAttemptCounted } from "./claims.js";
import { remembered } from "./index/answers.js";
import { FAILED, GONE, LEASED, RETRIED } from "./index/job-table.js";
import { priorityOf } from "./ready-index.js";
import type { QueueState } from "./state.js";

const RUN_ORDER: readonly JobState[] = ["running", "pending", "delayed", "failed"];
/** A repeat follows its original within one checkpoint's entries, which are fewer than this. */
const REPEAT_DISTANCE = 200_000;

type IsLive = (lease: FileLease) => boolean;

/** The jobs as they were when the listing was made. Each is read from disk only when its turn comes. */
export interface Listing {
  readonly jobs: Iterable<ListedJob>;
  release(): void;
}

/** What decides each job's state, beside the table. */
interface Moment {
  readonly now: number;
  readonly running: ReadonlySet<number>;
}

/** In the order in which they would run. */
export function listJobs(state: QueueState, { offset = 0, ...filter }: JobFilter, isLive: IsLive): Listing {
  const moment = momentOf(state, isLive);
  const sort = (): Record<JobState, number[]> => sortRows(state, filter, moment);
  const rowsIn = filter.ids ? sort() : remembered(state, moment, filter, sort);
  const leased = new Set([...state.leases.values()].map(({ row }) => row));
  const { jobAt, release } = state.freeze();
  function* jobs(): Generator<ListedJob> {
    let toSkip = offset;
    for (const jobState of RUN_ORDER) {
      const rows = rowsIn[jobState];
      for (let at = toSkip; at < rows.length; at++) {
        const row = rows[at] as number;
        yield { job: leased.has(row) ? withAttemptCounted(jobAt(row)) : jobAt(row), state: jobState };
      }
      toSkip = Math.max(0, toSkip - rows.length);
    }
  }
  return { jobs: jobs(), release };
}

export function countJobs(state: QueueState, queues: Queues, isLive: IsLive): QueueCount[] {
  const moment = momentOf(state, isLive);
  return remembered(state, moment, ["count", queues], () => countRows(state, queues, moment)).map((count) => ({
    ...count,
  }));
}

function momentOf(state: QueueState, isLive: IsLive): Moment {
  const running = new Set([...state.leases.values()].filter(({ lease }) => isLive(lease)).map(({ row }) => row));
  return { now: Date.now(), running };
}

function sortRows(state: QueueState, filter: JobFilter, moment: Moment): Record<JobState, number[]> {
  const { table } = state;
  const rowsIn: Record<JobState, number[]> = { running: [], pending: [], delayed: [], failed: [] };
  forEachMatch(state, filter, moment, (row, jobState) => rowsIn[jobState].push(row));
  const priorities = table.lanes.map(({ queue }) => priorityOf(queue, filter.queues));
  const priority = (row: number): number => priorities[table.columns.lane[row] as number] as number;
  rowsIn.pending.sort((a, b) => priority(a) - priority(b));
  rowsIn.delayed.sort((a, b) => table.dueAt(a) - table.dueAt(b));
  return rowsIn;
}

function countRows(state: QueueState, queues: Queues, moment: Moment): QueueCount[] {
  const { table } = state;
  const counts = new Map<string, QueueCount>();
  forEachMatch(state, { queues }, moment, (row, jobState) => {
    const { queue } = table.laneOf(row);
    let count = counts.get(queue);
    if (count === undefined) {
      count = { queue, pending: 0, delayed: 0, running: 0, failed: 0 };
      counts.set(queue, count);
    }
    count[jobState]++;
    if (jobState !== "pending") return;
    const dueSince = Math.max(table.dueAt(row), table.columns.createdAt[row] as number);
    count.oldestDueAt = Math.min(count.oldestDueAt ?? Infinity, dueSince);
  });
  return [...counts.values()].sort((a, b) => priorityOf(a.queue, queues) - priorityOf(b.queue, queues));
}

export function countMailings(state: QueueState, queues: Queues, isLive: IsLive): MailingCount[] {
  const { table } = state;
  const counts = new Map<string, MailingCount>();
  forEachMatch(state, { queues }, momentOf(state, isLive), (row, jobState) => {
    const { mailing } = table.laneOf(row);
    if (mailing !== undefined) countInMailing(counts, mailing, jobState, table.columns.createdAt[row] as number);
  });
  return [...counts.values()];
}

/** `sources` overlap after a checkpoint that was cut short, or one that happened while they were being read. */
export function* filterHistory(
  sources: Iterable<HistoryEntry>[],
  { queues, since = 0, id }: HistoryFilter,
): Generator<HistoryEntry> {
  let [seen, seenEarlier] = [new Set<string>(), new Set<string>()];
  for (const source of sources) {
    for (const entry of source) {
      if (entry.finishedAt < since || (id !== undefined && entry.id !== id) || priorityOf(entry.queue, queues) === -1)
        continue;
      const identity = [entry.finishedAt, entry.state, entry.id].join(" ");
      if (!seen.has(identity) && !seenEarlier.has(identity)) yield entry;
      if (seen.add(identity).size === REPEAT_DISTANCE) [seen, seenEarlier] = [new Set(), seen];
    }
  }
}

/** The state of a job that no worker holds, as `restingState` gives it. */
export function unleasedState({ table }: QueueState, row: number, now: number): JobState {
  if (table.has(row, FAILED)) return "failed";
  return table.dueAt(row) > now ? "delayed" : "pending";
}

/** In queue order, from the table alone. */
function forEachMatch(
  state: QueueState,
  { queues, states = JOB_STATES, ids, skipScheduled, mailing, task }: JobFilter,
  { now, running }: Moment,
  visit: (row: number, state: JobState) => void,
): void {
  const { table } = state;
  const isWanted = table.lanes.map(
    (lane) =>
      priorityOf(lane.queue, queues) !== -1 &&
      (mailing === undefined || lane.mailing === mailing) &&
      (task === undefined || lane.task === task),
  );
  const consider = (row: number): void => {
    if (table.has(row, GONE) || !isWanted[table.columns.lane[row] as number]) return;
    const jobState = table.has(row, LEASED) && running.has(row) ? "running" : unleasedState(state, row, now);
    if (skipScheduled && jobState === "delayed" && !table.has(row, RETRIED)) return;
    if (states.includes(jobState)) visit(row, jobState);
  };
  if (ids === undefined) for (let row = 0; row < table.rows; row++) consider(row);
  else for (const row of [...new Set(ids)].flatMap((id) => state.rowOf(id) ?? []).sort((a, b) => a - b)) consider(row);
}
