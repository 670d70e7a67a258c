// A body in Markdown. No escaping keeps a value plain text everywhere in Markdown: in code, in a link and in a table.
// So the parser sees only a placeholder for each value, and the value goes in afterwards, escaped as HTML.
import { marked } from "marked";
import { htmlEngine } from "./html.js";
import { compile, type Template, type Variables } from "./template.js";

/** Letters and digits, so that it passes through a link unchanged. It starts with a digit, so `<` makes no tag of it. */
const PLACEHOLDER = /(<\/?)?0jobqvalue(\d+)x/g;
const TAG_ON_ITS_OWN_LINE = /^[ \t]*(\{%(?:(?!-?%\}).)*)(-?%\})[ \t]*\r?\n/gm;

/** It sets no colour of text or page, so that a client's own dark mode works. The greys suit either. */
export const PLAIN_LAYOUT = `<!doctype html>
<html>
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{{subject}}</title>
<style>
:root { color-scheme: light dark }
h1, h2, h3 { line-height: 1.25 }
h1 { font-size: 24px }
h2 { font-size: 20px }
img { max-width: 100%; height: auto }
table { width: 100%; border-collapse: collapse }
th, td { padding: 6px 8px; border-bottom: 1px solid #8a8a8a }
th:not([align]) { text-align: start }
blockquote { margin: 16px 0; padding: 0 16px; border-left: 3px solid #8a8a8a }
pre { padding: 12px; border-radius: 6px; background: rgba(128, 128, 128, 0.15); white-space: pre-wrap }
code { font: 14px/1.5 Menlo, Consolas, monospace }
hr { border: 0; border-top: 1px solid #8a8a8a }
</style>
</head>
<body style="margin: 0">
<div dir="auto" style="max-width: 600px; margin: 0 auto; padding: 8px 16px; overflow-wrap: break-word;
font: 16px/1.5 -apple-system, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif">
{{content}}</div>
</body>
</html>
`;

export function markdownTemplate(source: string, variables: Variables): Template {
  let values: string[] = [];
  const hide = (html: string): string => `0jobqvalue${values.push(html) - 1}x`;
  // In raw HTML the parser leaves a bracket as it is, and a value could complete it to a tag.
  const show = (text: string): string =>
    text.replace(PLACEHOLDER, (_, bracket = "", index) => bracket.replace("<", "&lt;") + (values[index] ?? ""));
  // A tag's line would be left empty, which ends a table or a list. So the line break moves into the tag.
  const render = compile(
    htmlEngine(hide, show),
    source.replace(TAG_ON_ITS_OWN_LINE, "$1\n$2"),
    "the message",
    variables,
  );
  return (row) => {
    values = [];
    return show(marked.parse(render(row), { async: false }));
  };
}
