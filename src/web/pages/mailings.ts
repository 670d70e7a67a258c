import { html } from "hono/html";
import {
  type Mailing,
  type MailingRecipient,
  type MailingReport,
  type MailingState,
  recipientsMatching,
} from "../../index.js";
import { plural, printable } from "../../util/text.js";
import { inQueue, link, linkWith, NotFound, type Visit } from "../context.js";
import { askButton } from "../parts/buttons.js";
import { DELIVERY_LABELS, withRole } from "../parts/deliveries.js";
import {
  badge,
  empty,
  type Html,
  heading,
  icon,
  type Label,
  offsetOf,
  PAGE_SIZE,
  pager,
  tabs,
  when,
  whenExactly,
} from "../parts/html.js";
import { readJobs, searchBox } from "../parts/job-list.js";
import type { Page } from "../parts/layout.js";
import { describeWait, type WaitInWords } from "../parts/waiting.js";
import { count, percent, plainCause, sentence } from "../parts/words.js";

const STATES: readonly MailingState[] = ["sent", "refused", "bounced", "complained", "stopped", "skipped", "waiting"];
/** The tab for those in cc and bcc who were refused. A copy is in no other tab but All, as it is in no other count. */
const REFUSED_COPIES = "copies";

export async function mailingsPage(visit: Visit): Promise<Page> {
  const { queue, params } = visit;
  const mailings = await visit.reuse("mailings", () => queue.mailings());
  const rest = mailings.slice(offsetOf(params));
  const cards: Html[] = [];
  for (const mailing of rest.slice(0, PAGE_SIZE)) {
    const { name, createdAt } = mailing;
    const wait = await nextWait(visit, mailing);
    cards.push(html`<section class="card" id="mailing-${new URLSearchParams({ name })}">
      <header><h2><a href="${link("mailing", { name })}">${name}</a></h2><span class="quiet">Added ${when(createdAt)} ${badge(wait?.label ?? labelOf(mailing))}</span></header>
      ${progress(mailing, wait)}</section>`);
  }
  const nothing = empty(
    "There are no mailings",
    html`A mailing is one mail to each row of a spreadsheet. It is started on the server, with <code>jobq add --csv</code>.`,
  );
  const lead = queue.info.listsWaitingJobs
    ? "Mail to many people at once, newest first."
    : "This kind of queue cannot list waiting mail, so only mail that has been tried is counted.";
  const body = html`${heading("Mailings", lead)}${cards.length > 0 ? cards : html`<div class="card">${nothing}</div>`}${pager("mailings", params, rest.length, mailings.length)}`;
  return { title: "Mailings", section: "mailings", body };
}

export async function findMailing({ queue, params }: Visit): Promise<MailingReport> {
  const mailing = await queue.mailing(params.get("name") ?? "", inQueue(params));
  if (!mailing)
    throw new NotFound(
      "There is no such mailing",
      "A mailing is remembered for as long as its mail is in the history.",
    );
  return mailing;
}

export async function mailingPage(visit: Visit): Promise<Page> {
  const { params } = visit;
  const query = { name: params.get("name"), queue: params.get("queue") };
  const mailing = await visit.reuse(link("mailing", query), () => findMailing(visit));
  const wait = await nextWait(visit, mailing);
  const [state, search] = [params.get("state") ?? "", params.get("search") ?? ""];
  const matches = recipientsMatching(mailing, search);
  const listed = inTab(matches, state);
  const rest = listed.slice(offsetOf(params));
  const tab = (name: string, text: string) => ({
    text,
    href: linkWith("mailing", params, { state: name }),
    isCurrent: name === state,
    total: inTab(matches, name).length,
  });
  const stateTabs = [
    tab("", "All"),
    ...STATES.map((name) => tab(name, DELIVERY_LABELS[name].text)),
    tab(REFUSED_COPIES, "Refused copies"),
  ].filter(({ total, isCurrent }, index) => index === 0 || total > 0 || isCurrent);
  const line = (recipient: MailingRecipient): Html => {
    const { address, state, reply, code, at, id, nextTryAt = 0, givesUpAt } = recipient;
    const cause = state === "sent" ? undefined : plainCause(code);
    return html`<tr id="to-${new URLSearchParams({ id, address })}"><td class="what"><a href="${link("job", { id, queue: query.queue })}">${printable(withRole(recipient) || id)}</a>
      ${cause && html`<span class="problem">${sentence(cause)}</span>`}${state !== "sent" && reply && html`<span class="quiet">${reply}</span>`}
      ${givesUpAt !== undefined && html`<span class="quiet">The next try is ${when(nextTryAt)}. If it is still refused ${when(givesUpAt)}, it is given up.</span>`}</td>
      <td class="state">${badge(DELIVERY_LABELS[state])}</td><td class="quiet time">${at !== undefined && when(at)}</td></tr>`;
  };
  const actions = [
    html`<a class="button" href="${link("report", { ...query, state, search })}">${icon("download")}Download the report${listed.length < mailing.recipients.length && ` (${plural(listed.length, "row")})`}</a>`,
    mailing.waiting > 0 && askButton(visit, "Stop the rest", { action: "stopMailing", ...query }, "danger"),
  ];
  const body = html`${heading(mailing.name, html`${badge(wait?.label ?? labelOf(mailing))} ${plural(mailing.total, "mail")}, added ${when(mailing.createdAt)}`, actions)}
    <div class="card" id="progress">${progress(mailing, wait)}</div>
    <section class="card" id="recipients" aria-label="Recipients"><header>${tabs("State", stateTabs)}
      <form class="filters" action="mailing" role="search">${Object.entries({ ...query, state }).map(([name, value]) => html`<input type="hidden" name="${name}" value="${value}">`)}
        ${searchBox(search, "Recipient")}<button class="button">Search</button></form></header>
      ${
        rest.length > 0
          ? html`<table class="jobs fixed"><thead><tr><th>Recipient</th><th>State</th><th class="time">When</th></tr></thead><tbody>${rest.slice(0, PAGE_SIZE).map(line)}</tbody></table>`
          : empty("Nobody matches", html`<a href="${link("mailing", query)}">See everyone</a> in this mailing.`)
      }
      ${pager("mailing", params, rest.length, listed.length)}</section>`;
  return { title: mailing.name, section: "mailings", body };
}

