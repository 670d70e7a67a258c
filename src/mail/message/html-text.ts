import { compile, type FormatCallback } from "html-to-text";

const cell: FormatCallback = (element, walk, builder) => {
  walk(element.children, builder);
  builder.addInline(" ");
};

const altText: FormatCallback = (element, _walk, builder) => builder.addInline(element.attribs?.alt ?? "");

/** Keeps the words as they were written, and each link whole on its line. */
export const htmlToText: (html: string) => string = compile({
  wordwrap: false,
  // By default, long input is cut with a warning on the console, and deep input overflows the stack.
  limits: { maxInputLength: Number.POSITIVE_INFINITY, maxDepth: 500 },
  formatters: { cell, altText },
  selectors: [
    ...["h1", "h2", "h3", "h4", "h5", "h6"].map((selector) => ({ selector, options: { uppercase: false } })),
    { selector: "a", options: { hideLinkHrefIfSameAsText: true } },
    { selector: "img", format: "altText" },
    { selector: "title", format: "skip" },
    { selector: "tr", format: "block", options: { leadingLineBreaks: 1, trailingLineBreaks: 1 } },
    { selector: "td", format: "cell" },
    { selector: "th", format: "cell" },
  ],
});
