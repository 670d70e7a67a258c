// Removing, retrying and flushing stored jobs.

import { isMailTask } from "../../model/built-in-tasks.js";
import { isRecipient, type Receipt } from "../../model/history.js";
import { isReturned, type JobRecord } from "../../model/job.js";
import { Listing } from "../../model/listing.js";
import { Stops } from "../../state/stops.js";
import { isJobqError, UsageError } from "../../util/errors.js";
import { inBatches } from "../../util/group.js";
import { first } from "../../util/promises.js";
import { removalOf } from "../../worker/verdict.js";
import { addedIdOf } from "../add/added-job.js";
import type { Connection } from "../connection/connection.js";
import type { Scope } from "../connection/scope.js";
import { isTo, wholeAddress } from "../find/filter.js";
import { type JobQuery, listWithoutAttachments, type MatchedJob, picksJobs, statesOf } from "../find/find.js";
import { JobLogFiles } from "../logs/folder.js";
import { liftHolds } from "../state/conditions.js";
import { isHopeless } from "../view/actions.js";

export interface EditResult {
  /** The ids of the jobs that were removed or retried. */
  changed: string[];
  /** Ids that match no job. If there are any, nothing is changed. */
  unknown: string[];
  /** Left alone, because they are running, or have just left the state that was asked for. */
  running: string[];
}

export interface RemoveResult extends EditResult {
  /** Given with `to`. Left alone, because they have other recipients too. */
  shared?: string[];
}

/** With `dryRun`, nothing is changed, and the result is what it would have been. */
export type DryRun = { dryRun?: boolean };

export interface RetryResult extends EditResult {
  /** Left alone, because they have expired or could not be read, and would only fail again. */
  hopeless: string[];
  /** Given if `retryAll` left any alone because an edit of jobs.json brought them back. Only `retryJobs` runs those. */
  returned?: string[];
}

export interface FlushResult {
  /** The ids of the mails that were deferred, and are due now. */
  changed: string[];
  /** False on a backend that cannot reach waiting jobs. There, only the holds were lifted. */
  reachedWaiting: boolean;
}

/** Changes these jobs, and gives the ids of those that it could. */
type Change = (ids: string[]) => Promise<string[]>;

const RECEIPTS_PER_WRITE = 5000;

export async function removeJobs(
  connection: Connection,
  { all, dryRun, ...query }: JobQuery & DryRun & { all?: boolean },
): Promise<RemoveResult> {
  if (!all && query.state === undefined && !picksJobs(query)) {
    throw new UsageError("removeJobs needs ids or a filter, or else all: true", "Nothing was removed.");
  }
  const { mailing, ...otherFilters } = query;
  const isStop = mailing !== undefined && Object.values(otherFilters).every((value) => value === undefined);
  return isStop && !dryRun ? stopMailing(connection, mailing) : remove(connection, query, dryRun);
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
  if (!(await first(listWithoutAttachments(scope, { mailing }).whole())))
    return { changed: [], unknown: [], running: [] };
  const stops = await Stops.read(scope.driver);
  await stops.add(mailing, scope.queues);
  const { changed } = await remove(connection, { mailing, queue });
  // A job that a run took or put back during the first reading may have escaped it.
  const { changed: escaped, running: ids } = await remove(connection, { mailing, queue });
  await stops.narrow(mailing, scope.queues, ids);
  return { changed: [...changed, ...escaped], unknown: [], running: ids };
}

async function remove(connection: Connection, query: JobQuery, dryRun = false): Promise<RemoveResult> {
  const scope = await connection.scope(query.queue);
  const found = new Map<string, { mayHaveLog: boolean; addedId?: string; entry?: Buffer }>();
  const shared: string[] = [];
  const running: string[] = [];
  for await (const { job, state } of chosen(connection, scope, query).whole()) {
    if (query.to !== undefined && hasOthers(connection, job, query.to)) {
      shared.push(job.id);
      continue;
    }
    if (state === "running") running.push(job.id);
    // Without an entry, whoever has the mail would be lost, and a stopped mailing would seem to have reached everyone.
    const isRecorded = (job.mailing !== undefined || isMailTask(job.taskName)) && !isReturned(job);
    found.set(job.id, {
      // A worker that died could not add its host to the job.
      mayHaveLog: job.logHosts !== undefined || job.attempts > 0,
      addedId: addedIdOf(job),
      // As bytes, since the entries of a full queue do not fit in a small heap.
      entry: isRecorded
        ? Buffer.from(JSON.stringify(removalOf(job, connection.tasks.find(job.taskName), Date.now())))
        : undefined,
    });
  }
  const unknown = query.ids?.filter((id) => !found.has(id) && !shared.includes(id)) ?? [];
  const change = dryRun ? allBut(running) : (ids: string[]) => scope.driver.remove(ids, scope.queues, statesOf(query));
  const result = { ...(await edit([...found.keys()], unknown, change)), ...(query.to !== undefined && { shared }) };
  if (dryRun) return result;
  for (const id of result.changed) if (found.get(id)?.mayHaveLog) new JobLogFiles(connection.config.home, id).delete();
  const entries = result.changed.map((id) => found.get(id)?.entry).filter((entry) => entry !== undefined);
  await recordRemovals(scope, entries);
  await connection.markRemoved(
    scope.driver,
    result.changed.flatMap((id) => found.get(id)?.addedId ?? []),
  );
  return result;
}

