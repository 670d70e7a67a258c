// A claim is held while its row has the same id, attempts and `reserved_at`. Every settlement but `return` and `hold`, and
// every recovery, deletes the row, so a worker that lost its lease finds nothing to change.

import type { SettleAction, Settlement } from "../../model/driver.js";
import type { JobRecord } from "../../model/job.js";
import { runAll } from "./connection.js";
import type { SqlSession } from "./dialects/dialect.js";
import { freeKeys, keepReceipts } from "./receipts.js";
import { ATTEMPTS_CEILING, insertFailed, insertJobs, type JobRow, payloadOf } from "./rows.js";
import { batches, joined, type Sql, sql } from "./sql.js";
import type { SqlStore } from "./store.js";

export interface RowLease {
  readonly rowId: number;
  /** As the column has them. */
  readonly attempts: number;
  reservedAt: number;
  /** A renewal was sent and not answered, so the column may be later than `reservedAt`. */
  inDoubt?: boolean;
  /** Settled. A returned row that is claimed again within the second looks just as it did under this lease. */
  ended?: boolean;
  readonly before: Pick<JobRow, "attempts" | "reserved_at">;
}

type LeaseRow = Pick<JobRow, "id" | "attempts" | "reserved_at" | "read_at">;

export async function extend(store: SqlStore, leases: readonly RowLease[]): Promise<boolean[]> {
  const { held, now } = await store.database.transaction(async (session) => {
    const locked = await lockHeld(store, session, leases);
    for (const lease of locked.held) lease.inDoubt = true;
    const renewals = batches([...locked.held].map(({ rowId }) => rowId)).map(
      (ids) => sql`UPDATE ${store.byKey("jobs")} SET reserved_at = ${locked.now} WHERE id IN (${joined(ids)})`,
    );
    await runAll(session, renewals);
    return locked;
  });
  for (const lease of held) Object.assign(lease, { reservedAt: now, inDoubt: false });
  return leases.map((lease) => held.has(lease));
}

/** Locks the rows of these leases. Returns the leases that are still held, and the server's time. */
async function lockHeld(
  store: SqlStore,
  session: SqlSession,
  leases: readonly RowLease[],
): Promise<{ held: Set<RowLease>; now: number }> {
  const held = new Set<RowLease>();
  let now = 0;
  for (const batch of batches(leases.filter(({ ended }) => !ended))) {
    const { rows } = await session.run<LeaseRow>(sql`
      SELECT id, attempts, reserved_at, ${store.now} AS read_at FROM ${store.byKey("jobs")}
      WHERE id IN (${joined(batch.map(({ rowId }) => rowId))}) ORDER BY id ${store.dialect.forUpdate}`);
    const byId = new Map(rows.map((row) => [row.id, row]));
    for (const lease of batch) if (holds(lease, byId.get(lease.rowId))) held.add(lease);
    now = rows[0]?.read_at ?? now;
  }
  return { held, now };
}

function holds(lease: RowLease, row: LeaseRow | undefined): boolean {
  if (!row || row.reserved_at === null || row.attempts !== lease.attempts) return false;
  return lease.inDoubt ? row.reserved_at >= lease.reservedAt : row.reserved_at === lease.reservedAt;
}

type Settlements = readonly Settlement<RowLease>[];

export async function settle(store: SqlStore, settlements: Settlements): Promise<boolean[]> {
  if (settlements.length === 0) return [];
  const leases = settlements.map(({ claim }) => claim.lease);
  const held = await store.database.transaction(async (session) => {
    const locked = await lockHeld(store, session, leases);
    const valid = settlements.filter(({ claim }) => locked.held.has(claim.lease));
    await runAll(session, changes(store, valid));
    return locked.held;
  });
  for (const lease of leases) lease.ended = true;
  return leases.map((lease) => held.has(lease));
}

function changes(store: SqlStore, settlements: Settlements): Sql[] {
  const jobsTo = (wanted: SettleAction): JobRecord[] =>
    settlements.filter(({ action }) => action === wanted).map(({ job }) => job);
  const returned = settlements.filter(({ action }) => action === "return").map(({ claim }) => claim.lease);
  const held = settlements.filter(({ action }) => action === "hold");
  const gone = settlements
    .filter(({ action }) => action !== "return" && action !== "hold")
    .map(({ claim }) => claim.lease.rowId);
  const receipts = settlements.flatMap(({ receipt }) => receipt ?? []);
  return [
    ...returned.map(
      ({ rowId, before }) => sql`
        UPDATE ${store.tables.jobs} SET attempts = ${before.attempts}, reserved_at = ${before.reserved_at}
        WHERE id = ${rowId}`,
    ),
    ...held.map(
      ({ claim, job }) => sql`
        UPDATE ${store.tables.jobs}
        SET payload = ${payloadOf(store, job)}, attempts = ${Math.min(job.attempts, ATTEMPTS_CEILING)}, reserved_at = NULL
        WHERE id = ${claim.lease.rowId}`,
    ),
    ...store.deleteRows("jobs", gone),
    ...insertJobs(store, jobsTo("retry")),
    ...insertFailed(store, jobsTo("fail")),
    ...freeKeys(store, jobsTo("finish")),
    ...keepReceipts(store, receipts),
  ];
}
