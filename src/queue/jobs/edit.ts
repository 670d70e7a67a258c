// Finding, removing and retrying stored jobs.

import { reachable } from "../../drivers/capabilities.js";
import { isMailTask, recipientsIn } from "../../mail/index.js";
import { capabilitiesOf } from "../../model/capabilities.js";
import type { ListedJob } from "../../model/driver.js";
import { UsageError } from "../../model/errors.js";
import { hasExpired, JOB_STATES, type JobRecord, type JobState, taskKey } from "../../model/job.js";
import { type Duration, parseDuration } from "../../util/duration.js";
import { JobLogFiles } from "../logs/folder.js";
import type { StoppedJobs } from "../mailings/stopped.js";
import { liftHolds, type Scope } from "../status/conditions.js";
import { hasAddress } from "./history.js";
import { addedIdOf, markRemoved } from "./removed.js";
import { checkedOffset, matchesSearch } from "./search.js";

export interface JobQuery {
  /** Names, as a list or separated by commas. */
  queue?: string | readonly string[];
  state?: JobState | readonly JobState[];
  task?: string;
  mailing?: string;
  ids?: readonly string[];
  key?: string;
  /** Only mail to this address, in any letter case. */
  to?: string;
  /** Only jobs that were added longer ago than this. */
  olderThan?: Duration;
  /** Only jobs with this text in their id, their key or the address of a recipient, in any letter case. */
  search?: string;
  /** Leaves out this many of the first jobs that match. */
  offset?: number;
  limit?: number;
  /** Quicker, for a caller with no use for the contents of attachments: they may come as references. */
  skipAttachments?: boolean;
  /** Quicker, for a caller with no use for `rateLimitedUntil`, which takes reading every job that is ahead. */
  skipForecast?: boolean;
}

export const QUERY_OPTIONS = [
  "queue",
  "state",
  "task",
  "mailing",
  "ids",
  "key",
  "to",
  "olderThan",
  "search",
  "offset",
  "limit",
  "skipAttachments",
  "skipForecast",
] satisfies (keyof JobQuery)[];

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

export async function* findJobs({ driver, queues }: Scope, query: JobQuery): AsyncGenerator<ListedJob> {
  const states = statesOf(query);
  if (query.ids !== undefined && !Array.isArray(query.ids)) throw new UsageError("the ids must be a list");
  const task = query.task === undefined ? undefined : taskKey(query.task);
  const addedBy =
    query.olderThan === undefined ? Number.POSITIVE_INFINITY : Date.now() - parseDuration(query.olderThan, "the age");
  const to = query.to?.trim().toLowerCase();
  let left = query.limit ?? Number.POSITIVE_INFINITY;
  if (left <= 0) return;
  const { ids, mailing, search, skipAttachments } = query;
  let toSkip = checkedOffset(query.offset);
  const driverSkips =
    toSkip > 0 && capabilitiesOf(driver).pagesJobs && (query.key ?? to ?? query.olderThan ?? search) === undefined;
  const offset = driverSkips ? toSkip : undefined;
  if (driverSkips) toSkip = 0;
  for await (const listed of driver.list({ queues, states, ids, mailing, task, offset, skipAttachments })) {
    if (mailing !== undefined && listed.job.mailing !== mailing) continue;
    if ((task !== undefined && taskKey(listed.job.taskName) !== task) || listed.job.createdAt > addedBy) continue;
    if (query.key !== undefined && listed.job.key !== query.key) continue;
    if (to !== undefined && !hasAddress(addressesOf(listed.job), to)) continue;
    if (search !== undefined && !matchesSearch({ ...listed.job, recipients: addressesOf(listed.job) }, search))
      continue;
    if (toSkip-- > 0) continue;
    yield listed;
    if (--left <= 0) return;
  }
}

/** Takes the driver's counts where they answer the query, and otherwise reads the jobs. */
export async function countJobs(scope: Scope, query: Omit<JobQuery, "limit">): Promise<number> {
  const states = new Set(statesOf(query) ?? JOB_STATES);
  let total = 0;
  // A broker's counts include jobs that it cannot list, and may be estimates.
  if (!picksJobs(query) && capabilitiesOf(scope.driver).listsWaitingJobs) {
    for (const count of await scope.driver.count(scope.queues)) for (const state of states) total += count[state];
  } else {
    for await (const _ of skim(scope, query)) total++;
  }
  return total;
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

/** Whether the query asks anything of a job beyond its queue and its state. */
function picksJobs({ task, mailing, ids, key, to, olderThan, search }: JobQuery): boolean {
  return (task ?? mailing ?? ids ?? key ?? to ?? olderThan ?? (search?.trim() || undefined)) !== undefined;
}

function addressesOf({ taskName, data }: JobRecord): string[] {
  return isMailTask(taskName) ? recipientsIn(data) : [];
}

function skim(scope: Scope, query: JobQuery): AsyncGenerator<ListedJob> {
  return findJobs(scope, { ...query, skipAttachments: true });
}

function isHopeless(job: JobRecord): boolean {
  return job.taskName === "" || hasExpired(job, Date.now());
}

function statesOf({ state }: JobQuery): JobState[] | undefined {
  const states = state === undefined ? undefined : [state].flat();
  const bad = states?.find((name) => !JOB_STATES.includes(name));
  if (bad !== undefined) throw new UsageError(`"${bad}" is not a state; the states are ${JOB_STATES.join(", ")}`);
  return states;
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