/** The recipients that a mailing's page lists for this URL's tab and search, across all of its pages. */
export function recipientsIn(mailing: MailingReport, params: URLSearchParams): MailingRecipient[] {
  return inTab(recipientsMatching(mailing, params.get("search") ?? ""), params.get("state") ?? "");
}

function inTab(recipients: MailingRecipient[], tab: string): MailingRecipient[] {
  if (tab === REFUSED_COPIES) return recipients.filter(({ copy, state }) => copy && state === "refused");
  return tab ? recipients.filter(({ copy, state }) => !copy && state === tab) : recipients;
}

/** Why the mailing's next mail waits. Undefined if none does, or one is being sent. */
function nextWait(visit: Visit, { name, waiting }: Mailing): Promise<WaitInWords | undefined> {
  const query = { mailing: name, limit: 1, skipForecast: true, ...inQueue(visit.params) };
  return visit.reuse(`wait ${JSON.stringify(query)}`, async () => {
    if (waiting === 0) return undefined;
    for (const state of ["running", "pending", "delayed"] as const) {
      const [next] = (await readJobs(visit.queue, { ...query, state })).jobs;
      if (next) return describeWait(visit, next);
    }
    return undefined;
  });
}

/** Green only if mail went out, and none was refused or came back. */
function labelOf({ waiting, stopped, sent, complained, refused, bounced }: Mailing): Label {
  if (waiting > 0) return { text: "In progress", tone: "busy" };
  if (stopped > 0) return DELIVERY_LABELS.stopped;
  if (sent + complained === 0) return DELIVERY_LABELS[refused > 0 ? "refused" : bounced > 0 ? "bounced" : "skipped"];
  return refused + bounced > 0 ? { text: "Partly sent", tone: "warn" } : { text: "Finished", tone: "good" };
}

function progress(mailing: Mailing, wait: WaitInWords | undefined): Html {
  const { copiesRefused } = mailing;
  let reached = 0;
  const parts = STATES.map((state) => {
    const [from, share] = [reached, (100 * mailing[state]) / mailing.total];
    reached += share;
    return html`<rect class="${state}" x="${percent(from)}" width="${percent(share)}" height="100%"/>`;
  });
  return html`<div class="progress"><svg aria-hidden="true">${parts}</svg>
    <p class="legend">${STATES.map((state) => (mailing[state] > 0 || state === "sent") && html`<span class="${state}"><b>${count(mailing[state])}</b> ${state}</span>`)}</p>
    ${copiesRefused !== undefined && html`<p class="quiet">Apart from these, ${count(copiesRefused)} ${copiesRefused === 1 ? "copy" : "copies"} in cc or bcc ${copiesRefused === 1 ? "was" : "were"} refused.</p>`}
    ${wait && html`<div><p><b>${wait.text}</b> ${wait.at !== undefined && whenExactly(wait.at)}</p>${wait.detail && html`<p class="quiet">${wait.detail}</p>`}</div>`}</div>`;
}
