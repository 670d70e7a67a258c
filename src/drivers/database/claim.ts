// Claims due rows: straight from the front of a queue or, when there are jobs to skip, after reading past those.
import { isSerializedPhp } from "../../codec/laravel.js";
import { type Claim, type ClaimRequest, SKIP_NOTHING } from "../../model/driver.js";
import { withLostAttempt } from "../../model/job.js";
import { type DueJobs, type Skipper, skipsJobsIn } from "../skipping.js";
import type { SqlSession } from "./dialects/dialect.js";
import { ATTEMPTS_CEILING, isAtRest, type JobRow, mayRunInLaravel, readRow, rowColumns } from "./rows.js";
import { pages, rangesAfter } from "./scan.js";
import { type RowLease, settle } from "./settle.js";
import { BATCH_ROWS, batches, joined, type Sql, sql, verbatim } from "./sql.js";
import type { SqlStore } from "./store.js";

const COUNT_ATTEMPT = verbatim(
  `attempts = CASE WHEN attempts < ${ATTEMPTS_CEILING} THEN attempts + 1 ELSE attempts END`,
);

export type RowPlace = Pick<JobRow, "id" | "available_at">;

/** The rows that a claim chooses from. */
interface Candidates {
  readonly queue: string;
  readonly from: Sql;
  readonly where: Sql;
  readonly hasTask: ClaimRequest["hasTask"];
}

export async function claim(
  store: SqlStore,
  skipper: Skipper<RowPlace>,
  { queues, limit, run, hasTask, skip = SKIP_NOTHING }: ClaimRequest & { queues: readonly string[] },
): Promise<Claim<RowLease>[]> {
  const claims: Claim<RowLease>[] = [];
  try {
    for (const queue of queues) {
      if (claims.length === limit || skip.queues.has(queue)) continue;
      if (skipsJobsIn(queue, skip)) {
        const request = { queues, limit: limit - claims.length, run, skip };
        claims.push(...(await skipper.claim(queue, dueJobs(store, queue, hasTask), request)));
      } else {
        await claimRows(store, { queue, from: store.jobsInOrder, where: isDue(store, queue), hasTask }, claims, limit);
      }
    }
  } catch (error) {
    // The jobs that were reserved before the error go to the worker, or they would wait out their lease.
    if (claims.length === 0) throw error;
  }
  return claims;
}

/** Reading takes no lock. A row's handle is its id. */
function dueJobs(store: SqlStore, queue: string, hasTask: Candidates["hasTask"]): DueJobs<number, RowPlace, RowLease> {
  return {
    async *read(after) {
      const following = (place: RowPlace): Sql[] => rangesAfter(place, store.hasDueIndex);
      const select = (range: Sql): Sql => sql`
        SELECT ${rowColumns(store)} FROM ${store.jobsInOrder}
        WHERE ${isDue(store, queue)} AND ${range} ORDER BY ${store.runOrder}`;
      for await (const row of pages<JobRow>(store.database, select, following, after && following(after)))
        yield { job: readRow(row, queue), handle: row.id, place: { id: row.id, available_at: row.available_at } };
    },
    async take(rowIds) {
      const claims: Claim<RowLease>[] = [];
      for (const ids of batches(rowIds)) {
        // Naming the queue too would tempt the planner to walk its index, past every skipped row.
        const where = sql`id IN (${joined(ids)}) AND ${isAtRest(store)}`;
        const candidates = { queue, from: store.byKey("jobs"), where, hasTask };
        await claimRows(store, candidates, claims, claims.length + ids.length);
      }
      return claims;
    },
  };
}

/** Adds to `claims`, so that an error part way loses none of them. */
async function claimRows(
  store: SqlStore,
  candidates: Candidates,
  claims: Claim<RowLease>[],
  limit: number,
): Promise<void> {
  const { queue } = candidates;
  const inLaravel: number[] = [];
  while (claims.length < limit) {
    const wanted = Math.min(limit - claims.length, BATCH_ROWS);
    const where =
      inLaravel.length > 0 ? sql`${candidates.where} AND id NOT IN (${joined(inLaravel)})` : candidates.where;
    const found = await (store.dialect.hasWritableCte ? reserveAtOnce : reserve)(
      store,
      { ...candidates, where },
      wanted,
    );
    const passed = found.filter((row) => isRunningInLaravel(row, candidates));
    const rows = found.filter((row) => !passed.includes(row));
    inLaravel.push(...passed.map(({ id }) => id));
    const lapsed: Claim<RowLease>[] = [];
    let metPhp = false;
    for (const row of rows) {
      const job = readRow(row, queue);
      const lease = leaseOn(row);
      metPhp ||= isSerializedPhp(job);
      // Laravel's lease may be longer than ours, so its worker may still be running the job: that row must not move.
      if (row.reserved_at !== null && !isSerializedPhp(job)) lapsed.push({ job, lease });
      else claims.push({ job: { ...job, attempts: job.attempts + 1 }, lease });
    }
    // A job whose lease ran out goes behind those that are due, with its lost attempt counted.
    const recoveries = lapsed.map((lost) => ({
      claim: lost,
      action: "retry" as const,
      job: withLostAttempt(lost.job, Date.now()),
    }));
    await settle(store, recoveries);
    // A lapsed row that did not move would be read again.
    if (metPhp || (found.length < wanted && lapsed.length + passed.length === 0)) return;
  }
}

