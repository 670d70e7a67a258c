// Works out what a CSV file does not say: which character separates its cells, and which row is its header.
import { type Row, sampleRows } from "./csv.js";

/** The first wins a tie: text is more likely to hold a comma than a tab. */
const DELIMITERS = ["\t", ";", ",", "|"];
/** How far down a header is looked for by the names in it. */
const TOP_ROWS = 20;

export interface Expectation {
  /** Whether the header must have a column that `isRecipientColumn`. */
  readonly needsRecipient: boolean;
  readonly isMail: boolean;
  /** The columns that the templates use. */
  readonly columns: ReadonlySet<string>;
}

/** "First Name" is `first_name`. */
export function columnName(header: string): string {
  const lowered = header.normalize("NFC").toLowerCase();
  return lowered.match(/[\p{L}\p{M}\p{N}]+/gu)?.join("_") ?? "";
}

export function isRecipientColumn(header: string): boolean {
  return /^e_?mail(_?address)?$/.test(columnName(header));
}

/** The delimiter with which the most rows line up under a header. */
export function findDelimiter(text: Buffer, expectation: Expectation): string {
  let best = { delimiter: ",", score: 0 };
  for (const delimiter of DELIMITERS) {
    const rows = sampleRows(text, delimiter);
    const header = findHeader(rows, expectation);
    if (!header || header.width < 2) continue;
    const aligned = rows.filter(({ number, width }) => number >= header.number && width === header.width).length;
    const score = aligned + 1000 * expectedNames(header, rows, expectation);
    if (score > best.score) best = { delimiter, score };
  }
  return best.delimiter;
}

/** The first row that is not a title. */
export function findHeader(rows: readonly Row[], expectation: Expectation): Row | undefined {
  const byShape = rows.find((row, index) => isWide(row) && !isHeading(row, rows[index + 1]));
  const candidates = byShape && canBeHeader(byShape) ? [byShape, ...rows] : rows;
  if (expectation.needsRecipient) return candidates.find(namesRecipient) ?? candidates[0];
  const names = candidates.slice(0, TOP_ROWS).map((row) => expectedNames(row, rows, expectation));
  return candidates[names.indexOf(Math.max(...names))];
}

/** How many of a row's cells name a column that is known to be there. */
export function expectedNames(row: Row, rows: readonly Row[], { needsRecipient, columns }: Expectation): number {
  if (!canBeHeader(row)) return 0;
  // The word "email" is also a value, as in a column of ways to reach people.
  const addressesBelow = (at: number): boolean =>
    (rows.slice(0, 2 * TOP_ROWS).find(({ cells }) => hasAddress(cells[at]))?.number ?? 0) > row.number;
  const isExpected = (cell: string, at: number): boolean =>
    isRecipientColumn(cell) ? needsRecipient || addressesBelow(at) : columns.has(columnName(cell));
  return row.cells.filter(isExpected).length;
}

export function hasAddress(cell = ""): boolean {
  return /\S@\S+\.\S/.test(cell.slice(0, 320));
}

/** Names have letters in them, and are not addresses. */
export function canBeHeader({ cells }: Row): boolean {
  return cells.some((cell) => /\p{L}/u.test(cell)) && !cells.some((cell) => hasAddress(cell));
}

function namesRecipient(row: Row): boolean {
  return row.cells.some(isRecipientColumn) && canBeHeader(row);
}

function isWide({ cells }: Row): boolean {
  return cells.length > 1 && cells.slice(0, -1).some((cell) => cell !== "");
}

/** Such as `Exported:,3 April`, or any row that an empty one sets apart from a wider table. */
function isHeading(row: Row, next: Row | undefined): boolean {
  if (!next) return false;
  const isLabel = row.cells.length === 2 && row.cells[0]?.endsWith(":") && !row.cells[1]?.endsWith(":");
  return isLabel || (next.number > row.number + 1 && next.cells.length > row.cells.length && canBeHeader(next));
}
