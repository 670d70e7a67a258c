// Where jobs are running. Each run keeps one note about those of its jobs that have lasted a while.
import { liveness } from "../../drivers/file/owner.js";
import type { Driver } from "../../model/driver.js";
import { Notes, type RunningAttempt, type RunningNote } from "../../worker/notes.js";

export interface RunningAt extends RunningAttempt {
  readonly host: string;
  /** The process id of the run. `pid` is that of the command or module, and the same for mail and handlers. */
  readonly workerPid: number;
  /** The run is gone, and its programs with it, although the job may count as running until its lease ends. */
  readonly workerHasDied: boolean;
}

/** The key of a `running` note is the run's owner, which tells this host whether the process still exists. */
export function hasDied(owner: string, { until }: RunningNote): boolean {
  const state = liveness(owner);
  return state === "unknown" ? until < Date.now() : state === "dead";
}

/** The latest attempt at the job that a run has told of, and has not yet ended. */
export async function findRunning(driver: Driver, id: string): Promise<RunningAt | undefined> {
  const notes = (await Notes.read(driver)).all("running");
  const found = [...notes].flatMap(([owner, note]) =>
    note.attempts
      .filter((attempt) => attempt.id === id)
      .map((attempt) => ({ ...attempt, host: note.host, workerPid: note.pid, workerHasDied: hasDied(owner, note) })),
  );
  return found.sort((one, other) => one.startedAt - other.startedAt).at(-1);
}
