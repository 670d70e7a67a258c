// Which waits are too long.
import type { QueueCount } from "../../model/driver.js";
import { isBulkQueue } from "../../model/job.js";
import { type HoldNote, Notes } from "../../worker/notes.js";
import type { Connection } from "../wiring/connection.js";
import { BacklogReader } from "./backlog.js";
import { readConditions, runsHaveStopped } from "./conditions.js";
import type { RateWait } from "./rate-waits.js";

export interface OverdueWait {
  readonly queue: string;
  /** Undefined where the backend cannot tell, and nothing has ever run. */
  readonly since: number | undefined;
  readonly cause: "pause" | "no runs" | "backlog" | HoldNote | RateWait;
}

export interface Waiting {
  /** The waits that are longer than `maxAge`: for each queue, the longest for each cause. */
  readonly overdue: OverdueWait[];
  /** Those that still have jobs to hold. A hold's note can outlive them. */
  readonly holds: HoldNote[];
  readonly rateWaits: RateWait[];
}

export async function readWaiting(connection: Connection, counts: QueueCount[], maxAge: number): Promise<Waiting> {
  const { tasks, capabilities } = connection;
  const driver = await connection.driver();
  const cutoff = Date.now() - maxAge;
  const reader = new BacklogReader(tasks, await Notes.read(driver), cutoff);
  const overdue: OverdueWait[] = [];
  const holds = new Set<HoldNote>();
  const rateWaits: RateWait[] = [];
  // Only a broker notes when it first sent to a queue, and on Redis asking would cost a scan.
  const found = capabilities.listsWaitingJobs ? [] : await driver.findQueues?.();
  for (const count of counts) {
    const { queue } = count;
    const conditions = await readConditions({ driver, queues: [queue] });
    const runsStopped = runsHaveStopped(conditions, maxAge);
    const stoppage = conditions.pauses.length > 0 ? "pause" : runsStopped ? "no runs" : undefined;
    const backlog = capabilities.listsWaitingJobs ? await reader.fromJobs(driver, count) : reader.fromNotes(count);
    const firstSentAt = found?.find((destination) => destination.queue === queue)?.firstSentAt;
    const unrunSince = runsStopped ? (conditions.lastRunAt ?? firstSentAt ?? 0) : Infinity;
    const idleSince = Math.min(unrunSince, ...conditions.pauses.map(({ since }) => since));
    const late: OverdueWait[] = [];
    let unexplainedSince = backlog.get(undefined) ?? Infinity;
    let isPaced = false;
    for (const [cause, since] of backlog) {
      if (cause === undefined) continue;
      if ("reason" in cause) holds.add(cause);
      else if (cause.until > Date.now()) rateWaits.push(cause);
      if (!("reason" in cause) && stoppage) unexplainedSince = Math.min(unexplainedSince, since);
      // A mailing is meant to wait for its rate limit.
      else if (!("reason" in cause) && isBulkQueue(queue)) isPaced = true;
      else if (since < cutoff) late.push({ queue, since, cause });
    }
    // The count knows the oldest job of all, but not which obstacle is that job's.
    if (stoppage || (late.length === 0 && !isPaced))
      unexplainedSince = Math.min(unexplainedSince, waitingSince(count, idleSince));
    if (unexplainedSince < cutoff)
      overdue.push({ queue, since: unexplainedSince || undefined, cause: stoppage ?? "backlog" });
    overdue.push(...late);
  }
  return { overdue, holds: [...holds], rateWaits };
}

/** Where the backend cannot tell a job's age, it is taken to have waited for as long as the queue has been idle. */
export function waitingSince({ pending, oldestDueAt }: QueueCount, idleSince: number): number {
  return pending === 0 ? Infinity : (oldestDueAt ?? idleSince);
}
