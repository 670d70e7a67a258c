// What the file store answers to `list`, `count` and `history`.
import type { HistoryFilter, JobFilter, ListedJob, QueueCount, Queues } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import { dueAt, JOB_STATES, type JobState, restingState } from "../../model/job.js";
import { withAttemptCounted } from "./claims.js";
import { priorityOf } from "./ready-index.js";
import type { FileLease, QueueState } from "./state.js";

const RUN_ORDER: readonly JobState[] = ["running", "pending", "delayed", "failed"];

type IsLive = (lease: FileLease) => boolean;

/** In the order in which they would run. */
export function listJobs(state: QueueState, filter: JobFilter, isLive: IsLive): ListedJob[] {
  const turn = ({ job, state }: ListedJob): number =>
    state === "delayed" ? dueAt(job) : state === "pending" ? priorityOf(job.queue, filter.queues) : 0;
  return [...matching(state, filter, isLive)].sort(
    (a, b) => RUN_ORDER.indexOf(a.state) - RUN_ORDER.indexOf(b.state) || turn(a) - turn(b),
  );
}

export function countJobs(state: QueueState, queues: Queues, isLive: IsLive): QueueCount[] {
  const counts = new Map<string, QueueCount>();
  for (const { job, state: jobState } of matching(state, { queues }, isLive)) {
    const count = counts.get(job.queue) ?? { queue: job.queue, pending: 0, delayed: 0, running: 0, failed: 0 };
    counts.set(job.queue, count);
    count[jobState]++;
    if (jobState !== "pending") continue;
    count.oldestDueAt = Math.min(count.oldestDueAt ?? Number.POSITIVE_INFINITY, Math.max(dueAt(job), job.createdAt));
  }
  return [...counts.values()].sort((a, b) => priorityOf(a.queue, queues) - priorityOf(b.queue, queues));
}

/** `sources` overlap after a checkpoint that was cut short, or one that happened while they were being read. */
export function* filterHistory(
  sources: Iterable<HistoryEntry>[],
  { queues, since = 0, id }: HistoryFilter,
): Generator<HistoryEntry> {
  const seen = new Set<string>();
  for (const source of sources) {
    for (const entry of source) {
      if (entry.finishedAt < since || (id !== undefined && entry.id !== id) || priorityOf(entry.queue, queues) === -1)
        continue;
      const identity = `${entry.finishedAt} ${entry.state} ${entry.id}`;
      if (!seen.has(identity)) yield entry;
      seen.add(identity);
    }
  }
}

function* matching(
  state: QueueState,
  { queues, states = JOB_STATES, ids }: JobFilter,
  isLive: IsLive,
): Generator<ListedJob> {
  const now = Date.now();
  const slots = ids
    ? [...new Set(ids)].flatMap((id) => state.slots.get(id) ?? []).sort((a, b) => a.position - b.position)
    : state.slots.values();
  for (const { job, lease } of slots) {
    const jobState = lease && isLive(lease) ? "running" : restingState(job, now);
    if (priorityOf(job.queue, queues) === -1 || !states.includes(jobState)) continue;
    yield { job: lease ? withAttemptCounted(job) : job, state: jobState };
  }
}
