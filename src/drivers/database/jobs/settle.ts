import type { SettleAction, Settlement } from "../../../model/driver.js";
import type { Receipt } from "../../../model/history.js";
import type { JobRecord } from "../../../model/job.js";
import { runAll } from "../connection/database.js";
import { HISTORY_COLUMNS, historyValues, insertHistory } from "../ledger/history.js";
import { freeKeys, keepKeys } from "../ledger/keys.js";
import { BATCH, joined, type Sql, sql, verbatim } from "../sql.js";
import type { SqlStore } from "../store.js";
import { insertFailed } from "./failed.js";
import { lockHeld, type RowLease } from "./lease.js";
import { ATTEMPTS_CEILING, insertJobs, payloadOf } from "./rows.js";

type Settlements = readonly Settlement<RowLease>[];

export async function settle(store: SqlStore, settlements: Settlements): Promise<boolean[]> {
  if (settlements.length === 0) return [];
  const atOnce = store.dialect.writableWith && settlements.length <= BATCH && settlements.every(isPlainFinish);
  const held = await (atOnce ? finishAtOnce : settleInSteps)(store, settlements);
  return settlements.map(({ claim: { lease } }) => {
    lease.ended = true;
    return held.has(lease);
  });
}

function settleInSteps(store: SqlStore, settlements: Settlements): Promise<Set<RowLease>> {
  return store.database.transaction(async (session) => {
    const leases = settlements.map(({ claim }) => claim.lease);
    const { held } = await lockHeld(store, session, leases);
    const valid = settlements.filter(({ claim }) => held.has(claim.lease));
    await runAll(session, changes(store, valid));
    return held;
  });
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

export function keepReceipts(store: SqlStore, receipts: readonly Receipt[]): Sql[] {
  const entries = receipts.flatMap(({ history }) => history ?? []);
  const keys = receipts.flatMap(({ key }) => key ?? []);
  return [...insertHistory(store, entries), ...keepKeys(store, keys)];
}

function isPlainFinish({ action, job, receipt, claim: { lease } }: Settlement<RowLease>): boolean {
  return action === "finish" && job.key === undefined && !receipt?.key && !lease.inDoubt && !lease.ended;
}

/** The usual batch, in one statement: checks the leases, deletes the rows and writes the history. */
async function finishAtOnce(store: SqlStore, settlements: Settlements): Promise<Set<RowLease>> {
  const leases = settlements.map(({ claim }) => claim.lease);
  const given = settlements.map(({ claim: { lease }, receipt }, position) => {
    const [queue = null, jobId = null, at = null, entry = null] = receipt?.history
      ? historyValues(store, receipt.history)
      : [];
    return sql`(${verbatim(position)}, ${lease.rowId}::bigint, ${lease.attempts}::integer, ${lease.reservedAt}::bigint,
      ${queue}, ${jobId}, ${at}::bigint, ${entry})`;
  });
  const columns = verbatim(HISTORY_COLUMNS);
  const { rows } = await store.database.run<{ place: number }>(sql`
    WITH given (place, id, attempts, reserved_at, ${columns}) AS (VALUES ${joined(given)}),
    finished AS (
      DELETE FROM ${store.tables.jobs} AS job USING given
      WHERE job.id = ANY (ARRAY(SELECT id FROM given))
        AND (job.id, job.attempts, job.reserved_at) = (given.id, given.attempts, given.reserved_at)
      RETURNING given.*),
    remembered AS (
      INSERT INTO ${store.tables.history} (${columns})
      SELECT ${columns} FROM finished WHERE entry IS NOT NULL ORDER BY place)
    SELECT place FROM finished`);
  return new Set(rows.flatMap(({ place }) => leases[place] ?? []));
}
