// How many jobs finished, and when. Times are Unix milliseconds.

import type { Scope } from "../../jobs/connection/scope.js";
import type { QueueCount } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import { lastError } from "../../model/job.js";
import { HOUR } from "../../util/duration.js";
import { UsageError } from "../../util/errors.js";
import type { HealthFacts } from "./health/condition.js";

export interface ActivityQuery {
  readonly queue?: string | readonly string[];
  /** `24h`, the default, is counted by the hour. `7d` is counted by the local calendar's day, today included. */
  readonly period?: "24h" | "7d";
}

export interface Hour {
  startsAt: number;
  done: number;
  failed: number;
}

type Finished = Pick<HistoryEntry, "id" | "finishedAt" | "errors"> & { state: "done" | "failed" };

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

async function* finishedSince({ driver, queues }: Scope, since: number, storesFailed = true): AsyncGenerator<Finished> {
  const failed = new Set<string>();
  for await (const entry of driver.history({ queues, since })) {
    if (entry.state === "failed") failed.add(entry.id);
    if (entry.state !== "removed") yield entry as Finished;
  }
  if (!storesFailed) return;
  // A job that could not be read, or that was restored as failed, has no entry in the history.
  for await (const { job } of driver.list({ queues, states: ["failed"], skipAttachments: true }).whole()) {
    const { id, failedAt = 0, errors } = job;
    if (failedAt >= since && !failed.has(id)) yield { id, state: "failed", finishedAt: failedAt, errors };
  }
}

export async function readFailures(
  scope: Scope,
  maxAge: number,
  counts: QueueCount[],
): Promise<HealthFacts["failures"]> {
  const stored = counts.reduce((sum, { failed }) => sum + failed, 0);
  const ids = new Set<string>();
  let latest: Finished | undefined;
  for await (const job of finishedSince(scope, Date.now() - maxAge, stored > 0)) {
    if (job.state !== "failed") continue;
    ids.add(job.id);
    if (!latest || job.finishedAt > latest.finishedAt) latest = job;
  }
  return { stored, recent: ids.size, reason: latest && `${latest.id}: ${lastError(latest) ?? "no reason was kept"}` };
}
