import type { Duration } from "../util/duration.js";
import type { JobqError } from "./errors.js";
import type { DeliveryInfo } from "./history.js";
import type { JobRecord, Json } from "./job.js";
import type { Policy } from "./policy.js";

/** One kind of work. Making one is cheap: whatever is slow to load waits for the first `run`. */
export interface Task {
  /** As the user spelled it in the settings. */
  readonly name: string;
  readonly policy: Policy;

  /** Set when `run` may go on after an abort. The worker then stops waiting for it, where otherwise it waits. */
  readonly mayIgnoreAbort?: boolean;

  /** Makes one attempt. It is called concurrently. A rejection counts as a retry. */
  run(attempt: Attempt): Promise<Outcome>;

  /** Throws an InputError for data, given as JSON text, that could never run. */
  check?(data: string): void;

  /** Whom the job is for, as bare addresses. Never throws. */
  recipients?(data: string): string[];

  /** Changes when the task's settings do, which lifts a hold early. Other users of the queue can read it. */
  settingsDigest?(): Promise<string>;

  /** Throws a JobqError, with the cure as its advice, if the task could not run now. Else says what it found. */
  diagnose?(): Promise<string>;

  /** Called when a run ends. The task must work again after it. */
  close?(): Promise<void>;
}

export interface Attempt {
  /** Its `attempts` is the number of this attempt. */
  readonly job: JobRecord;
  /** Aborted on a timeout or a lost lease, with an Error that says which. */
  readonly signal: AbortSignal;
}

interface Report {
  readonly delivery?: DeliveryInfo;
  /** Replaces the job's progress. */
  readonly progress?: Json;
  /** A bounded tail of what the attempt printed. */
  readonly output?: string;
}

export interface Done extends Report {
  readonly kind: "done";
}

/** Uses an attempt. */
export interface Retry extends Report {
  readonly kind: "retry";
  readonly reason: string;
  /** Milliseconds to wait, in place of the backoff. */
  readonly after?: number;
}

/** Not the job's fault, so it uses no attempt. */
export interface Hold extends Report {
  readonly kind: "hold";
  readonly reason: string;
  /** What the user should do about it. */
  readonly advice: string;
  readonly cause: "unavailable" | "settings";
  /** Whether all of the task's jobs must wait, or others may still go through. */
  readonly scope: "task" | "job";
  /** Milliseconds for which no run tries the task again. Without it, the next run does. */
  readonly coolOff?: number;
  /** Part of the work was done in this attempt, so it counts against a rate limit. */
  readonly partlyDone?: boolean;
}

/** A setting that is missing or wrong is no fault of any job, so the jobs wait for the cure. */
export function settingsHold({ message, advice = "" }: JobqError, scope: Hold["scope"] = "task"): Hold {
  return { kind: "hold", cause: "settings", scope, reason: message, advice };
}

export interface Failed extends Report {
  readonly kind: "failed";
  readonly reason: string;
}

export type Outcome = Done | Retry | Hold | Failed;

/** The second argument of a module's function or an in-process handler. */
export interface TaskContext {
  readonly id: string;
  /** The task's name, without `@method`. */
  readonly task: string;
  readonly method: string;
  /** 1 the first time. */
  readonly attempt: number;
  /** Aborted when the job times out or its lease is lost. */
  readonly signal: AbortSignal;
  /** Ends the job as failed, with no more attempts. It throws. */
  fail(reason: string): never;
  /** Ends this attempt, and runs the job again after `delay` if it has attempts left. It throws. */
  retryLater(delay: Duration, reason?: string): never;
}

/** Returning is done; throwing is a retry. */
export type Handler<Data = unknown> = (data: Data, context: TaskContext) => unknown;

/** Environment variables: the process's own, over those of the home's `.env`. */
export type Variables = Readonly<Record<string, string | undefined>>;

/** What every built-in task is made from. */
export interface TaskSetup {
  readonly name: string;
  /** Only what the settings say; the task supplies its defaults. */
  readonly policy: Partial<Policy>;
  readonly home: string;
  readonly variables: Variables;
}
