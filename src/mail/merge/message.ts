// The bodies of a merged mail. The mail task takes a message with no markup for plain text, and keeps its line breaks.
// Here the template alone decides which it is, so that no cell can change how the rest of its mail is laid out.

import { unlessThrows } from "../../util/errors.js";
import { hasMarkup } from "../message/body.js";
import { htmlEngine, htmlTemplate } from "./html.js";
import type { Sheet } from "./sheet.js";
import { asText, type Template } from "./template.js";

const LIQUID = /\{\{.*?\}\}|\{%.*?%\}/gs;
/** `{{id}}` or `{% if id %}` in a link, as a visual editor saves it. */
const ENCODED_LIQUID = /%7B%7B[^\s"<>]*?%7D%7D|%7B%25[^\s"<>]*?%25%7D|\{\{(?:%20|\w+(?:%20|%7C))[^\s"<>]*?\}\}/gi;
/** A noncharacter. It stands for a line break in a cell's own markup, which a reader does not see. */
const UNSEEN_BREAK = "\ufdd5";

export function decodeLiquidInLinks(source: string): string {
  return source.replace(ENCODED_LIQUID, (tag) => unlessThrows(() => decodeURIComponent(tag)) ?? tag);
}

export function messageTemplate(source: string, sheet: Sheet): Template {
  const engine = htmlEngine();
  if (hasMarkup(source.replace(LIQUID, "0"))) {
    const render = htmlTemplate(engine, source, sheet);
    return (row) => {
      const html = render(row);
      // Every tag may be in a branch that this row does not take.
      return html === "" || hasMarkup(html) ? html : `<div>${html}</div>`;
    };
  }
  const hideBreaks = (value: unknown): unknown =>
    hasMarkup(asText(value)) ? asText(value).replaceAll("\n", UNSEEN_BREAK) : value;
  engine.registerFilter("raw", { raw: true, handler: hideBreaks });
  const render = htmlTemplate(engine, source, sheet);
  return (row) => {
    const text = render(row).replaceAll("<br>", "\n");
    return hasMarkup(text)
      ? text.replace(/\r\n?|\n/g, "<br>").replaceAll(UNSEEN_BREAK, "\n")
      : text.replaceAll(UNSEEN_BREAK, " ");
  };
}
