import { html } from "hono/html";
import type { Mailing, MailingRecipient, MailingReport, MailingState } from "../../index.js";
import { plural, printable } from "../../util/text.js";
import { askButton } from "../actions.js";
import { inQueue, link, linkWith, NotFound, type Visit } from "../context.js";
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
} from "../parts/html.js";
import { searchBox } from "../parts/job-list.js";
import type { Page } from "../parts/layout.js";
import { count, percent, plainCause, sentence } from "../parts/words.js";

const LABELS: Record<MailingState, Label> = {
  sent: { text: "Sent", tone: "good" },
  refused: { text: "Refused", tone: "bad" },
  bounced: { text: "Bounced", tone: "bad" },
  complained: { text: "Complained", tone: "warn" },
  stopped: { text: "Stopped", tone: "warn" },
  skipped: { text: "Skipped", tone: "plain" },
  waiting: { text: "Waiting", tone: "plain" },
};
const STATES = Object.keys(LABELS) as MailingState[];

export async function mailingsPage(visit: Visit): Promise<Page> {
  const { queue, params } = visit;
  const mailings = await visit.reuse("mailings", () => queue.mailings());
  const rest = mailings.slice(offsetOf(params));
  const cards = rest.slice(0, PAGE_SIZE).map(
    (mailing) => html`<section class="card" id="mailing-${new URLSearchParams({ name: mailing.name })}">
      <header><h2><a href="${link("mailing", { name: mailing.name })}">${mailing.name}</a></h2><span class="quiet">Started ${when(mailing.createdAt)} ${badge(labelOf(mailing))}</span></header>
      ${progress(mailing)}</section>`,
  );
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
  const state = STATES.find((name) => name === params.get("state"));
  const search = params.get("search")?.trim() ?? "";
  const matches = mailing.recipients.filter(({ address }) => address.toLowerCase().includes(search.toLowerCase()));
  const inState = (only?: MailingState): MailingRecipient[] =>
    matches.filter((recipient) => recipient.state === (only ?? recipient.state));
  const listed = inState(state);
  const rest = listed.slice(offsetOf(params));
  const stateTabs = [undefined, ...STATES].map((name) => ({
    text: name ? LABELS[name].text : "All",
    href: linkWith("mailing", params, { state: name }),
    isCurrent: name === state,
    total: inState(name).length,
  }));
  const line = ({ address, state, reply, at, id, nextTryAt = 0, givesUpAt }: MailingRecipient): Html => {
    const cause = state === "sent" ? undefined : plainCause(reply);
    return html`<tr id="to-${new URLSearchParams({ id, address })}"><td class="what"><a href="${link("job", { id, queue: query.queue })}">${printable(address || id)}</a>
      ${cause && html`<span class="problem">${sentence(cause)}</span>`}${state !== "sent" && reply && html`<span class="quiet">${reply}</span>`}
      ${givesUpAt !== undefined && html`<span class="quiet">The next try is ${when(nextTryAt)}. If it is still refused ${when(givesUpAt)}, it is given up.</span>`}</td>
      <td class="state">${badge(LABELS[state])}</td><td class="quiet time">${at !== undefined && when(at)}</td></tr>`;
  };
  const actions = [
    html`<a class="button" href="${link("report", query)}">${icon("download")}Download the report</a>`,
    mailing.waiting > 0 && askButton(visit, "Stop the rest", { action: "stopMailing", ...query }, "danger"),
  ];
  const body = html`${heading(mailing.name, html`${badge(labelOf(mailing))} ${plural(mailing.total, "mail")}, started ${when(mailing.createdAt)}`, actions)}
    <div class="card" id="progress">${progress(mailing)}</div>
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

function labelOf({ waiting, stopped }: Mailing): Label {
  if (waiting > 0) return { text: "In progress", tone: "busy" };
  return stopped > 0 ? LABELS.stopped : { text: "Finished", tone: "good" };
}

function progress(mailing: Mailing): Html {
  let reached = 0;
  const parts = STATES.map((state) => {
    const [from, share] = [reached, (100 * mailing[state]) / mailing.total];
    reached += share;
    return html`<rect class="${state}" x="${percent(from)}" width="${percent(share)}" height="100%"/>`;
  });
  return html`<div class="progress"><svg aria-hidden="true">${parts}</svg>
    <p class="legend">${STATES.map((state) => (mailing[state] > 0 || state === "sent") && html`<span class="${state}"><b>${count(mailing[state])}</b> ${state}</span>`)}</p></div>`;
}
