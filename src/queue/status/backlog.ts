import { skimJobs } from "../../drivers/capabilities.js";
import type { Driver, ListedJob, QueueCount } from "../../model/driver.js";
import { dueAt, taskKey } from "../../model/job.js";
import type { TaskSource } from "../../model/task.js";
import type { HoldNote, NoSlotNote, Notes } from "../../worker/notes.js";
import { HoldFinder } from "./hold-finder.js";
import { RateForecast, type RateWait, routeOf } from "./rate-waits.js";

/** For each hold and rate limit that is in the way, since when a job has waited for it. Undefined stands for neither. */
export type Backlog = Map<HoldNote | RateWait | undefined, number>;

/** The longest waits are at the front of a queue, so this many jobs of each state are enough to find them. */
const FRONT = 500;

export class BacklogReader {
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
