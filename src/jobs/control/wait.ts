import { setTimeout as pause } from "node:timers/promises";
import { hasNextStep } from "../../model/chain.js";
import { type Duration, parseDuration, SECOND } from "../../util/duration.js";
import { UsageError } from "../../util/errors.js";
import type { Scope } from "../connection/scope.js";
import { findChain, isUnderWay, type StepState } from "../find/chain.js";
import type { InQueue } from "../find/find.js";

export interface WaitOptions extends InQueue {
  /** Default: no limit. */
  timeout?: Duration;
  /** Aborting it rejects the call. */
  signal?: AbortSignal;
}

export interface AwaitedJob {
  /** As it was given. */
  readonly id: string;
  /** That of its chain: of the first step that is not done. `unknown` is an id that was never seen. */
  readonly state: StepState | "unknown";
  /** The id of that step, which for a job with no chain is its own. */
  readonly stepId: string;
  readonly error?: string;
}

export interface WaitResult {
  /** `failed` as soon as one job has failed, was removed or is unknown. The others may still be under way. */
  readonly outcome: "done" | "failed" | "timedOut";
  readonly jobs: AwaitedJob[];
}

/** The pause between looks is a tenth of the time waited so far, within these limits in milliseconds. */
const MIN_POLL_MS = 50;
const MAX_POLL_MS = SECOND;
/** For more jobs than this, reading the history once is quicker than searching it for each. */
const FEW_JOBS = 10;
/** A broker's counts can lag, and they are the only sign of a job that waits there. */
const BROKER_LAG = 3 * SECOND;

export async function waitForJobs(scope: Scope, ids: readonly string[], options: WaitOptions): Promise<WaitResult> {
  if (!Array.isArray(ids)) throw new UsageError("waitForJobs takes a list of ids");
  const { timeout, signal } = options;
  const limit = timeout === undefined ? Number.POSITIVE_INFINITY : parseDuration(timeout, "the timeout");
  const lag = scope.driver.capabilities.listsWaitingJobs ? 0 : BROKER_LAG;
  const startedAt = performance.now();
  let jobs = [...new Set(ids)].map((id): AwaitedJob => ({ id, state: "unknown", stepId: id }));
  let missingSince: number | undefined;
  for (;;) {
    signal?.throwIfAborted();
    jobs = await lookAgain(scope, jobs);
    const waited = performance.now() - startedAt;
    const has = (...states: AwaitedJob["state"][]): boolean => jobs.some(({ state }) => states.includes(state));
    missingSince = has("unknown", "removed") ? (missingSince ?? waited) : undefined;
    if (has("failed") || waited - (missingSince ?? Number.POSITIVE_INFINITY) >= lag) return { outcome: "failed", jobs };
    if (jobs.every(({ state }) => state === "done")) return { outcome: "done", jobs };
    if (waited >= limit) return { outcome: "timedOut", jobs };
    await pause(Math.min(Math.max(waited / 10, MIN_POLL_MS), MAX_POLL_MS, limit - waited), undefined, { signal });
  }
}

/** One listing answers for all the jobs that are still waiting or running. Only the others are followed one by one. */
async function lookAgain(scope: Scope, jobs: readonly AwaitedJob[]): Promise<AwaitedJob[]> {
  const open = new Set(jobs.filter(({ state }) => state !== "done").map(({ stepId }) => stepId));
  const states = new Map<string, StepState>();
  const listing = scope.driver.list({ queues: scope.queues, ids: [...open], skipAttachments: true });
  if (open.size > 0) {
    for await (const { job, state } of listing) {
      open.delete(job.id);
      if (isUnderWay({ state })) states.set(job.id, state);
    }
  }
  if (open.size > FEW_JOBS) for (const id of await doneAmong(scope, open)) states.set(id, "done");

  const updated: AwaitedJob[] = [];
  for (const job of jobs) {
    const state = job.state === "done" ? job.state : states.get(job.stepId);
    updated.push(state ? { ...job, state } : await follow(scope, job));
  }
  return updated;
}

async function follow(scope: Scope, job: AwaitedJob): Promise<AwaitedJob> {
  const step = (await findChain(scope, job.stepId))?.current;
  if (!step) return { ...job, state: job.state === "unknown" ? "unknown" : "removed" };
  return { id: job.id, state: step.state, stepId: step.id ?? job.stepId, error: step.error };
}

/** Those of these jobs whose latest entry in the history says that they are done, with no step after them. */
async function doneAmong({ driver, queues }: Scope, ids: ReadonlySet<string>): Promise<string[]> {
  const unseen = new Set(ids);
  const done: string[] = [];
  for await (const entry of driver.history({ queues })) {
    if (unseen.delete(entry.id) && entry.state === "done" && !hasNextStep(entry)) done.push(entry.id);
    if (unseen.size === 0) break;
  }
  return done;
}
