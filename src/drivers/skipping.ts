// How a server's driver honours a `Skip`: it reads past the skipped jobs, writes none of them, and claims the others.
import type { Claim, ClaimRequest, Settlement, Skip } from "../model/driver.js";
import type { JobRecord } from "../model/job.js";
import { isBulkQueue } from "../model/queues.js";
import { taskKey } from "../model/task-name.js";
import { MINUTE, SECOND } from "../util/duration.js";

/** The due jobs of one queue. A `Handle` names a job to the server, and a `Place` is where reading can go on. */
export interface DueJobs<Handle, Place, Lease> {
  /** In the order in which the jobs would run, from the front or from `after`. It may start early, but never late. */
  read(after: Place | undefined): AsyncIterable<DueJob<Handle, Place>>;
  /** Claims those of these jobs that are still due. */
  take(handles: readonly Handle[]): Promise<Claim<Lease>[]>;
}

export interface DueJob<Handle, Place> {
  readonly job: JobRecord;
  readonly handle: Handle;
  readonly place: Place;
}

/** Every job up to `place` was skipped for one of `reasons`, so the cursor is good while all of those still stand. */
interface Cursor<Place> {
  readonly queue: string;
  readonly run: number | undefined;
  readonly place: Place | undefined;
  readonly reasons: ReadonlySet<string>;
  /** How many jobs were read to get here, and when that reading left the front. */
  readonly passed: number;
  readonly startedAt: number;
  /** Jobs that this driver has since put back, perhaps in front of `place`. By id. */
  readonly putBack: Map<string, JobRecord>;
}

/**
 * A job can appear in front of a cursor: another process puts it back or commits it late, or it comes due in a table
 * that is read by id. So a cursor expires, after about a hundred times as long as reading its jobs again takes.
 */
const CURSOR_MS_PER_JOB = 2;
const MIN_CURSOR_MS = SECOND;
const MAX_CURSOR_MS = MINUTE;

/** Whether `skip` could apply to any job in this queue. If not, the driver claims from the front without reading. */
export function skipsJobsIn(queue: string, skip: Skip | undefined): boolean {
  return skip !== undefined && skip.reasons.size + skippedTasks(queue, skip).size > 0;
}

/** Remembers how far each run has read, so that neither a poll nor the next claim reads a backlog again. */
export class Skipper<Place> {
  readonly #cursors = new Map<string, Cursor<Place>>();

  async claim<Handle, Lease>(
    queue: string,
    due: DueJobs<Handle, Place, Lease>,
    { limit, run, skip }: ClaimRequest & { skip: Skip },
  ): Promise<Claim<Lease>[]> {
    const claims: Claim<Lease>[] = [];
    const chosen: Handle[] = [];
    const take = async (): Promise<void> => {
      if (chosen.length > 0) claims.push(...(await due.take(chosen.splice(0))));
    };
    const start = this.#furthestCursor(queue, run, skip);
    // Keep a cursor at each point where a new reason first applied, to go back to when that reason ends.
    const reached: Cursor<Place>[] = [];
    let { place, reasons, passed } = start;
    try {
      for await (const next of due.read(place)) {
        const reason = reasonToSkip(next.job, skip);
        if (reason === undefined) {
          if (claims.length + chosen.push(next.handle) === limit) await take();
          if (claims.length === limit) break;
          continue;
        }
        if (!reasons.has(reason)) {
          reached.push({ ...start, place, reasons, passed });
          reasons = new Set([...reasons, reason]);
        }
        place = next.place;
        passed++;
      }
      await take();
    } catch (error) {
      // The jobs that were claimed before the error go to the worker, or they would wait out their lease.
      if (claims.length === 0) throw error;
      return claims;
    }
    for (const cursor of [...reached, { ...start, place, reasons, passed }]) this.#keep(cursor);
    return claims;
  }

  /** To be called with every claim that the driver hands out, by whichever path. */
  claimed(claims: readonly Claim[]): void {
    for (const { putBack } of this.#cursors.values()) for (const { job } of claims) putBack.delete(job.id);
  }

  /** To be called once these settlements are stored. */
  settled(settlements: readonly Settlement[]): void {
    if (this.#cursors.size === 0) return;
    this.#dropExpired();
    for (const { action, job } of settlements) {
      if (action !== "return" && action !== "hold") continue;
      for (const { queue, putBack } of this.#cursors.values()) if (queue === job.queue) putBack.set(job.id, job);
    }
  }

  #furthestCursor(queue: string, run: number | undefined, skip: Skip): Cursor<Place> {
    this.#dropExpired();
    const currentReasons = new Set([...skip.reasons, ...[...skippedTasks(queue, skip)].map(taskReason)]);
    const own = [...this.#cursors.values()].filter((cursor) => cursor.queue === queue && cursor.run === run);
    for (const cursor of own.sort((a, b) => b.passed - a.passed)) {
      if (![...cursor.reasons].every((reason) => currentReasons.has(reason))) continue;
      const more = [...cursor.putBack.values()].map((job) => reasonToSkip(job, skip));
      if (!more.every((reason) => reason !== undefined)) continue;
      const reasons = new Set([...cursor.reasons, ...more]);
      // `putBack` stays shared with the kept cursor, which is told of jobs that are put back during the reading.
      if (reasons.size === cursor.reasons.size) cursor.putBack.clear();
      return { ...cursor, reasons };
    }
    const front = { place: undefined, reasons: new Set<string>(), passed: 0, startedAt: performance.now() };
    return { ...front, queue, run, putBack: new Map() };
  }

  #keep(cursor: Cursor<Place>): void {
    if (cursor.reasons.size === 0) return;
    const name = JSON.stringify([cursor.queue, cursor.run, ...[...cursor.reasons].sort()]);
    this.#cursors.set(name, { ...cursor, putBack: new Map(cursor.putBack) });
  }

  #dropExpired(): void {
    for (const [name, { passed, startedAt }] of this.#cursors) {
      const life = Math.min(Math.max(passed * CURSOR_MS_PER_JOB, MIN_CURSOR_MS), MAX_CURSOR_MS);
      if (performance.now() > startedAt + life) this.#cursors.delete(name);
    }
  }
}

function reasonToSkip(job: JobRecord, skip: Skip): string | undefined {
  const task = taskKey(job.taskName);
  if (skippedTasks(job.queue, skip).has(task)) return taskReason(task);
  return skip.reasons.size > 0 ? skip.reasonFor(job) : undefined;
}

function skippedTasks(queue: string, skip: Skip): ReadonlySet<string> {
  return isBulkQueue(queue) ? skip.bulkTasks : skip.tasks;
}

/** Begins with a space, as no `taskKey` does, so that it differs from the worker's own reasons. */
function taskReason(task: string): string {
  return ` ${task}`;
}
