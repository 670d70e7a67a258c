import { setTimeout as pause } from "node:timers/promises";
import { skimJobs } from "../../drivers/capabilities.js";
import { liveness } from "../../drivers/file/owner.js";
import type { Driver, ListedJob } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import type { JobRecord, JobState } from "../../model/job.js";
import { Notes, type RunningAttempt, type RunningNote } from "../../state/notes.js";
import { first } from "../../util/promises.js";
import type { Scope } from "../connection/scope.js";

/** Where a job stands, from the store, the history and the notes of the runs. */
export interface JobStanding {
  /** `hidden`: a broker has jobs that it cannot look up, and this may be one of them. Most removed jobs leave no trace, and are `unknown`. */
  readonly state: JobState | HistoryEntry["state"] | "hidden" | "unknown";
  readonly job?: JobRecord;
  readonly finished?: HistoryEntry;
  /** Also set for a pending job whose worker has died. */
  readonly running?: RunningAt;
}

/** The store is read before the history, so a job that finishes meanwhile is found in one or the other. */
export async function standingOf({ driver, queues }: Scope, id: string): Promise<JobStanding> {
  let isHidden = false;
  const listed = await first(skimJobs(driver, { queues, ids: [id] }, () => (isHidden = true)));
  const running = await findRunning(driver, id);
  if (listed) {
    return { ...listed, running: running && isCurrent(running, listed) ? running : undefined };
  }
  const counts = isHidden ? await driver.count(queues) : [];
  const finished = await first(driver.history({ queues, id }));
  // A run's note lags a little behind the end of a job, and a dead run's is never brought up to date.
  if (isHidden && running && running.startedAt > (finished?.finishedAt ?? 0)) return { state: "running", running };
  if (finished?.state === "done") return { state: "done", finished };
  const mayBeQueued = counts.some((count) => count.pending + count.delayed + count.running > 0);
  return { state: mayBeQueued ? "hidden" : (finished?.state ?? "unknown"), finished };
}

/** A dead run's note tells of its last attempt until another run has taken the job up. */
function isCurrent({ workerHasDied, attempt, startedAt }: RunningAt, { job, state }: ListedJob): boolean {
  if (!workerHasDied) return state === "running";
  const hasMovedOn = job.attempts !== attempt || (job.errors?.at(-1)?.at ?? 0) > startedAt;
  return !hasMovedOn && (state === "running" || state === "pending");
}

export function hasEnded({ state }: Pick<JobStanding, "state">): boolean {
  return state === "done" || state === "failed" || state === "removed" || state === "unknown";
}

// Where jobs are running. Each run keeps one note about those of its jobs that have lasted a while.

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
async function findRunning(driver: Driver, id: string): Promise<RunningAt | undefined> {
  const notes = (await Notes.read(driver)).all("running");
  const found = [...notes].flatMap(([owner, note]) =>
    note.attempts
      .filter((attempt) => attempt.id === id)
      .map((attempt) => ({ ...attempt, host: note.host, workerPid: note.pid, workerHasDied: hasDied(owner, note) })),
  );
  return found.sort((one, other) => one.startedAt - other.startedAt).at(-1);
}

/** A program that has just started is announced within a few of these many milliseconds. */
const POLL = 100;
const MAX_POLLS = 4;

/** Undefined unless the job is running, and its run has said where. */
export async function whereRunning(scope: Scope, id: string): Promise<RunningAt | undefined> {
  for (let polls = 0; ; polls++) {
    const { state, running } = await standingOf(scope, id);
    if (running || polls === MAX_POLLS || (state !== "running" && state !== "hidden")) return running;
    await pause(POLL);
  }
}
