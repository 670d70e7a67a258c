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

export function hasMarkup(message: string): boolean {
  return MARKUP.test(message);
}

/** The HTML and plain-text parts of a mail. */
export async function bodyOf({ message, text }: Mail): Promise<Body> {
  if (message === undefined) return { text };
  if (hasMarkup(message)) return { html: message, text: text ?? (await textOf(message)) };
  // Entities are kept, since the field is HTML and a mail merge escapes the values that it puts in.
  const escaped = message
    .replace(/&(?!#?\w+;)/g, "&amp;")
    .replaceAll("<", "&lt;")
    .replaceAll(">", "&gt;");
  const lines = escaped.replace(/\r\n?|\n/g, "<br>");
  return {
    html: /^ | {2}|\t/m.test(message) ? `<div style="white-space:pre-wrap">${lines}</div>` : lines,
    text: text ?? (ENTITY.test(message) ? await textOf(`<pre>${escaped}</pre>`) : message),
  };
}

async function textOf(html: string): Promise<string> {
  return (await import("./html-text.js")).htmlToText(html);
}
