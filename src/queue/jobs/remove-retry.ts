// Removing and retrying stored jobs.
import { reachable } from "../../drivers/capabilities.js";
import { UsageError } from "../../model/errors.js";
import { hasExpired, type JobRecord } from "../../model/job.js";
import { JobLogFiles } from "../logs/folder.js";
import type { StoppedJobs } from "../mailings/stopped.js";
import { liftHolds, type Scope } from "../status/conditions.js";
import { type JobQuery, picksJobs, skim, statesOf } from "./find.js";
import { addedIdOf, markRemoved } from "./removed.js";

export interface EditResult {
  /** The ids of the jobs that were removed or retried. */
  changed: string[];
  /** Ids that match no job. If there are any, nothing is changed. */
  unknown: string[];
  /** Left alone, because they are running, or have just left the state that was asked for. */
  running: string[];
}

export interface RetryResult extends EditResult {
  /** Left alone, because they have expired or could not be read, and would only fail again. */
  hopeless: string[];
}

export async function removeJobs(
  scope: Scope,
  { all, ...query }: JobQuery & { all?: boolean },
  stopped: StoppedJobs,
  home: string,
): Promise<EditResult> {
  if (!all && query.state === undefined && !picksJobs(query)) {
    throw new UsageError(
      "removeJobs needs ids, key, to, state, task, mailing or olderThan, or else all: true",
      "Nothing was removed.",
    );
  }
  const found = new Set<string>();
  const mayHaveLog = new Set<string>();
  const addedIds = new Map<string, string>();
  for await (const listed of skim(scope, query)) {
    found.add(listed.job.id);
    // A worker that died could not add its host to the job.
    if (listed.job.logHosts || listed.job.attempts > 0) mayHaveLog.add(listed.job.id);
    const addedId = addedIdOf(listed.job);
    if (addedId !== undefined) addedIds.set(listed.job.id, addedId);
    stopped.consider(listed);
  }
  const unknown = query.ids?.filter((id) => !found.has(id)) ?? [];
  const result = await edit([...found], unknown, (ids) => scope.driver.remove(ids, scope.queues, statesOf(query)));
  for (const id of result.changed) if (mayHaveLog.has(id)) new JobLogFiles(home, id).delete();
  await stopped.record(scope.driver, result.changed);
  await markRemoved(
    scope.driver,
    result.changed.flatMap((id) => addedIds.get(id) ?? []),
  );
  return result;
}

export async function retryJobs(scope: Scope, ids: readonly string[]): Promise<RetryResult> {
  const found = new Map<string, boolean>();
  for await (const { job } of skim(scope, { ids })) found.set(job.id, isHopeless(job));
  const unknown = ids.filter((id) => !found.has(id));
  return retry(scope, found, unknown);
}

/** `reachedWaiting` is false on a backend that cannot list the jobs that are waiting out a backoff. */
export async function retryAll(scope: Scope, mailing?: string): Promise<RetryResult & { reachedWaiting: boolean }> {
  const found = new Map<string, boolean>();
  let reachedWaiting = true;
  for await (const { job } of skim(scope, { state: "failed", mailing })) found.set(job.id, isHopeless(job));
  for await (const { job } of reachable(skim(scope, { state: "delayed", mailing }), () => (reachedWaiting = false))) {
    if (job.retryAt !== undefined && (job.availableAt ?? 0) <= Date.now()) found.set(job.id, isHopeless(job));
  }
  return { ...(await retry(scope, found, [])), reachedWaiting };
}

function isHopeless(job: JobRecord): boolean {
  return job.taskName === "" || hasExpired(job, Date.now());
}

/** `found` says of each id whether its job is hopeless. It holds no job, so that their data need not fit in memory. */
async function retry({ driver, queues }: Scope, found: Map<string, boolean>, unknown: string[]): Promise<RetryResult> {
  const hopeless: string[] = [];
  const retryable: string[] = [];
  for (const [id, cannotRun] of found) (cannotRun ? hopeless : retryable).push(id);
  if (unknown.length === 0) await liftHolds(driver);
  return { ...(await edit(retryable, unknown, (ids) => driver.requeue(ids, queues))), hopeless };
}

async function edit(
  ids: string[],
  unknown: string[],
  change: (ids: string[]) => Promise<string[]>,
): Promise<EditResult> {
  if (unknown.length > 0 || ids.length === 0) return { changed: [], unknown, running: [] };
  const changed = new Set(await change(ids));
  return { changed: [...changed], unknown, running: ids.filter((id) => !changed.has(id)) };
}
