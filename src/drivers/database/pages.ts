import { MEGABYTE } from "../../model/limits.js";
import type { SqlSession } from "./dialects/dialect.js";
import { BATCH, type Sql, sql, verbatim } from "./sql.js";

export const ALWAYS = sql`1 = 1`;

const FIRST_PAGE = 16;
const PAGE_WEIGHT = 16 * MEGABYTE;

/**
 * Reads a long result in short statements. `after` gives the ranges that, in turn, cover the rows that follow a row.
 * An order on two columns takes two, because no one condition for it uses the index in every dialect.
 */
export async function* pages<Row extends object>(
  session: SqlSession,
  select: (range: Sql) => Sql,
  after: (row: Row) => Sql[],
  first = [ALWAYS],
): AsyncGenerator<Row> {
  let ranges = [...first];
  let size = FIRST_PAGE;
  for (let range = ranges.shift(); range; range = ranges.shift()) {
    const { rows } = await session.run<Row>(sql`${select(range)} LIMIT ${verbatim(size)}`);
    yield* rows;
    const last = rows[size - 1];
    if (!last) continue;
    ranges = after(last);
    size = nextSize(rows);
  }
}

/** Pages grow only while rows are small: a full one of jobs with attachments would not fit in memory. */
function nextSize(rows: readonly object[]): number {
  const weight = rows.flatMap(Object.values).reduce((sum, value) => sum + String(value).length, 0);
  return Math.min(BATCH, 4 * rows.length, Math.ceil((PAGE_WEIGHT * rows.length) / weight));
}
