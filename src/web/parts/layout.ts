import { html, raw } from "hono/html";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { ActionResult } from "../actions/actions.js";
import type { Queue, Site } from "../context.js";
import { type Content, type Html, icon, mark } from "./html.js";

const SECTIONS = {
  overview: "Overview",
  jobs: "Jobs",
  history: "History",
  mailings: "Mailings",
  schedules: "Schedules",
};
type Section = keyof typeof SECTIONS;

export interface Page {
  readonly title: string;
  readonly section?: Section;
  readonly body: Content;
  readonly status?: ContentfulStatusCode;
  /** A question must not change while it is being read. */
  readonly isStill?: boolean;
}

export const REFUSAL_STYLE =
  "body{max-width:32rem;margin:18vh auto;padding:0 20px;font:1rem/1.5 system-ui,sans-serif}h1{font-size:1.5rem}";

const ESCAPED: Record<string, string> = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'" };

export function layout(
  page: Page,
  { site, queue, outcome }: { site: Site; queue: Queue; outcome?: ActionResult },
): string {
  const { base } = site;
  const { name, driver } = queue.info;
  const menu = Object.entries(SECTIONS).map(
    ([section, text]) =>
      html`<a href="${base}${section !== "overview" && section}" aria-current="${section === page.section ? "page" : "false"}">${icon(section as Section)}${text}</a>`,
  );
  const document = html`<!doctype html><html lang="en"><head><meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1"><title>${page.title} · jobq</title>
    <link rel="icon" href="${base}icon.svg"><link rel="stylesheet" href="${base}app.css">
    <script src="${base}app.js" defer></script></head>
    <body><a class="skip" href="#main">Skip to the content</a>
    <header class="side">
      <a class="brand" href="${base}"><img src="${base}icon.svg" alt="" width="28" height="28">jobq</a>
      <nav aria-label="Main">${menu}</nav>
      <p class="quiet about">${site.readOnly && html`<span class="badge plain">Read-only</span>`}
        <span>Connection: ${name}${name !== driver && ` (${driver})`}</span></p>
    </header>
    <main id="main">
      <p class="banner warn" id="stale" role="status" hidden></p>
      ${outcome && html`<p class="banner ${outcome.tone}" role="status">${mark(outcome.tone)}${outcome.text}</p>`}
      <div class="stack" id="${page.isStill ? "still" : "live"}">${page.body}</div>
    </main></body></html>`;
  return withoutSecrets(String(document), queue);
}

/** For a request that may see nothing, not even the style sheet. */
export function refusalPage(title: string, advice: string): Html {
  return html`<!doctype html><html lang="en"><head><meta charset="utf-8"><meta name="color-scheme" content="light dark">
    <meta name="viewport" content="width=device-width, initial-scale=1"><title>${title}</title>
    <style>${raw(REFUSAL_STYLE)}</style></head>
    <body><main><h1>${title}</h1><p>${advice}</p></main></body></html>`;
}

/** Done once for the whole page, so that no page can forget it. Every "<" is markup, since text is escaped. */
function withoutSecrets(document: string, queue: Queue): string {
  return document.replace(/(?<=>)[^<]{6,}/g, (escaped) => {
    const text = escaped.replace(/&(amp|lt|gt|quot|#39);/g, (entity) => ESCAPED[entity] as string);
    const hidden = queue.hideSecrets(text);
    return hidden === text ? escaped : String(html`${hidden}`);
  });
}
