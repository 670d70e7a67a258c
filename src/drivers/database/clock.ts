import { CLOCK_TOLERANCE } from "../../model/clock.js";
import { KEY_LIFETIME } from "../../model/history.js";
import { SECOND } from "../../util/duration.js";
import { sql, verbatim } from "./sql.js";
import type { SqlStore } from "./store.js";

/** Dates to the present what a fast clock left in the future: leases, kept keys, and jobs that were due when added. */
export async function redate(store: SqlStore, queues: readonly string[]): Promise<void> {
  const { tables, now, dialect } = store;
  const future = sql`${now} + ${verbatim(CLOCK_TOLERANCE / SECOND)}`;
  const keptUntil = Date.now() + KEY_LIFETIME;
  await store.database.write([
    ...queues.flatMap((queue) => [
      sql`UPDATE ${tables.jobs} SET reserved_at = ${now} WHERE ${dialect.isQueue(queue)} AND reserved_at > ${future}`,
      // The two columns come from different clocks, so a job with no delay may show a second or two of one.
      sql`
        UPDATE ${tables.jobs} SET available_at = ${now}
        WHERE ${dialect.isQueue(queue)} AND available_at > ${future} AND available_at BETWEEN created_at - 2 AND created_at + 2`,
    ]),
    sql`UPDATE ${tables.keys} SET kept_until = ${keptUntil} WHERE kept_until > ${keptUntil + CLOCK_TOLERANCE}`,
  ]);
}
