// A job's log, together with what a reader needs to know about the job: whether more can come, and where the rest is.
import { hostname } from "node:os";
import { setTimeout as pause } from "node:timers/promises";
import { UsageError } from "../../model/errors.js";
import { MEGABYTE } from "../../model/limits.js";
import { hasEnded, type JobStanding, standingOf } from "../control/standing.js";
import type { InQueue } from "../jobs/find.js";
import type { Scope } from "../status/conditions.js";
import { JobLogFiles } from "./folder.js";
import { LOG_START, type LogParts, readParts } from "./reader.js";

export interface LogQuery extends InQueue {
  /** The `next` of an earlier page. Default: the start of the first attempt. */
  from?: string;
  /** Default: 1 MB. */
  maxBytes?: number;
}

export interface FollowQuery extends LogQuery {
  /** Aborting it ends the pages. */
  signal?: AbortSignal;
}

export interface LogPage extends LogParts {
  /** The job's. A job that is `unknown` may still have a log. */
  readonly state: JobStanding["state"];
  /** The job has ended and its log is read to the end. Only a retry can add to it. */
  readonly isComplete: boolean;
  /** The machines on which the job's finished attempts left logs, this one included. */
  readonly hosts: readonly string[];
  /** The machine that is running the job now, if its run has said so. */
  readonly runningOn?: string;
  /** The end of the last attempt's output, which a job that did not succeed keeps wherever its log is. */
  readonly tail?: string;
}

/** The files are cheaper to look at than the queue. */
const FILE_POLL_MS = 100;
const QUEUE_POLL_MS = 500;

export async function readLog(scope: Scope, home: string, id: string, query: LogQuery): Promise<LogPage> {
  return pageOf(await standingOf(scope, id), new JobLogFiles(home, id), query);
}

/** Gives a first page, then one for each new output or state. It ends when the job ends or runs on another machine. */
export async function* followLog(scope: Scope, home: string, id: string, query: FollowQuery): AsyncGenerator<LogPage> {
  const files = new JobLogFiles(home, id);
  let previous: LogPage | undefined;
  while (!query.signal?.aborted) {
    const standing = await standingOf(scope, id);
    for (const until = performance.now() + QUEUE_POLL_MS; performance.now() < until && !query.signal?.aborted; ) {
      const page = pageOf(standing, files, { ...query, from: previous?.next ?? query.from });
      const isLast = page.isComplete || (!page.hasMore && (page.runningOn ?? hostname()) !== hostname());
      if (isLast || page.parts.length > 0 || page.state !== previous?.state) yield page;
      if (isLast) return;
      previous = page;
      if (!page.hasMore) await pause(FILE_POLL_MS);
    }
  }
}

/** `standing` is read before the files, so the log of a job that had ended by then is whole. */
function pageOf(
  standing: JobStanding,
  files: JobLogFiles,
  { from = LOG_START, maxBytes = MEGABYTE }: LogQuery,
): LogPage {
  if (!(Number.isSafeInteger(maxBytes) && maxBytes > 0))
    throw new UsageError("maxBytes must be a whole number, 1 or more");
  const { state, job, finished, running } = standing;
  const read = readParts(files, from, maxBytes);
  return {
    ...read,
    state,
    isComplete: hasEnded(standing) && !read.hasMore,
    hosts: (job ?? finished)?.logHosts ?? [],
    runningOn: running?.host,
    tail: job?.output,
  };
}
