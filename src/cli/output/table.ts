import stringWidth from "string-width";
import { printable } from "../../util/text.js";
import type { Colour, Paint } from "./colour.js";

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => string;
  readonly colour?: (row: Row) => Colour | undefined;
  /** Never cut short, and dropped last when the table does not fit: part of an id is useless. */
  readonly whole?: boolean;
  /** Moves to a line under its row when the table does not fit. */
  readonly below?: boolean;
  /** The column is left out when every cell is this. Default: empty. */
  readonly usual?: string;
}

interface Sized<Row> extends Column<Row> {
  readonly cells: string[];
  width: number;
}

const GAP = "  ";
const NARROWEST = 6;
/** In a pipe nothing is cut, but one long cell does not pad every other row. */
const WIDEST_PADDING = 60;

/** Rows are measured and printed this many at a time, so a table of any length takes the same memory. */
const PAGE = 5000;

/** The text of a table, a page at a time, cut to `width` if there is one. Cells are made printable. No rows, no text. */
export async function* tablePages<Row>(
  columns: readonly Column<Row>[],
  rows: Iterable<Row> | AsyncIterable<Row>,
  paint: Paint,
  width?: number,
): AsyncGenerator<string> {
  let earlier: Sized<Row>[] | undefined;
  for await (const page of pagesOf(rows)) {
    const sized = columns.map((column, index) =>
      measure(column, page, width ?? WIDEST_PADDING, earlier?.[index]?.width),
    );
    // On a terminal, each page is laid out afresh under its own titles. A pipe gets one row of titles, so a table
    // that may go on keeps every column: a later row could need it.
    const keepsColumns = width === undefined && (earlier !== undefined || page.length === PAGE);
    const needed = sized.filter(({ cells, usual = "" }) => keepsColumns || cells.some((cell) => cell !== usual));
    yield [...pageLines(needed, page, paint, width)].slice(earlier ? 1 : 0).join("\n");
    if (keepsColumns) earlier = sized;
  }
}

async function* pagesOf<Row>(rows: Iterable<Row> | AsyncIterable<Row>): AsyncGenerator<Row[]> {
  let page: Row[] = [];
  for await (const row of rows) {
    if (page.push(row) < PAGE) continue;
    yield page;
    page = [];
  }
  if (page.length > 0) yield page;
}

function* pageLines<Row>(sized: Sized<Row>[], rows: readonly Row[], paint: Paint, width?: number): Generator<string> {
  const isTooWide = width !== undefined && totalWidth(sized.map((column) => column.width)) > width;
  const below = sized.filter((column) => isTooWide && column.below);
  const shown = isTooWide
    ? narrow(
        sized.filter((column) => !column.below),
        width,
      )
    : sized;

  const pad = (column: Sized<Row>, whole: string, colour: Colour | undefined): string => {
    const text = width === undefined ? whole : cut(whole, column.width);
    return paint(colour, text) + " ".repeat(Math.max(0, column.width - stringWidth(text)));
  };
  const line = (cells: string[]): string => cells.join(GAP).trimEnd();
  yield line(shown.map((column) => pad(column, column.title, "bold")));
  for (const [index, row] of rows.entries()) {
    yield line(shown.map((column) => pad(column, column.cells[index] ?? "", column.colour?.(row))));
    const rest = line(below.flatMap(({ cells }) => cells[index] || []));
    if (rest && isTooWide) yield paint("dim", cut(GAP + rest, width));
  }
}

function measure<Row>(
  column: Column<Row>,
  rows: readonly Row[],
  limit: number,
  least = column.title.length,
): Sized<Row> {
  const cells = rows.map((row) => printable(column.cell(row)));
  const widest = cells.reduce((most, cell) => Math.max(most, stringWidth(cell)), least);
  return { ...column, cells, width: Math.min(widest, limit) };
}

/** Drops columns from the right until the rest could fit, then narrows the widest until they do. */
function narrow<Row>(columns: Sized<Row>[], width: number): Sized<Row>[] {
  const least = (column: Sized<Row>): number => (column.whole ? column.width : Math.min(column.width, NARROWEST));
  while (totalWidth(columns.map(least)) > width) {
    // The first column names the row, so it stays.
    const spare = columns.findLastIndex((column, index) => index > 0 && !column.whole);
    columns.splice(spare === -1 ? columns.length - 1 : spare, 1);
  }
  while (totalWidth(columns.map((column) => column.width)) > width) {
    const flexible = columns.filter((column) => !column.whole);
    flexible.reduce((widest, column) => (column.width >= widest.width ? column : widest)).width--;
  }
  return columns;
}

function totalWidth(widths: number[]): number {
  return widths.reduce((sum, width) => sum + width + GAP.length, -GAP.length);
}

/** Cuts text to a width in terminal cells, never through a character. */
export function cut(text: string, width: number): string {
  if (stringWidth(text) <= width) return text;
  let kept = "";
  let room = width - 1;
  for (const { segment } of new Intl.Segmenter().segment(text.slice(0, width * 16))) {
    room -= stringWidth(segment);
    if (room < 0) break;
    kept += segment;
  }
  return `${kept}…`;
}
