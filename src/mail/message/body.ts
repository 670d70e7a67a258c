import { byLines } from "../../util/text.js";
import type { Mail } from "./mail.js";

export interface Body {
  readonly html?: string;
  readonly text?: string;
}

const TAGS = [
  /<\/[a-z][a-z\d]*\s*>|<!--|<!doctype\s/,
  // Tags that are often left unclosed.
  /<(?:p|[bh]r|li|t[dhr]|table|center|body|html)\s*\/?>/,
  /<(?:[abipu]|[bh]r|h[1-6]|[ou]l|li|t[dhr]|img|div|span|pre|font|table|body|html)\s+[\w:-]+\s*=[^<>]*>/,
];
/** `<ada@example.com>`, `usage: cp <a> <b>` and `a<b and c>d` are not markup. */
const MARKUP = new RegExp(TAGS.map(({ source }) => source).join("|"), "i");
const ENTITY = /&#?\w+;/;
/**
 * A `message` with more words, lines and tags than this gets no second version, because converting it takes too much
 * memory.
 */
const MAX_WORDS_TO_CONVERT = 100_000;

export function hasMarkup(message: string): boolean {
  return MARKUP.test(message);
}

/** The HTML and plain-text parts of a mail. */
export async function bodyOf({ message, text }: Mail): Promise<Body> {
  if (message === undefined) return { text };
  const isHuge =
    message.length > MAX_WORDS_TO_CONVERT &&
    message.split(/[<\s]/, MAX_WORDS_TO_CONVERT).length === MAX_WORDS_TO_CONVERT;
  if (hasMarkup(message)) return { html: message, text: text ?? (isHuge ? undefined : await textOf(message)) };
  const plain = text ?? (ENTITY.test(message) ? undefined : message);
  if (isHuge && plain === message) return { text: plain };
  const lines = byLines(message, (some) => escapeMarkup(some).replace(/\r\n?|\n/g, "<br>"));
  return {
    html: /^ | {2}|\t/m.test(message) ? `<div style="white-space:pre-wrap">${lines}</div>` : lines,
    text: plain ?? (isHuge ? undefined : await textOf(`<pre>${escapeMarkup(message)}</pre>`)),
  };
}

/** Entities are kept, since the field is HTML and a mail merge escapes the values that it puts in. */
function escapeMarkup(message: string): string {
  return message
    .replace(/&(?!#?\w+;)/g, "&amp;")
    .replaceAll("<", "&lt;")
    .replaceAll(">", "&gt;");
}

async function textOf(html: string): Promise<string> {
  return (await import("./html-text.js")).htmlToText(html);
}
