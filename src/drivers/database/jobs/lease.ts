// A claim is held while its row has the same id, attempts and `reserved_at`. Every settlement but `return` and `hold`, and
// every recovery, deletes the row, so a worker that lost its lease finds nothing to change.
import { runAll } from "../connection/database.js";
import type { SqlSession } from "../dialects/dialect.js";
import { batches, joined, sql } from "../sql.js";
import type { SqlStore } from "../store.js";
import type { JobRow } from "./rows.js";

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
export async function lockHeld(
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
