// The template alone decides how many addresses there are. While it is split into them, the punctuation that came
// from cells is hidden behind a NUL, which no cell can hold.
import { InputError } from "../../model/errors.js";
import { shorten, showInvisible } from "../../util/text.js";
import type { Row, Sheet } from "./sheet.js";
import { asText, compile, makeEngine } from "./template.js";

const PUNCTUATION = ',;<>"\\';
const LIST_ITEM = /(?:"(?:[^"\\]|\\.)*"|[^,;])+/g;
const NAME_AND_ADDRESS = /^([^<]*)<([^<>]*)>$/;

/** Gives a row's addresses. One whose cell is empty is left out. */
export function addressTemplate(source: string, label: string, sheet: Sheet): (row: Row) => string[] {
  const render = compile(makeEngine(hidePunctuation), source, label, sheet);
  return (row) => itemsOf(render(row).replace(/[^\S\ufeff]+/g, " ")).flatMap((item) => mailboxOf(item, label));
}

function mailboxOf(item: string, label: string): string[] {
  const [, quotedName = "", bracketed] = NAME_AND_ADDRESS.exec(item) ?? [];
  const text = showPunctuation(bracketed ?? item);
  const addresses = itemsOf(text);
  if (addresses.length > 1 || (bracketed !== undefined && /[<>"]/.test(text))) {
    throw new InputError(
      `${label} is not a single address: "${showInvisible(shorten(text, 100))}"`,
      "Give each address a row or a column of its own. To let a cell hold a list, write {{column | raw}}.",
    );
  }
  const name = showPunctuation(quotedName.trim().replace(/^"(.*)"$/, "$1")).trim();
  return addresses.map((address) => (name ? `"${name.replace(/["\\]/g, "\\$&")}" <${address}>` : address));
}

function itemsOf(list: string): string[] {
  return (list.match(LIST_ITEM) ?? []).map((item) => item.trim()).filter((item) => item !== "");
}

function hidePunctuation(value: unknown): string {
  return asText(value).replace(/[,;<>"\\]/g, (mark) => `\0${PUNCTUATION.indexOf(mark)}`);
}

function showPunctuation(text: string): string {
  return text.replace(/\0(\d)/g, (_, index: string) => PUNCTUATION.charAt(Number(index)));
}
