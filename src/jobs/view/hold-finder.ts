import type { ListedJob } from "../../model/driver.js";
import { isWaiting, type JobRecord, lastError } from "../../model/job.js";
import { routeKey, routeNameOf, routeOf } from "../../model/route.js";
import type { TaskSource } from "../../model/task.js";
import type { HoldNote } from "../../state/holds.js";
import { Holds, holdForUsers } from "../../state/holds.js";
import { Notes } from "../../state/notes.js";
import type { Connection } from "../connection/connection.js";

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

  static from(tasks: TaskSource, notes: Notes): HoldFinder {
    return new HoldFinder(tasks, new Holds(notes).all.map(holdForUsers));
  }

  static async read(connection: Connection): Promise<HoldFinder> {
    return HoldFinder.from(connection.tasks, await Notes.read(await connection.driver()));
  }

  /**
   * The one rule for "held": the job waits, and a hold applies to it. The job's own record cannot tell, because a store
   * that skips held jobs does not write to them, and a job that was put back keeps its mark after the hold is lifted.
   */
  keeping({ job, state }: ListedJob): HoldNote[] {
    return isWaiting(state) ? this.holding(job) : [];
  }

  readonly isHeld = (listed: ListedJob): boolean => this.keeping(listed).length > 0;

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
