// Which waits are too long.

import { skimJobs } from "../../drivers/capabilities.js";
import type { Driver, ListedJob, QueueCount } from "../../model/driver.js";
import { dueAt, isBulkQueue, taskKey } from "../../model/job.js";
import type { TaskSource } from "../../model/task.js";
import { type HoldNote, type NoSlotNote, Notes } from "../../worker/notes.js";
import type { Connection } from "../wiring/connection.js";
import { readConditions, runsHaveStopped } from "./conditions.js";
import { HoldFinder } from "./hold-finder.js";
import { RateForecast, type RateWait, routeOf } from "./rate-waits.js";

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

/** For each hold and rate limit that is in the way, since when a job has waited for it. Undefined stands for neither. */
type Backlog = Map<HoldNote | RateWait | undefined, number>;

/** The longest waits are at the front of a queue, so this many jobs of each state are enough to find them. */
const FRONT = 500;

class BacklogReader {
  readonly #holds: HoldFinder;

  /** A rate limit explains a wait if it has had no free slot at some time since `cutoff`. */
  constructor(
    readonly tasks: TaskSource,
    readonly notes: Notes,
    readonly cutoff: number,
  ) {
    this.#holds = new HoldFinder(tasks, notes);
  }

  async fromJobs(driver: Driver, { queue, oldestDueAt = 0 }: QueueCount): Promise<Backlog> {
    const backlog: Backlog = new Map();
    const forecast = new RateForecast(this.tasks, this.notes);
    const wasFull = new Set(this.#turnedAway().map(({ task }) => task));
    const rateWaits = new Map<string, RateWait | undefined>();
    for await (const { job, state } of this.#front(driver, queue)) {
      const task = routeOf(this.tasks, job);
      const key = taskKey(task?.name ?? job.taskName);
      if (task?.policy.rateLimit && !rateWaits.has(key)) {
        const until = forecast.nextSlotAt(task, queue);
        rateWaits.set(key, until > Date.now() || wasFull.has(key) ? { task: task.name, queue, until } : undefined);
      }
      const holds = this.#holds.holding(job);
      // A job's own delay and its backoffs are not waiting. Another producer's delay shows only in `oldestDueAt`.
      // Nor is a deferral, unless a hold is in the way too.
      const postponed = job.postponed?.cause === "refusal" && holds.length === 0 ? undefined : job.postponed;
      if (state === "delayed" && !postponed) continue;
      const since = postponed?.since ?? Math.max(job.createdAt, dueAt(job), state === "pending" ? oldestDueAt : 0);
      for (const cause of holds.length > 0 || state === "running" ? holds : [rateWaits.get(key)])
        backlog.set(cause, Math.min(backlog.get(cause) ?? Infinity, since));
    }
    return backlog;
  }

  /** A broker cannot list its jobs. Nor can they be removed from it, so those that a note speaks of are still there. */
  fromNotes({ queue, pending, delayed }: QueueCount): Backlog {
    const backlog: Backlog = new Map();
    if (pending + delayed === 0) return backlog;
    for (const hold of this.#holds.all) if ((hold.queue ?? queue) === queue) backlog.set(hold, hold.since);
    for (const { task, since, slotAt, until } of this.#turnedAway().filter((note) => note.queue === queue))
      backlog.set(
        { task: this.tasks.find(task)?.name ?? task, queue, until: slotAt > Date.now() ? slotAt : until },
        until > Date.now() ? since : Infinity,
      );
    return backlog;
  }

  #turnedAway(): NoSlotNote[] {
    return [...this.notes.all("noSlot").values()].filter(({ until }) => until >= this.cutoff);
  }

  async *#front(driver: Driver, queue: string): AsyncGenerator<ListedJob> {
    for (const states of [["running", "pending"], ["delayed"]] as const) {
      let read = 0;
      for await (const listed of skimJobs(driver, { queues: [queue], states, skipScheduled: true })) {
        if (listed.state !== "delayed" || listed.job.postponed) yield listed;
        // Only the whole queue can show that a hold has no job left.
        if (
          ++read >= FRONT &&
          this.#holds.all.every((hold) => (hold.queue ?? queue) !== queue || this.#holds.met.has(hold))
        )
          break;
      }
    }
  }
}
