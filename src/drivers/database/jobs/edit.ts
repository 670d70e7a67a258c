import { isSerializedPhp } from "../../../codec/payload.js";
import type { JobFilter } from "../../../model/driver.js";
import { dueAt, JOB_STATES, type JobRecord, type JobState, revived } from "../../../model/job.js";
import { runAll } from "../connection/database.js";
import type { SqlSession } from "../dialects/dialect.js";
import { freeKeys } from "../ledger/keys.js";
import { batches, joined, type Sql, sql } from "../sql.js";
import type { SqlStore } from "../store.js";
import { insertJobs, isAtRest, payloadOf } from "./rows.js";
import { type FoundRow, scan } from "./scan.js";

interface Resting {
  readonly waiting: readonly FoundRow[];
  readonly failed: readonly FoundRow[];
}

export function requeue(store: SqlStore, ids: readonly string[], queues: readonly string[]): Promise<string[]> {
  return editResting(store, { ids, queues }, ({ waiting, failed }) => [
    ...waiting.filter(({ job }) => dueAt(job) > 0).map((found) => makeDue(store, found)),
    ...store.deleteRows("failed", rowIds(failed)),
    ...insertJobs(store, jobsOf(failed).map(revived)),
  ]);
}

export function remove(
  store: SqlStore,
  ids: readonly string[],
  queues: readonly string[],
  states?: readonly JobState[],
): Promise<string[]> {
  return editResting(store, { ids, queues, states }, (resting) => deletion(store, resting));
}

export function removeRows<Row extends FoundRow>(store: SqlStore, found: readonly Row[]): Promise<Row[]> {
  return editFound(store, found, (resting) => deletion(store, resting));
}

function deletion(store: SqlStore, { waiting, failed }: Resting): Sql[] {
  return [
    ...store.deleteRows("jobs", rowIds(waiting)),
    ...store.deleteRows("failed", rowIds(failed)),
    ...freeKeys(store, jobsOf([...waiting, ...failed])),
  ];
}

/** The scan takes no locks, so that workers go on meanwhile. Each row is then locked, and looked at again. */
async function editResting(
  store: SqlStore,
  { ids, queues = [], states: only = JOB_STATES }: JobFilter,
  edit: (resting: Resting) => Sql[],
): Promise<string[]> {
  const wanted = new Set(ids);
  const found: FoundRow[] = [];
  // Failed jobs are the usual target, and finding them first spares a read of the whole queue.
  for (const group of [["failed"], ["pending", "delayed", "running"]] as const) {
    const states = group.filter((state) => only.includes(state));
    for (const queue of states.length > 0 ? queues : []) {
      for await (const one of scan(store, store.database, { queue, states, ids: wanted })) {
        found.push(one);
        wanted.delete(one.job.id);
        if (wanted.size === 0) break;
      }
    }
  }
  return [...new Set((await editFound(store, found, edit)).map(({ job }) => job.id))];
}

/** Returns the jobs that were still there, and not running. */
async function editFound<Row extends FoundRow>(
  store: SqlStore,
  found: readonly Row[],
  edit: (resting: Resting) => Sql[],
): Promise<Row[]> {
  const edited: Row[] = [];
  for (const batch of batches(found)) {
    const resting = await store.database.transaction(async (session) => {
      const waiting = await lockResting(store, session, "jobs", batch);
      const failed = await lockResting(store, session, "failed", batch);
      await runAll(session, edit({ waiting, failed }));
      return [...waiting, ...failed];
    });
    edited.push(...resting);
  }
  return edited;
}

async function lockResting<Row extends FoundRow>(
  store: SqlStore,
  session: SqlSession,
  role: "jobs" | "failed",
  batch: Row[],
): Promise<Row[]> {
  const here = batch.filter(({ state }) => state !== "running" && (state === "failed") === (role === "failed"));
  if (here.length === 0) return [];
  const atRest = role === "jobs" ? sql`AND ${isAtRest(store)}` : sql``;
  const { rows } = await session.run<{ id: number }>(sql`
    SELECT id FROM ${store.byKey(role)} WHERE id IN (${joined(rowIds(here))}) ${atRest}
    ORDER BY id ${store.dialect.forUpdate}`);
  const locked = new Set(rows.map(({ id }) => id));
  return here.filter(({ rowId }) => locked.has(rowId));
}

/** In place, so that a job that is already due keeps its turn. */
function makeDue(store: SqlStore, { job, rowId }: FoundRow): Sql {
  const payload = isSerializedPhp(job) ? sql`payload` : payloadOf(store, revived(job));
  return sql`
    UPDATE ${store.tables.jobs}
    SET payload = ${payload}, available_at = CASE WHEN available_at > ${store.now} THEN ${store.now} ELSE available_at END
    WHERE id = ${rowId}`;
}

function rowIds(found: readonly FoundRow[]): number[] {
  return found.map(({ rowId }) => rowId);
}

function jobsOf(found: readonly FoundRow[]): JobRecord[] {
  return found.map(({ job }) => job);
}
