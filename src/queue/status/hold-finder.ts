import { type JobRecord, taskKey } from "../../model/job.js";
import { applies } from "../../worker/holds/rules.js";
import { type HoldNote, holdForUsers, SharedState, type StoredHold } from "../../worker/notes.js";
import type { TaskSource } from "../../worker/run.js";
import type { Connection } from "../wiring/connection.js";
import { routeOf } from "./rate-waits.js";

/** Matches waiting jobs to holds. A hold's note can outlive its jobs, so a hold is shown only once a job has met it. */
export class HoldFinder {
  readonly all: readonly StoredHold[];
  readonly met = new Set<StoredHold>();
  readonly #tasks: TaskSource;

  constructor(tasks: TaskSource, notes: SharedState) {
    this.all = [...notes.all("hold").values()];
    this.#tasks = tasks;
  }

  static async read(connection: Connection): Promise<HoldFinder> {
    return new HoldFinder(connection.tasks, await new SharedState(await connection.driver()).refresh());
  }

  holding(job: JobRecord): StoredHold[] {
    if (this.all.length === 0) return [];
    const task = routeOf(this.#tasks, job);
    const key = taskKey(task?.name ?? job.taskName);
    const holds = this.all.filter(
      (hold) => taskKey(hold.task) === key && (!hold.refusal || applies(hold, task?.traitsOf?.(job) ?? {})),
    );
    for (const hold of holds) this.met.add(hold);
    return holds;
  }
}

export async function holdsOn(connection: Connection, job: JobRecord): Promise<HoldNote[]> {
  return (await HoldFinder.read(connection)).holding(job).map(holdForUsers);
}
