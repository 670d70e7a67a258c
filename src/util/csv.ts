import { printable } from "./text.js";

/** A spreadsheet that splits at semicolons starts a cell after each of them too. */
const BEFORE_FORMULA = /(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g;
const FIGURES = /^[\d\s.,:/%e]*\d%?$/i;

/** A line of CSV whose cells stay text in a spreadsheet: an apostrophe goes before what it would compute or convert. */
export function csvLine(cells: readonly string[]): string {
  const texts = cells
    .map(printable)
    .map((cell) => (FIGURES.test(cell) ? `'${cell}` : cell.replace(BEFORE_FORMULA, "$1'")));
  return `${texts.map((text) => (/[",;]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text)).join(",")}\r\n`;
}