/** The jobs are gone by now, so a disk with no room for their history must not make the removal look undone. */
async function recordRemovals({ driver }: Scope, entries: readonly Buffer[]): Promise<void> {
  try {
    for (const batch of inBatches(entries, RECEIPTS_PER_WRITE))
      await driver.record(batch.map((entry): Receipt => ({ history: JSON.parse(entry.toString()) })));
  } catch (error) {
    // Such a driver keeps no removed job in its history, as docs/driver-interface.md says.
    if (isJobqError(error, "UNSUPPORTED")) return;
    if (!isJobqError(error, "STORAGE")) throw error;
    process.emitWarning(
      `the jobs were removed, but the history and a mailing's report may lack them: ${error.message}`,
    );
  }
}

/** The jobs that a query picks to be changed. `to` is then a whole address, and not one that was corrected. */
function chosen({ tasks }: Connection, scope: Scope, query: JobQuery): Listing<MatchedJob> {
  const key = query.to === undefined ? undefined : wholeAddress(query.to);
  return new Listing(async function* () {
    for await (const listed of listWithoutAttachments(scope, query, tasks).whole()) {
      const { matched } = listed;
      if (key === undefined || (matched && isTo(matched, key) && isRecipient(matched))) yield listed;
    }
  });
}

/** Whether the mail is also for someone other than this address or local name. */
function hasOthers({ tasks }: Connection, job: JobRecord, to: string): boolean {
  const key = wholeAddress(to);
  return tasks.describeMail(job)?.deliveries?.some((other) => isRecipient(other) && !isTo(other, key)) ?? false;
}

export async function flush(scope: Scope): Promise<FlushResult> {
  const ids: string[] = [];
  const delayed = listWithoutAttachments(scope, { state: "delayed" });
  for await (const { job } of delayed) if (isDeferred(job)) ids.push(job.id);
  const changed = ids.length > 0 ? await scope.driver.requeue(ids, scope.queues, isDeferred) : [];
  await liftHolds(scope.driver);
  return { changed, reachedWaiting: delayed.isComplete };
}

/** Whether the job waits only because of a relay or a hold, and not for a time of its own. */
function isDeferred({ taskName, failedAt, postponed, retryAt, availableAt = 0 }: JobRecord): boolean {
  const waitsForJobq = retryAt !== undefined && (isMailTask(taskName) || postponed?.cause === "hold");
  return waitsForJobq && failedAt === undefined && availableAt <= Date.now();
}

export async function retryJobs(scope: Scope, ids: readonly string[], { dryRun }: DryRun): Promise<RetryResult> {
  const found = new Map<string, boolean>();
  const running: string[] = [];
  for await (const { job, state } of listWithoutAttachments(scope, { ids }).whole()) {
    found.set(job.id, isHopeless(job));
    if (state === "running") running.push(job.id);
  }
  const unknown = ids.filter((id) => !found.has(id));
  return retry(scope, found, unknown, dryRun ? allBut(running) : undefined);
}

/** `reachedWaiting` is false on a backend that cannot list the jobs that are waiting out a backoff. */
export async function retryAll(
  connection: Connection,
  { dryRun, ...query }: JobQuery & DryRun,
): Promise<RetryResult & { reachedWaiting: boolean }> {
  const scope = await connection.scope(query.queue);
  const found = new Map<string, boolean>();
  const returned: string[] = [];
  let reachedWaiting = true;
  const states = statesOf(query) ?? ["failed", "delayed"];
  if (states.some((state) => state !== "failed" && state !== "delayed"))
    throw new UsageError("only failed and delayed jobs can be retried", "Nothing was changed.");
  for (const state of states) {
    const listing = chosen(connection, scope, { ...query, state });
    for await (const { job } of listing) {
      const waitsForJobq = job.retryAt !== undefined && (job.availableAt ?? 0) <= Date.now();
      if (isReturned(job)) returned.push(job.id);
      else if (state === "failed" || waitsForJobq) found.set(job.id, isHopeless(job));
    }
    reachedWaiting &&= listing.isComplete;
  }
  const result = await retry(scope, found, [], dryRun ? allBut([]) : undefined);
  return { ...result, ...(returned.length > 0 && { returned }), reachedWaiting };
}

/** `found` says of each id whether its job is hopeless. It holds no job, so that their data need not fit in memory. */
async function retry(
  { driver, queues }: Scope,
  found: Map<string, boolean>,
  unknown: string[],
  trial?: Change,
): Promise<RetryResult> {
  const hopeless: string[] = [];
  const retryable: string[] = [];
  for (const [id, cannotRun] of found) (cannotRun ? hopeless : retryable).push(id);
  if (unknown.length === 0 && !trial) await liftHolds(driver);
  return { ...(await edit(retryable, unknown, trial ?? ((ids) => driver.requeue(ids, queues)))), hopeless };
}

/** Stands in for the driver in a dry run. */
function allBut(running: readonly string[]): Change {
  return async (ids) => ids.filter((id) => !running.includes(id));
}

async function edit(ids: string[], unknown: string[], change: Change): Promise<EditResult> {
  if (unknown.length > 0 || ids.length === 0) return { changed: [], unknown, running: [] };
  const changed = new Set(await change(ids));
  return { changed: [...changed], unknown, running: ids.filter((id) => !changed.has(id)) };
}
