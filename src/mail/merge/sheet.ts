import { InputError } from "../../model/errors.js";
import { printable, shorten } from "../../util/text.js";
import { type CsvFile, QUOTE_ADVICE, type Row, readRows, textOf } from "./csv.js";
import {
  canBeHeader,
  columnName,
  type Expectation,
  expectedNames,
  findDelimiter,
  findHeader,
  hasAddress,
  isRecipientColumn,
} from "./layout.js";

export type { Row };

/** Excel reads this first line as a setting, and does not show it. */
const DECLARED_DELIMITER = /^"?sep=([^"\r\n])"?(?:\r\n?|\n)/i;
const TITLE_OR_HEADER = "this could be a title or the header";
const HEADER_ADVICE = "The first row must name the columns, as in: email,first name";

export function readSheet(file: CsvFile, expectation: Expectation): Sheet {
  const whole = textOf(file);
  const [declaration = "", declared] = DECLARED_DELIMITER.exec(whole.toString("utf8", 0, 16)) ?? [];
  const text = whole.subarray(Buffer.byteLength(declaration));
  const delimiter = declared ?? findDelimiter(text, expectation);
  const rows = readRows(text, delimiter, file.fileName);
  const header = findHeader(rows, expectation);
  if (!header) throw new InputError(`${file.fileName} is empty`, HEADER_ADVICE);

  // Files that were joined together repeat their header.
  const isHeader = ({ cells }: Row): boolean =>
    cells.length > 1 && cells.length === header.cells.length && cells.every((cell, at) => cell === header.cells[at]);
  const body = rows.filter((row) => row.number > header.number && !isHeader(row));
  const sheet = new Sheet(file.fileName, header, body);
  const fault = (row: Row, what: string, advice: string): InputError =>
    new InputError(`${sheet.placeOf(row)}: ${what}`, advice);

  if (!canBeHeader(header)) throw fault(header, "this is data, where the header should be", HEADER_ADVICE);
  const joinedRow = body.find((row) => holdsOtherRows(row, header, delimiter, expectation));
  if (joinedRow) throw fault(joinedRow, "a stray quotation mark joins this row to those below it", QUOTE_ADVICE);
  const isGuess = expectedNames(header, rows, expectation) === 0;
  if (isGuess && delimiter === "," && readsLikeTitle(text, header, body)) {
    throw fault(header, TITLE_OR_HEADER, "Remove the title, or the spaces after the header's commas.");
  }
  const tooWide = body.find(({ cells }) => cells.length > header.cells.length);
  if (tooWide) {
    throw fault(
      tooWide,
      `column ${tooWide.cells.length} has a value, but no header in row ${header.number}`,
      `Name that column, or put quotes around a cell that has "${printable(delimiter)}" in it.${isGuess ? ` If row ${header.number} is a title, remove it.` : ""}`,
    );
  }
  if (
    header.cells.length === 1 &&
    isGuess &&
    !expectation.needsRecipient &&
    (body[0]?.number ?? 0) > header.number + 1
  ) {
    throw fault(header, TITLE_OR_HEADER, "Remove the title, or the empty row below the header.");
  }
  return sheet;
}

/** A table whose columns have names. */
export class Sheet {
  readonly columns: readonly string[];

  constructor(
    readonly fileName: string,
    readonly header: Row,
    readonly rows: Row[],
  ) {
    this.columns = header.cells.map((cell, index) => columnName(cell) || `column_${index + 1}`);
  }

  valuesOf({ cells }: Row): Record<string, string> {
    const values: Record<string, string> = {};
    for (const [index, name] of this.columns.entries()) values[name] = cells[index] ?? "";
    return values;
  }

  placeOf({ number }: Row): string {
    return `${this.fileName}, row ${number}`;
  }

  /** Columns may share a name for as long as nothing uses that name. */
  refuseRepeated(used: readonly string[]): void {
    const [wanted, seen] = [new Set(used), new Set<string>()];
    const repeated = this.columns.find((name) => wanted.has(name) && seen.size === seen.add(name).size);
    if (repeated === undefined) return;
    throw new InputError(
      `${this.placeOf(this.header)}: two columns are named ${shorten(repeated, 80)}`,
      "Rename one of them.",
    );
  }

  listColumns(): string {
    return `The columns are ${shorten(this.columns.join(", "), 500)}.`;
  }
}

/** Two stray quotes make a valid cell of the lines between them. Each of those lines still has its own recipient. */
function holdsOtherRows(row: Row, header: Row, delimiter: string, { isMail }: Expectation): boolean {
  if (!row.untrimmed) return false;
  const lines = row.untrimmed
    .join(delimiter)
    .split(/[\r\n]+/)
    .map((line) => line.split(delimiter));
  const rowLike = lines.filter(({ length }) => length >= Math.min(row.width, header.cells.length));
  return header.cells.some(
    (name, at) =>
      (isRecipientColumn(name) || (isMail && hasAddress(row.cells[at]))) &&
      rowLike.filter((cells) => hasAddress(cells[at])).length > 1,
  );
}

/** A sentence has a space after its commas. That shows when the line below, which could be the header too, has none. */
function readsLikeTitle(text: Buffer, header: Row, [next, another]: readonly Row[]): boolean {
  if (!next || !another || !canBeHeader(next)) return false;
  const lines = text.toString("utf8", 0, 4096).split(/\r\n?|\n/);
  const lineOf = ({ number }: Row): string => lines[number - 1]?.replace(/"[^"]*"/g, "") ?? "";
  return lineOf(header).includes(", ") && /,\S/.test(lineOf(next)) && !lineOf(next).includes(", ");
}
