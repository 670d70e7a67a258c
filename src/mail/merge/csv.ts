import { CsvError, type Options, parse } from "csv-parse/sync";
import { MAX_JOB_BYTES, megabytes } from "../../model/limits.js";
import { InputError, isJobqError, UsageError } from "../../util/errors.js";
import { decodeText } from "../../util/text.js";

export interface Row {
  /** As a spreadsheet shows it: empty rows count, and line breaks inside a cell do not. */
  readonly number: number;
  /** Trimmed. Empty cells at the end are left off, so there is at least one. */
  readonly cells: readonly string[];
  /** How many cells the line has, empty ones included. */
  readonly width: number;
  /**
   * The untrimmed cells. Set only if a cell has both a line break and an `@`, because it may have swallowed other rows.
   */
  readonly untrimmed?: readonly string[];
}

export const EMPTY_ROW: Row = { number: 0, cells: [], width: 0 };

export interface CsvFile {
  readonly csv: Uint8Array;
  readonly fileName: string;
  readonly encoding?: string;
}

export const QUOTE_ADVICE = 'Put quotes around the whole cell, and double those inside it: "Robert ""Bob"" Smith".';

const SAMPLE_ROWS = 200;
/** The line endings are listed, because the parser would otherwise accept only the ending of the file's first line. */
const LINE_ENDINGS = ["\r\n", "\n", "\r"];
/** How Excel's own formats begin: a zip archive, and the older compound file. */
const WORKBOOK = /^(504b0304|d0cf11e0)$/;

/** The file as UTF-8, which is what the parser works on. */
export function textOf({ csv, fileName, encoding }: CsvFile): Buffer {
  if (WORKBOOK.test(Buffer.from(csv.subarray(0, 4)).toString("hex"))) {
    throw new InputError(`${fileName} is a workbook, not a CSV file`, 'Save the sheet as "CSV UTF-8".');
  }
  try {
    return Buffer.from(decodeText(csv, encoding));
  } catch (error) {
    if (error instanceof RangeError) {
      throw new UsageError(`--encoding must be an encoding such as windows-1252, not ${JSON.stringify(encoding)}`);
    }
    if (!isJobqError(error)) throw error;
    throw new InputError(
      `${fileName} is ${error.message}`,
      'Name its encoding with --encoding, such as --encoding windows-1252 or utf-16le, or save it as "CSV UTF-8".',
    );
  }
}

/** The rows that are not empty. */
export function readRows(text: Buffer, delimiter: string, fileName: string): Row[] {
  try {
    return rowsOf(text, { delimiter });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    // A stray quote, as in 27" screen, is accepted. An unclosed quote is not, because it would swallow the rows below
    // it.
    const lenient = unlessMalformed(() => rowsOf(text, { delimiter, relax_quotes: true }));
    if (lenient?.every(({ cells }) => !cells.some((cell) => cell.startsWith('"') && cell.includes("\n")))) {
      return lenient;
    }
    throw new InputError(
      `${fileName}, row ${Number(error.records) + 1}: a quotation mark is not closed, or is out of place`,
      QUOTE_ADVICE,
    );
  }
}

/** The first rows as far as `delimiter` can make sense of them. */
export function sampleRows(text: Buffer, delimiter: string): Row[] {
  const rows: Row[] = [];
  const keep = (cells: string[], { records }: { records: number }): string[] => {
    rows.push(...rowOf(cells, records));
    return cells;
  };
  unlessMalformed(() => rowsOf(text, { delimiter, relax_quotes: true, to: SAMPLE_ROWS, on_record: keep }));
  return rows;
}

function rowsOf(text: Buffer, options: Options): Row[] {
  const layout = { record_delimiter: LINE_ENDINGS, relax_column_count: true, trim: true };
  try {
    const records = parse(text, { ...layout, max_record_size: MAX_JOB_BYTES, ...options });
    return records.flatMap((cells, index) => rowOf(cells, index + 1));
  } catch (error) {
    if (!(error instanceof CsvError && error.code === "CSV_MAX_RECORD_SIZE")) throw error;
    throw new InputError(
      `row ${Number(error.records) + 1} is larger than the limit of ${megabytes(MAX_JOB_BYTES)}`,
      "Nothing was queued. Look for a quotation mark that is not closed.",
    );
  }
}

function rowOf(record: string[], number: number): [Row] | [] {
  const cells = record.map((cell) => cell.trim().replace(/\r\n?/g, "\n"));
  while (cells.at(-1) === "") cells.pop();
  if (cells.length === 0) return [];
  const row = { number, cells, width: record.length };
  return [record.some((cell) => cell.includes("@") && /[\r\n]/.test(cell)) ? { ...row, untrimmed: record } : row];
}

function unlessMalformed(read: () => Row[]): Row[] | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof CsvError) return undefined;
    throw error;
  }
}
