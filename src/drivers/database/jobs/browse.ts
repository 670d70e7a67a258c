import type { JobFilter, ListedJob, QueueCount } from "../../../model/driver.js";
import type { JobState } from "../../../model/job.js";
import { SECOND } from "../../../util/duration.js";
import { joined, sql } from "../sql.js";
import type { SqlStore } from "../store.js";
import { isOwnFailure } from "./failed.js";
import { rowState } from "./rows.js";
import { scan } from "./scan.js";

export async function* listQueue(
  store: SqlStore,
  queue: string,
  { states, ids }: JobFilter,
): AsyncGenerator<ListedJob> {
  const recovered: ListedJob[] = [];
  for await (const { job, state, lapsed } of scan(store, store.database, { queue, states, ids: ids && new Set(ids) })) {
    if (state === "failed") yield* recovered.splice(0);
    if (lapsed) recovered.push({ job, state });
    else yield { job, state };
  }
  yield* recovered;
}

/** Undefined for a queue that holds no job. `running` are rows whose lease only seems to have run out. */
export async function countQueue(
  store: SqlStore,
  queue: string,
  running: readonly number[] = [],
): Promise<QueueCount | undefined> {
  const stateOfRow =
    running.length > 0
      ? sql`CASE WHEN id IN (${joined(running)}) THEN 'running' ELSE ${rowState(store)} END`
      : rowState(store);
  const inQueue = store.dialect.isQueue(queue);
  // A row that was inserted with no times says nothing about how long it has waited.
  const dueSince = sql`NULLIF(CASE WHEN available_at > created_at THEN available_at ELSE created_at END, 0)`;
  const { rows } = await store.database.run<{
    state: JobState;
    jobs: number;
    since: number | null;
    reserved: number;
  }>(sql`
    SELECT ${stateOfRow} AS state, COUNT(*) AS jobs, MIN(${dueSince}) AS since, COUNT(reserved_at) AS reserved
    FROM ${store.tables.jobs} WHERE ${inQueue} GROUP BY 1
    UNION ALL
    SELECT 'failed', COUNT(*), NULL, 0 FROM ${store.tables.failed} WHERE ${isOwnFailure(store)} AND ${inQueue}`);
  if (running.length === 0 && rows.some(({ state, reserved }) => state === "pending" && reserved > 0)) {
    const rowIds: number[] = [];
    for await (const { rowId } of scan(store, store.database, { queue, states: ["running"] })) rowIds.push(rowId);
    if (rowIds.length > 0) return countQueue(store, queue, rowIds);
  }
  const count: QueueCount = { queue, pending: 0, delayed: 0, running: 0, failed: 0 };
  for (const { state, jobs, since } of rows) {
    count[state] = jobs;
    if (state === "pending" && since !== null) count.oldestDueAt = since * SECOND;
  }
  return rows.some(({ jobs }) => jobs > 0) ? count : undefined;
}
