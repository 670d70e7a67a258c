// Reads stored jobs a page at a time. A job's id is inside its payload, so finding one by id is a scan too.
import type { JobRecord, JobState } from "../../../model/job.js";
import type { SqlSession } from "../dialects/dialect.js";
import { ALWAYS, pages } from "../pages.js";
import { joined, type Sql, sql } from "../sql.js";
import type { SqlStore } from "../store.js";
import { type FailedRow, isOwnFailure, readFailedRow } from "./failed.js";
import { type JobRow, mayRunInLaravel, type RowState, readRow, rowColumns, rowDigits, rowState } from "./rows.js";

export interface FoundRow {
  readonly job: JobRecord;
  readonly state: JobState;
  readonly rowId: number;
  /** Its lease ran out, and no worker has come across it yet. */
  readonly lapsed?: boolean;
}

export interface ScanFilter {
  /** Undefined is every queue in the table. The jobs then come without their queue's name. */
  readonly queue?: string;
  readonly states?: readonly JobState[];
  readonly ids?: ReadonlySet<string>;
}

const MOST_IDS_TO_SEARCH = 10;

/**
 * A queue's jobs in the order of its table, and then its failed ones. A search for ids starts with the failed ones
 * and ends when it has met every id, so that taking a long queue away in batches reads it only once.
 */
export async function* scan(store: SqlStore, session: SqlSession, wanted: ScanFilter): AsyncGenerator<FoundRow> {
  const { ids } = wanted;
  if (!ids) {
    yield* scanJobs(store, session, wanted);
    yield* scanFailed(store, session, wanted);
    return;
  }
  const unmet = new Set(ids);
  if (unmet.size === 0) return;
  for (const source of [scanFailed, scanJobs]) {
    for await (const found of source(store, session, wanted)) {
      if (ids.has(found.job.id)) yield found;
      if (unmet.delete(found.job.id) && unmet.size === 0) return;
    }
  }
}

/** Those of `ids` that are stored, in any queue. */
export async function storedIds(store: SqlStore, session: SqlSession, ids: readonly string[]): Promise<Set<string>> {
  const stored = new Set<string>();
  for await (const { job } of scan(store, session, { ids: new Set(ids) })) stored.add(job.id);
  return stored;
}

async function* scanJobs(
  store: SqlStore,
  session: SqlSession,
  { queue, states, ids }: ScanFilter,
): AsyncGenerator<FoundRow> {
  const rowStates = states?.filter((state) => state !== "failed");
  if (rowStates?.length === 0) return;
  const byTime = queue !== undefined && store.hasDueIndex;
  const conditions = [
    queue === undefined ? ALWAYS : store.dialect.isQueue(queue),
    rowStates ? sql`(${rowState(store)} IN (${joined(rowStates)}) OR reserved_at IS NOT NULL)` : ALWAYS,
  ];
  const likely = idPrefilter(ids, (id) => sql`payload LIKE ${`%${id}%`} OR id % 100000000 = ${rowDigits(id) ?? -1}`);
  const rows = pages<JobRow & { state: RowState }>(
    session,
    (range) => sql`
      SELECT ${rowColumns(store)}, ${rowState(store)} AS state FROM ${byTime ? store.jobsInOrder : store.tables.jobs}
      WHERE ${joined([...conditions, range], " AND ")} ORDER BY ${byTime ? store.runOrder : sql`id`}`,
    (last) => rangesAfter(last, byTime).map((range) => sql`${range} AND ${likely}`),
  );
  for await (const row of rows) {
    const job = readRow(row, queue ?? "");
    const state = mayRunInLaravel(row, job) ? "running" : row.state;
    if (states && !states.includes(state)) continue;
    yield { job, state, rowId: row.id, lapsed: state === "pending" && row.reserved_at !== null };
  }
}

export function rangesAfter({ id, available_at }: Pick<JobRow, "id" | "available_at">, byTime: boolean): Sql[] {
  if (!byTime) return [sql`id > ${id}`];
  return [sql`available_at = ${available_at} AND id > ${id}`, sql`available_at > ${available_at}`];
}

async function* scanFailed(
  store: SqlStore,
  session: SqlSession,
  { queue, states, ids }: ScanFilter,
): AsyncGenerator<FoundRow> {
  if (states && !states.includes("failed")) return;
  const conditions = [isOwnFailure(store), queue === undefined ? ALWAYS : store.dialect.isQueue(queue)];
  const likely = idPrefilter(ids, (id) => sql`exception LIKE ${`%${id}%`} OR payload LIKE ${`%${id}%`}`);
  const rows = pages<FailedRow>(
    session,
    (range) => sql`
      SELECT id, ${store.dialect.payload}, exception FROM ${store.tables.failed}
      WHERE ${joined([...conditions, range], " AND ")} ORDER BY id`,
    ({ id }) => [sql`id > ${id} AND ${likely}`],
  );
  for await (const row of rows) yield { job: readFailedRow(row, queue ?? ""), state: "failed", rowId: row.id };
}

/**
 * Lets the server pass over most rows, when there are few ids and no JSON writer would have escaped them.
 * Not for the first page: to fill that with matches, the server would read on past ids that are at the front.
 */
function idPrefilter(ids: ReadonlySet<string> | undefined, mayBe: (id: string) => Sql): Sql {
  if (!ids || ids.size > MOST_IDS_TO_SEARCH || ![...ids].every((id) => /^[\w.-]+$/.test(id))) return ALWAYS;
  return sql`(${joined([...ids].map(mayBe), " OR ")})`;
}
