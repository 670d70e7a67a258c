// The state of a queue, and whether it needs attention, as plain data. It is read from the store alone, so it needs
// neither a worker nor a relay. Times are Unix milliseconds.

import { existsSync } from "node:fs";
import { skimJobs } from "../../drivers/capabilities.js";
import { conflictsOf } from "../../drivers/file/snapshot/replaced.js";
import type { QueueCount } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import { type JobError, lastError } from "../../model/job.js";
import { type Duration, formatDuration, HOUR, parseDuration } from "../../util/duration.js";
import { UsageError } from "../../util/errors.js";
import { plural } from "../../util/text.js";
import { visibleHistory } from "../jobs/history.js";
import type { Connection } from "../wiring/connection.js";
import { type Conditions, readConditions, type Scope } from "./conditions.js";
import type { RateWait } from "./rate-waits.js";
import { findStranded, type Stranded } from "./stranded.js";
import { type OverdueWait, readWaiting, waitingSince } from "./waiting.js";

export interface StatusQuery {
  readonly queue?: string | readonly string[];
  /** A failure within this time, or a wait that is longer, is a problem. Default `15m`. */
  readonly maxAge?: Duration;
}

export interface Status extends Conditions {
  /** A queue that was asked about is here even when it is empty. */
  counts: QueueCount[];
  /** Only when no queue was named. These queues are in `counts` too. */
  stranded: Stranded[];
  rateWaits: RateWait[];
  /** One sentence for each problem. Empty when all is well. */
  problems: string[];
}

export interface Health extends Pick<Status, "problems"> {
  ok: boolean;
}

export interface ActivityQuery extends Pick<StatusQuery, "queue"> {
  /** `24h`, the default, is counted by the hour. `7d` is counted by the local calendar's day, today included. */
  readonly period?: "24h" | "7d";
}

export interface Hour {
  startsAt: number;
  done: number;
  failed: number;
}

export interface Retries {
  jobs: number;
  lastError: string;
}

type Finished = Pick<HistoryEntry, "id" | "finishedAt" | "errors"> & { state: "done" | "failed" };

export async function readStatus(connection: Connection, query: StatusQuery = {}): Promise<Status> {
  const maxAge = parseDuration(query.maxAge ?? "15m", "maxAge");
  const scope = await connection.scope(query.queue);
  const conditions = await readConditions(scope);
  const counts = await scope.driver.count(scope.queues);
  const problems = await describeFailures(scope, maxAge, counts);
  const { file } = connection.capabilities;
  if (file !== undefined) problems.push(...conflictsOf(file));
  // A monitor that is pointed at a queue which was never made would otherwise pass for ever.
  if (file !== undefined && conditions.lastRunAt === undefined && !existsSync(file))
    problems.unshift(`there is no queue at ${file}`);
  const { overdue, holds, rateWaits } = await readWaiting(connection, counts, maxAge);
  problems.push(...overdue.map(describeWait));
  const stranded = query.queue === undefined ? await findStranded(connection, scope.queues, maxAge) : [];
  for (const count of stranded) {
    const since = waitingSince(count, count.lastRunAt ?? 0);
    if (since < Date.now() - maxAge)
      problems.push(describeWait({ queue: count.queue, since: since || undefined, cause: "no runs" }));
  }
  if (query.queue === undefined && connection.settings.schedules.size > 0)
    problems.push(...(await (await import("../schedules/overview.js")).scheduleProblems(connection, maxAge)));
  const elsewhere = stranded.map(({ lastRunAt: _, ...count }) => count);
  const empty = ((query.queue !== undefined && scope.queues) || [connection.config.queue])
    .filter((name) => !counts.some((count) => count.queue === name))
    .map((name) => ({ queue: name, pending: 0, delayed: 0, running: 0, failed: 0 }));
  return { ...conditions, holds, rateWaits, counts: [...empty, ...counts, ...elsewhere], stranded, problems };
}

export async function readActivity(scope: Scope, period: ActivityQuery["period"] = "24h"): Promise<Hour[]> {
  if (period !== "24h" && period !== "7d") throw new UsageError('the period must be "24h" or "7d"');
  const now = new Date();
  const starts =
    period === "24h"
      ? Array.from({ length: 24 }, (_, hour) => now.getTime() + (hour - 24) * HOUR)
      : Array.from({ length: 7 }, (_, day) =>
          new Date(now.getFullYear(), now.getMonth(), now.getDate() + day - 6).getTime(),
        );
  const spans = starts.map((startsAt) => ({ startsAt, done: 0, failed: 0 }));
  for await (const { state, finishedAt } of finishedSince(scope, starts[0] as number)) {
    const span = spans.findLast(({ startsAt }) => startsAt <= finishedAt);
    if (span) span[state]++;
  }
  return spans;
}

export async function readRetries({ driver, queues }: Scope): Promise<Retries | undefined> {
  let jobs = 0;
  let latest: JobError | undefined;
  for await (const { job } of skimJobs(driver, { queues, states: ["delayed"], skipScheduled: true })) {
    const error = job.errors?.at(-1);
    if (!error || (job.attempts === 0 && job.postponed?.cause !== "refusal")) continue;
    jobs++;
    if (!latest || error.at > latest.at) latest = error;
  }
  return latest && { jobs, lastError: latest.message };
}

export function describeRetries({ jobs, lastError }: Retries): string {
  return `${plural(jobs, "job")} ${jobs === 1 ? "is" : "are"} being retried; last error: ${lastError}`;
}

async function* finishedSince({ driver, queues }: Scope, since: number, storesFailed = true): AsyncGenerator<Finished> {
  const failed = new Set<string>();
  for await (const entry of visibleHistory(driver, { queues, since })) {
    if (entry.state === "failed") failed.add(entry.id);
    if (entry.state !== "removed") yield entry as Finished;
  }
  if (!storesFailed) return;
  // A job that could not be read, or that was restored as failed, has no entry in the history.
  for await (const { job } of driver.list({ queues, states: ["failed"], skipAttachments: true })) {
    const { id, failedAt = 0, errors } = job;
    if (failedAt >= since && !failed.has(id)) yield { id, state: "failed", finishedAt: failedAt, errors };
  }
}

async function describeFailures(scope: Scope, maxAge: number, counts: QueueCount[]): Promise<string[]> {
  const storesFailed = counts.some(({ failed }) => failed > 0);
  const ids = new Set<string>();
  let latest: Finished | undefined;
  for await (const job of finishedSince(scope, Date.now() - maxAge, storesFailed)) {
    if (job.state !== "failed") continue;
    ids.add(job.id);
    if (!latest || job.finishedAt > latest.finishedAt) latest = job;
  }
  if (!latest) return [];
  const example = `${latest.id}: ${lastError(latest) ?? "no reason was kept"}`;
  return [`${plural(ids.size, "job")} failed in the last ${formatDuration(maxAge)} (${example})`];
}

function describeWait({ queue, since, cause }: OverdueWait): string {
  const waited = since === undefined ? "is waiting" : `has waited ${formatDuration(Date.now() - since)}`;
  return `a job in "${queue}" ${waited} (${describeCause(cause)})`;
}

function describeCause(cause: OverdueWait["cause"]): string {
  if (cause === "pause") return "the queue is paused";
  if (cause === "no runs") return "nothing is running the queue";
  if (cause === "backlog") return "runs are behind";
  return "reason" in cause ? `${cause.task} is held: ${cause.reason}` : `${cause.task} has reached its rate limit`;
}
