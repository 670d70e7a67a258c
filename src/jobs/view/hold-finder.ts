import { type JobRecord, lastError } from "../../model/job.js";
import { routeKey, routeNameOf } from "../../model/route.js";
import type { TaskSource } from "../../model/task.js";
import type { HoldNote } from "../../state/holds.js";
import { Holds, holdForUsers } from "../../state/holds.js";
import { Notes } from "../../state/notes.js";
import type { Connection } from "../connection/connection.js";
import { routeOf } from "./rate-waits.js";

/** Matches waiting jobs to holds. A hold can outlive its jobs, so `met` has only the holds that matched a job. */
export class HoldFinder {
  readonly all: readonly HoldNote[];
  readonly met = new Set<HoldNote>();
  readonly #tasks: TaskSource;
  /** A missing setting is recorded in each job that lacks it. By reason. */
  readonly #missingSettings = new Map<string, HoldNote>();

  constructor(tasks: TaskSource, holds: readonly HoldNote[]) {
    this.all = holds;
    this.#tasks = tasks;
  }

  static async read(connection: Connection): Promise<HoldFinder> {
    const notes = await Notes.read(await connection.driver());
    return new HoldFinder(connection.tasks, new Holds(notes).all.map(holdForUsers));
  }

  holding(job: JobRecord): HoldNote[] {
    const { postponed } = job;
    if (this.all.length === 0 && postponed?.cause !== "setting") return [];
    const task = routeOf(this.#tasks, job);
    const route = task ? routeNameOf(task) : { task: job.taskName };
    const holds = this.all.filter(
      (hold) => routeKey(hold) === routeKey(route) && (hold.queue ?? job.queue) === job.queue,
    );
    if (postponed?.cause === "setting") {
      const [{ since, advice = "" }, reason = ""] = [postponed, lastError(job)];
      const hold = this.#missingSettings.get(reason) ?? {
        ...route,
        reason,
        advice,
        cause: "settings",
        scope: "job",
        since,
      };
      this.#missingSettings.set(reason, hold);
      holds.push(hold);
    }
    for (const hold of holds) this.met.add(hold);
    return holds;
  }
}

export async function holdsOn(connection: Connection, job: JobRecord): Promise<HoldNote[]> {
  return (await HoldFinder.read(connection)).holding(job);
}
