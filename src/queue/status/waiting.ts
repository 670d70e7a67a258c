// How long each queue's jobs have been kept waiting, and why. A wait for a rate limit does not count.
import type { Driver, QueueCount } from "../../model/driver.js";
import { taskKey } from "../../model/job.js";
import type { RateLimit } from "../../model/policy.js";
import { MINUTE } from "../../util/duration.js";
import { freeSlots } from "../../worker/limits/rate-window.js";
import { type HoldNote, type RateNote, SharedState } from "../../worker/shared-state.js";
import type { Connection } from "../wiring/connection.js";
import { type Backlog, readBacklogs } from "./backlog.js";
import { type Conditions, readConditions } from "./conditions.js";

export interface Wait {
  readonly queue: string;
  /** Undefined where the backend cannot tell, and nothing has ever run. */
  readonly since: number | undefined;
  readonly cause: "pause" | "no runs" | "backlog" | HoldNote;
}

export interface Waiting {
  /** Those that are longer than `maxAge`. */
  readonly overdue: Wait[];
  /** Those that still have jobs to hold. A hold's note can outlive them. */
  readonly holds: HoldNote[];
}

interface Pace {
  readonly task: string;
  readonly limit: RateLimit;
  readonly starts: RateNote;
}

/** A live run says so once a minute. */
const SHORTEST_SILENCE = 2 * MINUTE;

export async function readWaiting(connection: Connection, count: QueueCount, maxAge: number): Promise<Waiting> {
  const { queue } = count;
  const driver = await connection.driver();
  const conditions = await readConditions({ driver, queues: [queue] });
  const limits = connection.tasks.all().some(({ policy }) => policy.rateLimit);
  const backlogs = limits || conditions.holds.length > 0 ? await readBacklogs(driver, count) : undefined;
  const holds = conditions.holds.filter(
    ({ task }) => backlogs?.has(taskKey(task)) ?? count.pending + count.delayed > 0,
  );

  const now = Date.now();
  const runsStopped = (conditions.lastRunAt ?? 0) < now - Math.max(maxAge, SHORTEST_SILENCE);
  const cause = conditions.pauses.length > 0 ? "pause" : runsStopped ? "no runs" : "backlog";
  let since = dueSince(count, conditions, runsStopped);
  if (backlogs && cause !== "backlog") {
    for (const { putBackSince } of backlogs.values()) since = Math.min(since, putBackSince);
  } else if (backlogs) {
    const notes = await new SharedState(driver).refresh();
    since = Infinity;
    for (const [task, backlog] of backlogs) {
      if (backlog.dueSince >= now - maxAge) continue;
      const limit = connection.tasks.find(task)?.policy.rateLimit;
      const pace = limit && { task, limit, starts: notes.get("rate", task) ?? [] };
      if (!pace || !(await isPaced(driver, backlog, pace, now - maxAge))) since = Math.min(since, backlog.dueSince);
    }
  }

  // On a server a held job is put back again and again, so only the hold's own age shows how long it has waited.
  const held = holds.map((hold): Wait => {
    const backlog = backlogs?.get(taskKey(hold.task));
    const heldSince = Math.max(hold.since, backlog?.readySince ?? 0);
    return { queue, since: Math.min(heldSince, backlog?.dueSince ?? Infinity), cause: hold };
  });
  const isOverdue = (wait: Wait): boolean => (wait.since ?? 0) < now - maxAge;
  const overdue = held.filter(isOverdue);
  const rest: Wait = { queue, since: since || undefined, cause };
  if (isOverdue(rest) && (cause !== "backlog" || overdue.length === 0)) overdue.unshift(rest);
  return { overdue, holds };
}

/** Where the backend cannot tell a job's age, it is taken to have waited since jobs were last being run. */
function dueSince(
  { pending, oldestDueAt }: QueueCount,
  { pauses, lastRunAt }: Conditions,
  runsStopped: boolean,
): number {
  if (pending === 0) return Infinity;
  return oldestDueAt ?? Math.min(runsStopped ? (lastRunAt ?? 0) : Infinity, ...pauses.map(({ since }) => since));
}

/** Whether the limit explains a wait: its slots are being used, and since `cutoff` there were more jobs than slots. */
async function isPaced(
  driver: Driver,
  { jobs }: Backlog,
  { task, limit, starts }: Pace,
  cutoff: number,
): Promise<boolean> {
  const [lastStartAt = 0] = starts.at(-1) ?? [];
  if (lastStartAt + limit.window < cutoff) return false;
  if (jobs > freeSlots(starts, limit)) return true;
  // The last batch of a backlog fits the limit. The starts that kept it waiting are gone from the note by then.
  let demand = jobs;
  for await (const { taskName } of driver.history({ queues: undefined, since: cutoff - limit.window })) {
    if (taskKey(taskName) === task && ++demand > limit.jobs) return true;
  }
  return false;
}
