import stringWidth from "string-width";
import { printable } from "../../util/text.js";
import type { Colour, Paint } from "./format.js";

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => string;
  readonly colour?: (row: Row) => Colour | undefined;
  /** Never cut short, and dropped last when the table does not fit: part of an id is useless. */
  readonly whole?: boolean;
  /** Its cells are lists such as `a, b`. When the table does not fit they go on in further lines, and are never cut. */
  readonly wraps?: boolean;
  /** Moves to a line under its row when the table does not fit: one that it shares, or one of its own. */
  readonly below?: boolean | "alone";
  /** When the table does not fit, the column is left out if every cell is this. */
  readonly obvious?: string;
  /** The column is left out when every cell is this. Default: empty. */
  readonly usual?: string;
}

interface Sized<Row> extends Column<Row> {
  readonly cells: string[];
  width: number;
}

const GAP = "  ";
const MIN_WIDTH = 6;
/** In a pipe nothing is cut, but one long cell does not pad every other row. */
const MAX_PADDED_WIDTH = 60;

/** Rows are measured and printed this many at a time, so a table of any length takes the same memory. */
const PAGE_ROWS = 5000;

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
      measure(column, page, width ?? MAX_PADDED_WIDTH, earlier?.[index]?.width),
    );
    // On a terminal, each page is laid out afresh under its own titles. A pipe gets one row of titles, so a table
    // that may go on keeps every column: a later row could need it.
    const keepsColumns = width === undefined && (earlier !== undefined || page.length === PAGE_ROWS);
    const needed = sized.filter(({ cells, usual = "" }) => keepsColumns || cells.some((cell) => cell !== usual));
    yield [...pageLines(needed, page, paint, width)].slice(earlier ? 1 : 0).join("\n");
    if (keepsColumns) earlier = sized;
  }
}

async function* pagesOf<Row>(rows: Iterable<Row> | AsyncIterable<Row>): AsyncGenerator<Row[]> {
  let page: Row[] = [];
  for await (const row of rows) {
    if (page.push(row) < PAGE_ROWS) continue;
    yield page;
    page = [];
  }
  if (page.length > 0) yield page;
}

function* pageLines<Row>(sized: Sized<Row>[], rows: readonly Row[], paint: Paint, width?: number): Generator<string> {
  const isTooWide = width !== undefined && totalWidth(sized.map((column) => column.width)) > width;
  const isNeeded = ({ below, cells, obvious }: Sized<Row>): boolean => !below && cells.some((cell) => cell !== obvious);
  const shown = isTooWide ? narrow(sized.filter(isNeeded), width) : sized;
  const linesBelow = [
    ...sized.filter(({ below }) => below === "alone").map((column) => [column]),
    sized.filter(({ below }) => below === true),
  ];

  const pad = (column: Sized<Row>, whole: string, colour: Colour | undefined): string => {
    const text = width === undefined ? whole : cut(whole, column.width);
    return paint(colour, text) + " ".repeat(Math.max(0, column.width - stringWidth(text)));
  };
  const line = (cells: string[]): string => cells.join(GAP).trimEnd();
  yield line(shown.map((column) => pad(column, column.title, "bold")));
  for (const [index, row] of rows.entries()) {
    const cells = shown.map(({ cells, wraps, width }) =>
      wraps && isTooWide ? wrapList(cells[index] ?? "", width) : [cells[index] ?? ""],
    );
    for (let at = 0; cells.some((lines) => at < lines.length); at++) {
      yield line(shown.map((column, place) => pad(column, cells[place]?.[at] ?? "", column.colour?.(row))));
    }
    if (!isTooWide) continue;
    for (const columns of linesBelow) {
      const rest = line(columns.flatMap(({ cells }) => cells[index] || []));
      if (rest) yield paint("dim", cut(GAP + rest, width));
    }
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
  const room = width - totalWidth([...columns.filter(({ whole }) => whole).map((column) => column.width), 0]);
  const narrowest = ({ wraps, cells }: Sized<Row>): number =>
    Math.max(MIN_WIDTH, wraps ? Math.min(widestItem(cells), room) : 0);
  const leastWidths = new Map(
    columns.map((column) => [column, column.whole ? column.width : Math.min(column.width, narrowest(column))]),
  );
  const least = (column: Sized<Row>): number => leastWidths.get(column) ?? 0;
  while (totalWidth(columns.map(least)) > width) {
    // The first column names the row, so it stays.
    const spare = columns.slice(1).filter(({ whole }) => !whole);
    const dropped = spare.findLast(({ wraps }) => !wraps) ?? spare.at(-1);
    columns.splice(dropped ? columns.indexOf(dropped) : -1, 1);
  }
  while (totalWidth(columns.map((column) => column.width)) > width) {
    const flexible = columns.filter((column) => column.width > least(column));
    flexible.reduce((widest, column) => (column.width >= widest.width ? column : widest)).width--;
  }
  return columns;
}

function itemsOf(list: string): string[] {
  return list.split(/(?<=,) /);
}

function widestItem(lists: readonly string[]): number {
  return lists.flatMap(itemsOf).reduce((most, item) => Math.max(most, stringWidth(item)), 0);
}

/** Breaks a list between its items, and an item only if it is wider than a line. */
function wrapList(list: string, width: number): string[] {
  const lines: string[] = [];
  const append = (text: string, joint: string): void => {
    const joined = `${lines.at(-1)}${joint}${text}`;
    if (lines.length > 0 && stringWidth(joined) <= width) lines[lines.length - 1] = joined;
    else lines.push(text);
  };
  for (const item of itemsOf(list)) {
    const pieces = stringWidth(item) <= width ? [item] : [...item];
    for (const [index, piece] of pieces.entries()) append(piece, index === 0 ? " " : "");
  }
  return lines;
}

function totalWidth(widths: number[]): number {
  return widths.reduce((sum, width) => sum + width + GAP.length, -GAP.length);
}

/** Cuts text to a width in terminal cells, never through a character. */
function cut(text: string, width: number): string {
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
