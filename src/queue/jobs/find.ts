// Finding and counting stored jobs.
import { isMailTask, recipientsIn } from "../../mail/index.js";
import { capabilitiesOf } from "../../model/capabilities.js";
import type { ListedJob } from "../../model/driver.js";
import { JOB_STATES, type JobRecord, type JobState, taskKey } from "../../model/job.js";
import { type Duration, parseDuration } from "../../util/duration.js";
import { UsageError } from "../../util/errors.js";
import type { Scope } from "../status/conditions.js";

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

export type InQueue = Pick<JobQuery, "queue">;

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

/** Whether the query asks anything of a job beyond its queue and its state. */
export function picksJobs({ task, mailing, ids, key, to, olderThan, search }: JobQuery): boolean {
  return (task ?? mailing ?? ids ?? key ?? to ?? olderThan ?? (search?.trim() || undefined)) !== undefined;
}

function addressesOf({ taskName, data }: JobRecord): string[] {
  return isMailTask(taskName) ? recipientsIn(data) : [];
}

/** As `findJobs`, for a caller with no use for the contents of attachments. */
export function skim(scope: Scope, query: JobQuery): AsyncGenerator<ListedJob> {
  return findJobs(scope, { ...query, skipAttachments: true });
}

export function statesOf({ state }: JobQuery): JobState[] | undefined {
  const states = state === undefined ? undefined : [state].flat();
  const bad = states?.find((name) => !JOB_STATES.includes(name));
  if (bad !== undefined) throw new UsageError(`"${bad}" is not a state; the states are ${JOB_STATES.join(", ")}`);
  return states;
}

interface Searchable {
  readonly id: string;
  readonly key?: string;
  readonly recipients?: readonly string[];
}

/** Whether `search` is part of the job's id, its key or a recipient's address, in any letter case. */
export function matchesSearch({ id, key = "", recipients = [] }: Searchable, search: string): boolean {
  const wanted = folded(search.trim());
  return [id, key, ...recipients].some((text) => folded(text).includes(wanted));
}

export function checkedOffset(offset: number | undefined = 0): number {
  if (Number.isSafeInteger(offset) && offset >= 0) return offset;
  throw new UsageError("offset must be a whole number, 0 or more");
}

function folded(text: string): string {
  return text.normalize().toLowerCase();
}

/** `address` is in lower case. */
export function hasAddress(addresses: readonly string[] | undefined, address: string): boolean {
  return addresses?.some((other) => other.toLowerCase() === address) ?? false;
}
