import type { Driver, Queues } from "../model/driver.js";
import type { JobRecord } from "../model/job.js";
import type { Task } from "../model/task.js";
import type { HoldNote } from "./shared-state.js";
import type { Verdict } from "./verdict.js";

/** The tasks that a run knows. */
export interface TaskSource {
  find(taskName: string): Task | undefined;
  /** Why `find` gave nothing, as the job's error. */
  whyUnknown(taskName: string): string;
}

/** Told what a run does. `settled` is called once the verdict is stored. */
export interface Observer {
  started(job: JobRecord): void;
  settled(verdict: Verdict): void;
  /** The job's lease was lost, so this run's result was not stored. */
  lost(job: JobRecord): void;
  held(hold: HoldNote): void;
  /** A watching run cannot reach its server; undefined when it can again. */
  outage(error: Error | undefined): void;
}

export interface RunPlan {
  readonly driver: Driver;
  readonly tasks: TaskSource;
  readonly observer: Observer;
  readonly queues: Queues;
  /** Narrows the queues to those that no other run on this host has. Asked before each claim. */
  readonly enter?: (queues: readonly string[]) => readonly string[];
  readonly allowOverlap: boolean;
  readonly concurrency: number;
  readonly maxJobs: number;
  /** When to stop claiming, in Unix milliseconds. */
  readonly deadline: number;
  readonly watch: boolean;
  readonly leaseLength: number;
  /** Stops the claiming; jobs in flight are finished. */
  readonly signal?: AbortSignal;
}

export interface RunCounts {
  done: number;
  /** Attempts that failed and will be made again. */
  retried: number;
  failed: number;
}
