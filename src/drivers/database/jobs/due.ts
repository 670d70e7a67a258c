// Reads a queue's due rows without locking any, for a claim that has jobs to skip.
import { SECOND } from "../../../util/duration.js";
import type { DueJob } from "../../skipping.js";
import { ALWAYS, pages } from "../pages.js";
import { type Sql, sql } from "../sql.js";
import type { SqlStore } from "../store.js";
import { isAtRest, type JobRow, readRow, rowColumns } from "./rows.js";
import { rangesAfter } from "./scan.js";

export interface RowPlace extends Pick<JobRow, "id" | "available_at"> {
  /** When the rows in front of this place were last searched for newcomers, by `performance.now`. */
  readonly checkedAt: number;
}

/** A row that is committed within this many seconds of its date is found by the search for newcomers. */
const LATEST_COMMIT = 2;
const CHECK_INTERVAL = SECOND;

export function isDue(store: SqlStore, queue: string): Sql {
  return sql`${store.dialect.isQueue(queue)} AND available_at <= ${store.now} AND ${isAtRest(store)}`;
}

/** Each row's handle is its id. */
export async function* readDue(
  store: SqlStore,
  queue: string,
  after: RowPlace | undefined,
): AsyncGenerator<DueJob<number, RowPlace>> {
  const rowsIn = (condition: Sql, first?: Sql[]): AsyncIterable<JobRow> =>
    pages<JobRow>(
      store.database,
      (range) => sql`
        SELECT ${rowColumns(store)} FROM ${store.jobsInOrder}
        WHERE ${isDue(store, queue)} AND ${condition} AND ${range} ORDER BY ${store.runOrder}`,
      (last) => rangesAfter(last, store.hasDueIndex),
      first,
    );
  const now = performance.now();
  const isCheckDue = after !== undefined && now - after.checkedAt >= CHECK_INTERVAL;
  const checkedAt = after && !isCheckDue ? after.checkedAt : now;
  if (isCheckDue) {
    // A row appears in front of a place when its transaction commits late or, in a table that is read by id, comes due.
    const seconds = Math.ceil((now - after.checkedAt) / SECOND) + LATEST_COMMIT;
    const newcomers = sql`available_at >= ${store.now} - ${seconds} AND ${isUpTo(store, after)}`;
    for await (const row of rowsIn(newcomers)) yield { job: readRow(row, queue), handle: row.id, place: after };
    yield { place: { ...after, checkedAt } };
  }
  for await (const row of rowsIn(ALWAYS, after && rangesAfter(after, store.hasDueIndex))) {
    const { id, available_at } = row;
    yield { job: readRow(row, queue), handle: id, place: { id, available_at, checkedAt } };
  }
}

function isUpTo({ hasDueIndex }: SqlStore, { id, available_at }: RowPlace): Sql {
  if (!hasDueIndex) return sql`id <= ${id}`;
  return sql`available_at <= ${available_at} AND (available_at < ${available_at} OR id <= ${id})`;
}
