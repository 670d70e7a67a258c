// The caller's side of a kill: leave the request, see that it is obeyed, and take it back once it has served.

import { hostname, userInfo } from "node:os";
import { setTimeout as pause } from "node:timers/promises";
import { SKIP_NOTHING } from "../../model/driver.js";
import type { JobError } from "../../model/job.js";
import { dueAt, type JobRecord } from "../../model/job.js";
import { wasKilled } from "../../model/reason.js";
import { Kills } from "../../state/kills.js";
import { type Duration, parseDuration, SECOND } from "../../util/duration.js";
import { isoTime } from "../../util/time.js";
import { killUnrun, putBack } from "../../worker/verdict.js";
import type { Scope } from "../connection/scope.js";
import { findChain } from "../find/chain.js";
import type { InQueue } from "../find/find.js";
import { hasEnded, type JobLocation } from "../find/lookup.js";
import type { RunningAt } from "../find/running.js";
import { type LocationWithRun, lookUpWithRun } from "../find/running.js";
import { ANNOUNCE_AFTER } from "../run/announcer.js";

export interface KillOptions extends InQueue {
  /** How long to wait for the job to stop. Default: 10 seconds. The request stands after that. */
  timeout?: Duration;
}

export interface KillResult {
  /**
   * - `killed`: the job has stopped, and is failed.
   * - `survived`: the job is failed, but some of its processes run on. `error` names them.
   * - `requested`: it has not stopped yet. Its worker fails it on seeing the request, or else the next to claim it.
   * - `ended`: it was done, failed or removed before the request took effect.
   * - `notRunning` and `unknown`: nothing was changed.
   */
  readonly outcome: "killed" | "survived" | "requested" | "ended" | "notRunning" | "unknown";
  /** The job that this is about: in a chain, the step that it had reached. */
  readonly id: string;
  readonly state: JobLocation["state"];
  readonly error?: string;
  /** Where it was running, if its run had said so. */
  readonly running?: RunningAt;
}

const POLL = 100;

/** `id` may be that of any step of a chain, and the chain may move on meanwhile. */
export async function killJob(scope: Scope, id: string, timeout: Duration = "10s"): Promise<KillResult> {
  const patience = parseDuration(timeout, "the timeout");
  let result: KillResult | undefined;
  for (;;) {
    const chain = await findChain(scope, id);
    const { id: stepId = id, state, substate } = chain?.current ?? {};
    if (result?.id === stepId) return result;
    // The step was done in spite of the request, so its worker has failed the next.
    if (result?.outcome === "ended" && state === "failed" && substate === "stopped")
      return { outcome: "killed", id: stepId, state };
    result = { id: stepId, ...(await killStep(scope, stepId, patience, (chain?.steps.length ?? 0) > 1)) };
    if (result.outcome !== "ended" && result.outcome !== "notRunning") return result;
  }
}

/** A chain is also stopped while its step waits. */
async function killStep(
  scope: Scope,
  id: string,
  patience: number,
  isInChain: boolean,
): Promise<Omit<KillResult, "id">> {
  const before = await onceVisible(scope, id);
  if (before.state === "unknown") return { outcome: "unknown", state: before.state };
  const isUnderWay = isInChain ? !hasEnded(before) : before.state === "running" || before.running;
  if (!isUnderWay) return { outcome: "notRunning", state: before.state };

  const kills = await Kills.read(scope.driver);
  const now = Date.now();
  // The clocks of other hosts may be ahead of this one.
  const at = Math.max(now, before.stored?.job.createdAt ?? 0, before.running?.startedAt ?? 0);
  const request = { reason: `killed by ${userName()} on ${hostname()} at ${isoTime(now)}`, at };
  await kills.request(id, request);

  for (const deadline = performance.now() + patience; ; await pause(POLL)) {
    let location = await lookUpWithRun(scope, id);
    const { stored, state } = location;
    if (stored && (state === "pending" || state === "delayed")) {
      await failWaitingJob(scope, stored.job, request.reason);
      location = await lookUpWithRun(scope, id);
    }
    const result = { state: location.state, running: location.running ?? before.running };
    if (hasEnded(location)) {
      await kills.forget(id, request.reason);
      const error =
        location.state === "failed" ? (location.stored?.job ?? location.finished)?.errors?.at(-1) : undefined;
      if (error?.code === "notStopped" || error?.code === "killedButNotStopped")
        return { ...result, outcome: "survived", error: withoutRequest(error) };
      return { ...result, outcome: wasKilled(error?.code) ? "killed" : "ended" };
    }
    const hasNoWorker = location.running?.workerHasDied || (before.state === "hidden" && !location.running);
    if (hasNoWorker || performance.now() >= deadline) return { ...result, outcome: "requested" };
  }
}

/** A broker cannot tell a running job from a waiting one, so this waits until a run would have announced it. */
async function onceVisible(scope: Scope, id: string): Promise<LocationWithRun> {
  for (const deadline = performance.now() + ANNOUNCE_AFTER.other + SECOND; ; await pause(POLL)) {
    const location = await lookUpWithRun(scope, id);
    if (location.state !== "hidden" || performance.now() >= deadline) return location;
  }
}

/**
 * The job's worker has died, or its attempt ended before the request was seen. The job is claimed in order to fail it,
 * which keeps any run from taking it meanwhile. Where one job cannot be picked out, the next run fails it.
 */
async function failWaitingJob({ driver, queues }: Scope, job: JobRecord, reason: string): Promise<void> {
  if (!driver.capabilities.honoursSkip) return;
  if (dueAt(job) > 0) await driver.requeue([job.id], queues);
  const reasonFor = ({ id }: JobRecord): string | undefined => (id === job.id ? undefined : reason);
  const skip = { ...SKIP_NOTHING, reasons: new Set([reason]), reasonFor };
  const [claim] = await driver.claim({ queues: [job.queue], limit: 1, skip });
  if (claim) await driver.settle([claim.job.id === job.id ? killUnrun(claim, Date.now(), reason) : putBack(claim)]);
}

/** Whoever asked for the kill need not be told who asked. */
function withoutRequest({ message, killRequest }: JobError): string {
  return killRequest === undefined ? message : message.slice(`${killRequest}: `.length);
}

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container's user may have no name.
    return `user ${process.getuid?.()}`;
  }
}