/** Whether the row's lease only seems to have run out: its job is one that Laravel runs, under a lease of its own. */
function isRunningInLaravel(row: JobRow, { queue, hasTask }: Candidates): boolean {
  if (row.reserved_at === null || !hasTask) return false;
  const job = readRow(row, queue);
  // The worker has to meet a serialized job, to learn that this queue is Laravel's.
  return mayRunInLaravel(row, job) && !hasTask(job.taskName) && !isSerializedPhp(job);
}

/** For a lapsed row, which `reserve` leaves as it is, this is the lease of the worker that had it. */
function leaseOn({ id, attempts, reserved_at, read_at }: JobRow): RowLease {
  const counted = reserved_at === null && attempts < ATTEMPTS_CEILING ? attempts + 1 : attempts;
  return { rowId: id, attempts: counted, reservedAt: reserved_at ?? read_at, before: { attempts, reserved_at } };
}

/** Reserves the first rows that are due, except those whose lease ran out. Returns all of them, as they were. */
async function reserve(store: SqlStore, candidates: Candidates, limit: number): Promise<JobRow[]> {
  // Laravel fails a job unrun if SQLite's write lock is taken as it pops, so a poll that finds nothing only reads.
  const front = store.dialect.singleWriter ? await readFront(store, candidates) : undefined;
  if (front?.every((row) => isRunningInLaravel(row, candidates))) return front;
  return store.database.transaction(async (session) => {
    const rows = await lockDue(store, session, candidates, limit);
    const free = rows.filter(({ reserved_at }) => reserved_at === null);
    const now = free.at(-1)?.read_at;
    if (now !== undefined) {
      await session.run(sql`
        UPDATE ${store.byKey("jobs")} SET reserved_at = ${now}, ${COUNT_ATTEMPT}
        WHERE id IN (${joined(free.map(({ id }) => id))})`);
    }
    return rows.map((row) => ({ ...row, read_at: now ?? row.read_at }));
  });
}

/**
 * Finds rows first and locks them by id. A locking search would also lock the row at which it stops, and another
 * queue's worker would then pass over its oldest job.
 */
async function lockDue(
  store: SqlStore,
  session: SqlSession,
  { from, where }: Candidates,
  limit: number,
): Promise<JobRow[]> {
  const locked: JobRow[] = [];
  const tried: number[] = [];
  for (;;) {
    const wanted = limit - locked.length;
    const untried = tried.length > 0 ? sql`AND id NOT IN (${joined(tried)})` : sql``;
    const found = await session.run<{ id: number }>(sql`
      SELECT id FROM ${from} WHERE ${where} ${untried}
      ORDER BY ${store.runOrder} LIMIT ${verbatim(wanted)}`);
    const ids = found.rows.map(({ id }) => id);
    if (ids.length === 0) return locked;
    const { rows } = await session.run<JobRow>(sql`
      SELECT ${rowColumns(store)} FROM ${store.byKey("jobs")}
      WHERE id IN (${joined(ids)}) AND ${isAtRest(store)} ${store.dialect.skipLocked}`);
    const byId = new Map(rows.map((row) => [row.id, row]));
    locked.push(...ids.flatMap((id) => byId.get(id) ?? []));
    if (ids.length < wanted || locked.length === limit) return locked;
    tried.push(...ids);
  }
}

/**
 * What `reserve` does, in one statement. The subqueries hide the numbers of rows from the planner, which would otherwise sort
 * the whole queue whenever its statistics are from a time when the queue was short.
 */
async function reserveAtOnce(store: SqlStore, { where }: Candidates, limit: number): Promise<JobRow[]> {
  const { rows } = await store.database.run<JobRow>(sql`
    WITH due AS (
      SELECT ${rowColumns(store)} FROM ${store.tables.jobs} WHERE ${where}
      ORDER BY ${store.runOrder} LIMIT (SELECT ${limit}::integer) ${store.dialect.skipLocked}),
    reserved AS (
      UPDATE ${store.tables.jobs} SET reserved_at = ${store.now}, ${COUNT_ATTEMPT}
      WHERE id = ANY (ARRAY(SELECT id FROM due WHERE reserved_at IS NULL)))
    SELECT * FROM due`);
  return rows;
}

/** One of the candidates, if there is any. It takes no lock. */
async function readFront(store: SqlStore, { from, where }: Candidates): Promise<JobRow[]> {
  return (await store.database.run<JobRow>(sql`SELECT ${rowColumns(store)} FROM ${from} WHERE ${where} LIMIT 1`)).rows;
}

function isDue(store: SqlStore, queue: string): Sql {
  return sql`${store.dialect.isQueue(queue)} AND available_at <= ${store.now} AND ${isAtRest(store)}`;
}
