// What the file store answers to `list`, `count` and `history`.
import type { HistoryFilter, JobFilter, ListedJob, MailingCount, QueueCount, Queues } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import { JOB_STATES, type JobState } from "../../model/job.js";
import { countInMailing } from "../../model/mailing.js";
import type { FileLease } from "./changes.js";
import { withAttemptCounted } from "./claims.js";
import { remembered } from "./index/answers.js";
import { FAILED } from "./index/job-table.js";
import { countRows, type Moment, matchingRows, type RowsByState, sortRows } from "./index/scan.js";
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

/** In the order in which they would run. */
export function listJobs(state: QueueState, { offset = 0, ...filter }: JobFilter, isLive: IsLive): Listing {
  const moment = momentOf(state, isLive);
  const sort = (): RowsByState => sortRows(state, filter, moment);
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

export function countMailings(state: QueueState, queues: Queues, isLive: IsLive): MailingCount[] {
  const { table } = state;
  const counts = new Map<string, MailingCount>();
  const rowsIn = matchingRows(state, { queues }, momentOf(state, isLive));
  for (const jobState of JOB_STATES) {
    for (const row of rowsIn[jobState]) {
      const { mailing } = table.laneOf(row);
      if (mailing !== undefined) countInMailing(counts, mailing, jobState, table.columns.createdAt[row] as number);
    }
  }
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
