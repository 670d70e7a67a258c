import { InputError, withErrorLocation } from "../../model/errors.js";
import { keyMaker } from "./keys.js";
import { mailMaker } from "./mail.js";
import { type Row, readSheet } from "./sheet.js";
import { variablesIn } from "./template.js";

export interface MergeRequest {
  csv: Uint8Array;
  fileName: string;
  encoding?: string;
  /** The data of a mail, as templates. Without it, each row is its job's data. */
  mail?: Record<string, unknown>;
  /** A template. */
  key?: string;
}

export interface MergedJob {
  data: Record<string, unknown>;
  key?: string;
  /** Such as "people.csv, row 7". */
  place: string;
}

/** One job for each row of a spreadsheet. They can be read once, and are rendered then, so reading may throw too. */
export function mergeRows(request: MergeRequest): { total: number; jobs: Iterable<MergedJob> } {
  const { fileName, mail, key } = request;
  const isMail = mail !== undefined;
  const columns = variablesIn([key, ...Object.values(mail ?? {})].flat());
  const sheet = readSheet(request, { isMail, needsRecipient: isMail && mail.email === undefined, columns });
  if (sheet.rows.length === 0) throw new InputError(`${fileName} has no rows below its header`, "Nothing was queued.");
  const dataOf = mail ? mailMaker(mail, sheet) : (row: Row) => sheet.valuesOf(row);
  const keyOf = key === undefined ? undefined : keyMaker(key, sheet, isMail);

  const jobOf = (row: Row): MergedJob => {
    const place = sheet.placeOf(row);
    return withErrorLocation(place, () => ({ data: dataOf(row), key: keyOf?.(row), place }));
  };
  return { total: sheet.rows.length, jobs: consume(sheet.rows, jobOf) };
}

/** Lets go of each row once it is used, so that a large file and its jobs are never both in memory. */
function* consume(rows: Row[], jobOf: (row: Row) => MergedJob): Generator<MergedJob> {
  rows.reverse();
  for (let row = rows.pop(); row; row = rows.pop()) yield jobOf(row);
}
