// Removing, retrying and flushing stored jobs.
import { reachable } from "../../drivers/capabilities.js";
import { isMailTask } from "../../mail/index.js";
import type { Receipt } from "../../model/history.js";
import { hasExpired, type JobRecord } from "../../model/job.js";
import { UsageError } from "../../util/errors.js";
import { first } from "../../util/promises.js";
import { Notes, queueKeys } from "../../worker/notes.js";
import { stopKey } from "../../worker/orders.js";
import { historyOf } from "../../worker/verdict.js";
import { JobLogFiles } from "../logs/folder.js";
import { liftHolds, type Scope } from "../status/conditions.js";
import type { Connection } from "../wiring/connection.js";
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

export interface FlushResult {
  /** The ids of the mails that were deferred, and are due now. */
  changed: string[];
  /** False on a backend that cannot reach waiting jobs. There, only the holds were lifted. */
  reachedWaiting: boolean;
}

const RECEIPTS_PER_WRITE = 5000;

export async function removeJobs(
  connection: Connection,
  { all, ...query }: JobQuery & { all?: boolean },
): Promise<EditResult> {
  if (!all && query.state === undefined && !picksJobs(query)) {
    throw new UsageError(
      "removeJobs needs ids, key, to, state, task, mailing or olderThan, or else all: true",
      "Nothing was removed.",
    );
  }
  const { mailing, ...otherFilters } = query;
  const isStop = mailing !== undefined && Object.values(otherFilters).every((value) => value === undefined);
  return isStop ? stopMailing(connection, mailing) : remove(connection, query);
}

/**
 * The stop is stored before anything is deleted, so it also covers what runs have in flight, and outlasts a crash.
 * In the end it names just those jobs, so that it can never be mistaken to cover mail that is added later.
 */
export async function stopMailing(
  connection: Connection,
  mailing: string,
  queue?: JobQuery["queue"],
): Promise<EditResult> {
  const scope = await connection.scope(queue);
  // A backend that cannot list waiting jobs refuses here, before anything is stored.
  if (!(await first(skim(scope, { mailing })))) return { changed: [], unknown: [], running: [] };
  const notes = await Notes.read(scope.driver);
  const keys = queueKeys(scope.queues).map((name) => stopKey(name, mailing));
  for (const key of keys) await notes.update("stop", key, () => ({ at: Date.now() }));
  const { changed } = await remove(connection, { mailing, queue });
  // A job that a run took or put back during the first reading may have escaped it.
  const { changed: escaped, running: ids } = await remove(connection, { mailing, queue });
  for (const key of keys)
    await notes.update("stop", key, (stop) => (ids.length > 0 ? { at: stop?.at ?? Date.now(), ids } : undefined));
  return { changed: [...changed, ...escaped], unknown: [], running: ids };
}

async function remove(connection: Connection, query: JobQuery): Promise<EditResult> {
  const scope = await connection.scope(query.queue);
  const found = new Map<string, { mayHaveLog: boolean; addedId?: string; receipt?: Receipt }>();
  for await (const { job, state } of skim(scope, query)) {
    // Without an entry, a mailing that was stopped would seem to have reached everyone. A failed job has one already.
    const isRecorded = job.mailing !== undefined && state !== "failed";
    const history =
      isRecorded && historyOf(job, "removed", Date.now(), connection.tasks.find(job.taskName)?.describe?.(job));
    found.set(job.id, {
      // A worker that died could not add its host to the job.
      mayHaveLog: job.logHosts !== undefined || job.attempts > 0,
      addedId: addedIdOf(job),
      receipt: history ? { history } : undefined,
    });
  }
  const unknown = query.ids?.filter((id) => !found.has(id)) ?? [];
  const result = await edit([...found.keys()], unknown, (ids) =>
    scope.driver.remove(ids, scope.queues, statesOf(query)),
  );
  for (const id of result.changed) if (found.get(id)?.mayHaveLog) new JobLogFiles(connection.config.home, id).delete();
  const receipts = result.changed.flatMap((id) => found.get(id)?.receipt ?? []);
  for (let start = 0; start < receipts.length; start += RECEIPTS_PER_WRITE)
    await scope.driver.record?.(receipts.slice(start, start + RECEIPTS_PER_WRITE));
  await markRemoved(
    scope.driver,
    result.changed.flatMap((id) => found.get(id)?.addedId ?? []),
  );
  return result;
}

export async function flush(scope: Scope): Promise<FlushResult> {
  const ids: string[] = [];
  let reachedWaiting = true;
  for await (const { job } of reachable(skim(scope, { state: "delayed" }), () => (reachedWaiting = false)))
    if (isDeferred(job)) ids.push(job.id);
  const changed = ids.length > 0 ? await scope.driver.requeue(ids, scope.queues, isDeferred) : [];
  await liftHolds(scope.driver);
  return { changed, reachedWaiting };
}

/** Whether the job waits only because of a relay or a hold, and not for a time of its own. */
function isDeferred({ taskName, failedAt, postponed, retryAt, availableAt = 0 }: JobRecord): boolean {
  const waitsForJobq = retryAt !== undefined && (isMailTask(taskName) || postponed?.cause === "hold");
  return waitsForJobq && failedAt === undefined && availableAt <= Date.now();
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
