// Rows by the numbers that a spreadsheet shows, as people write them: 2-4,17.
import { InputError, UsageError } from "../../model/errors.js";
import type { Row, Sheet } from "./sheet.js";

const RANGE = /^(\d+)(?:\s*[-–]\s*(\d*))?$/;

/** Whether a row is among those that `list` names. Each item of the list must name at least one row. */
export function rowPicker(list: string, sheet: Sheet): (row: Row) => boolean {
  const numbers = sheet.rows.map(({ number }) => number);
  const present = new Set(numbers);
  const picked = new Set<number>();
  for (const item of String(list).split(",")) {
    const [, first, last = first] = RANGE.exec(item.trim()) ?? [];
    const [from, to] = [Number(first), last === "" ? Number.POSITIVE_INFINITY : Number(last)];
    if (!(from <= to)) throw new UsageError(`--rows takes numbers and ranges such as 2-4,17, not "${list}"`);
    let found = 0;
    for (let number = from; number <= Math.min(to, numbers.at(-1) ?? 0); number++) {
      if (!present.has(number)) continue;
      picked.add(number);
      found++;
    }
    if (found > 0) continue;
    throw new InputError(
      `${sheet.fileName} has no data in row ${item.trim()}`,
      `Nothing was queued. Row ${sheet.header.number} is the header, and the data is in rows ${numbers[0]} to ${numbers.at(-1)}.`,
    );
  }
  return ({ number }) => picked.has(number);
}
