// Lists of jobs: the row for each job, and the filters and the table that show them.

import { html } from "hono/html";
import type { FinishedView, ReasonCode, StoredView, Substate } from "../../index.js";
import {
  type ChainStep,
  type Delivery,
  isJobqError,
  type JobQuery,
  reportedIn,
  wasKilled,
  wentOut,
} from "../../index.js";
import { printable, shellWord, shorten } from "../../util/text.js";
import { link, type Queue, type Visit } from "../context.js";
import { DELIVERY_LABELS, fateOf, withRole } from "./deliveries.js";
import { badge, type Html, icon, type Label, offsetOf, PAGE_SIZE, when } from "./html.js";
import { plainCause, sentence } from "./words.js";

interface ListRow {
  readonly id: string;
  readonly taskName: string;
  readonly queue: string;
  /** Whom a mail is for, or else the task. */
  readonly title: string;
  readonly subtitle: string | undefined;
  readonly label: Label;
  readonly problem: string | undefined;
  readonly remark: string | undefined;
  readonly time: Html;
  readonly isSelectable: boolean;
}

export const STATE_LABELS = {
  running: { text: "Running", tone: "busy" },
  pending: { text: "Waiting", tone: "plain" },
  delayed: { text: "Later", tone: "plain" },
  failed: { text: "Failed", tone: "bad" },
  done: { text: "Done", tone: "good" },
  removed: { text: "Removed", tone: "plain" },
  planned: { text: "Not started", tone: "plain" },
  queued: { text: "In the queue", tone: "plain" },
} satisfies Record<string, Label>;

const SUBSTATE_LABELS: Record<Substate, Label> = {
  held: { text: "On hold", tone: "warn" },
  retrying: { text: "Will retry", tone: "warn" },
  stopped: { text: "Stopped", tone: "plain" },
  returned: { text: "Brought back", tone: "warn" },
};

function labelOf({ state, substate }: StoredView | FinishedView): Label {
  return substate ? SUBSTATE_LABELS[substate] : STATE_LABELS[state];
}

/** For a chain's step or a schedule's run, of which less is known than of a job. */
export function labelOfStep({ state, errorCode, retry }: Pick<ChainStep, "state" | "errorCode" | "retry">): Label {
  if (state === "failed" && wasKilled(errorCode)) return SUBSTATE_LABELS.stopped;
  return retry ? SUBSTATE_LABELS.retrying : STATE_LABELS[state];
}

const MAX_TEXT_LENGTH = 160;

export interface ListFilter {
  readonly queue?: string[];
  readonly task?: string;
  readonly search?: string;
  readonly offset: number;
  readonly limit: number;
}

/** `isPartial` says that the backend could not list all that the query asked for. */
export async function readJobs(queue: Queue, query: JobQuery): Promise<{ jobs: StoredView[]; isPartial: boolean }> {
  const jobs: StoredView[] = [];
  try {
    for await (const listed of queue.records({ ...query, skipAttachments: true })) jobs.push(queue.viewOf(listed));
    return { jobs, isPartial: false };
  } catch (error) {
    if (!isJobqError(error, "UNSUPPORTED")) throw error;
    return { jobs, isPartial: true };
  }
}

export function rowOfStored(queue: Queue, view: StoredView): ListRow {
  const { job, error, startsAt, matched } = view;
  const { subject, recipients, deliveries = [] } = view.delivery;
  const label = labelOf(view);
  let time = html`Added ${when(job.createdAt)}`;
  if (job.failedAt !== undefined) time = html`${label.text} ${when(job.failedAt)}`;
  else if (startsAt !== undefined) time = html`Due ${when(startsAt)}`;
  const row = {
    id: job.id,
    taskName: job.taskName,
    queue: job.queue,
    title: titleOf(job.taskName, recipients),
    subtitle: brief(queue, subject ?? queue.commandOf(job)?.command.map(shellWord).join(" ") ?? job.key),
    label,
    problem: label.tone === "bad" || label.tone === "warn" ? problemOf(queue, error, deliveries) : undefined,
    remark: alreadySentTo(deliveries),
    time,
    isSelectable: view.actions.includes("remove"),
  };
  return matched ? rowOfPerson(queue, row, matched, deliveries) : row;
}

/** `stored` is the same job, if it is still in the queue. It may have been corrected since this entry. */
export function rowOfFinished(queue: Queue, view: FinishedView, stored?: StoredView): ListRow {
  const { job: entry, error, matched } = view;
  const { id, taskName, recipients, state, deliveries = [] } = entry;
  const [reported, sent] = [reportedIn(deliveries), deliveries.filter(wentOut)];
  let label = labelOf(view);
  if (state === "done" && recipients)
    label = DELIVERY_LABELS[reported?.state ?? (sent.length === 0 ? "skipped" : "sent")];
  else if (sent.length > 0) label = { text: "Partly sent", tone: "warn" };
  // A mail can end without being sent again, when its last address was corrected to someone who had it.
  const sentTimes = state === "done" ? sent.flatMap(({ at }) => at ?? []) : [];
  const row = {
    id,
    taskName,
    queue: entry.queue,
    title: titleOf(taskName, recipients),
    subtitle: brief(queue, entry.subject ?? entry.command ?? entry.mailing ?? entry.key ?? entry.scheduledBy),
    label,
    problem:
      state === "failed" || reported
        ? problemOf(
            queue,
            reported?.reply === undefined ? error : { message: reported.reply, code: reported.code },
            deliveries,
          )
        : undefined,
    remark: state === "done" ? undefined : alreadySentTo(deliveries),
    time: when(sentTimes.length > 0 ? Math.max(...sentTimes) : entry.finishedAt),
    isSelectable: stored?.state === "failed",
  };
  if (stored?.matched) return { ...rowOfStored(queue, stored), isSelectable: row.isSelectable };
  return matched ? rowOfPerson(queue, row, matched, deliveries) : row;
}

/** A search for someone tells their own fate, whatever became of the mail's other recipients. */
function rowOfPerson(queue: Queue, row: ListRow, person: Delivery, all: readonly Delivery[]): ListRow {
  const { state, at, reply, code } = person;
  if (all.length === 1 && state === "waiting") return { ...row, title: printable(withRole(person)) };
  const cause = ["refused", "bounced", "waiting"].includes(state) ? plainCause(code) : undefined;
  const own = {
    title: printable(withRole(person)),
    problem: cause && sentence(cause),
    remark: brief(queue, state === "corrected" ? `This address ${fateOf(person, all).text}` : reply),
  };
  // Someone who waits does so for the job's reason, and until the job's time.
  if (state === "waiting") return { ...row, ...own };
  return { ...row, ...own, label: DELIVERY_LABELS[state], time: at === undefined ? row.time : when(at) };
}

function titleOf(taskName: string, [first, ...others]: readonly string[] = []): string {
  if (first === undefined) return printable(taskName) || "Unreadable job";
  return printable(others.length > 0 ? `${first} and ${others.length} more` : first);
}

function alreadySentTo(deliveries: readonly Delivery[]): string | undefined {
  const addresses = deliveries.filter(wentOut).map(({ address }) => address);
  return addresses.length > 0 ? `Already sent to ${titleOf("", addresses)}.` : undefined;
}

/** Where a mail has several recipients, it names the first who has a problem. */
function problemOf(
  queue: Queue,
  error: { message: string; code?: ReasonCode } | undefined,
  deliveries: readonly Delivery[],
): string | undefined {
  const troubled = deliveries.find(({ state, reply }) => reply && state !== "sent" && state !== "skipped");
  const person = deliveries.length > 1 ? troubled : undefined;
  const reason = person?.reply ?? error?.message;
  const cause = deliveries.length > 0 ? plainCause((person ?? error)?.code) : undefined;
  const problem = cause ? sentence(cause) : reason;
  return brief(queue, person ? `${withRole(person)}: ${problem}` : problem);
}

/** Secrets are hidden first, since one that was cut in two would no longer be known. */
function brief(queue: Queue, text: string | undefined): string | undefined {
  return text && printable(shorten(queue.hideSecrets(text), MAX_TEXT_LENGTH));
}

/** One more than a page is asked for, to learn whether there is a next page. */
export function filterOf(params: URLSearchParams): ListFilter {
  const queue = params.get("queue");
  return {
    queue: queue ? [queue] : undefined,
    task: params.get("task") || undefined,
    search: params.get("search")?.trim() || undefined,
    offset: offsetOf(params),
    limit: PAGE_SIZE + 1,
  };
}

/** The jobs that an action is for. A tick holds its id encoded, since a form would rewrite a line break in it. */
export function chosenIds(params: URLSearchParams): string[] {
  return [params, ...params.getAll("ticked").map((text) => new URLSearchParams(text))].flatMap((part) =>
    part.getAll("id"),
  );
}

export function searchBox(value = "", hint = "Recipient, subject or id"): Html {
  return html`<label class="search">${icon("search")}<span class="unseen">${hint}</span>
    <input type="search" name="search" value="${value}" placeholder="${hint}" autocapitalize="off" spellcheck="false"></label>`;
}

export function filters(
  page: string,
  { queue, params }: Visit,
  queues: readonly string[],
  rows: readonly ListRow[],
): Html {
  const choice = (name: string, all: string, known: readonly string[]): Html => {
    const chosen = params.get(name) ?? "";
    const names = [...new Set([...known, chosen])].filter(Boolean).sort();
    return html`<select name="${name}" aria-label="Filter by ${name}"><option value="">${all}</option>${names.map(
      (text) =>
        html`<option id="${name}-${encodeURIComponent(text)}" value="${text}" ${text === chosen && "selected"}>${text}</option>`,
    )}</select>`;
  };
  return html`<form class="filters" id="filters" action="${page}" role="search">
    <input type="hidden" name="state" value="${params.get("state")}">${searchBox(params.get("search") ?? "")}
    ${choice("task", "All tasks", [...queue.taskNames(), ...rows.map(({ taskName }) => taskName)])}
    ${choice(
      "queue",
      "All queues",
      [...queues, ...rows.map((row) => row.queue)].map((name) => queue.exactName(name)),
    )}
    <button class="button">Search</button></form>`;
}

export function jobTable({ params, here, canChange }: Visit, found: readonly ListRow[], id = "list"): Html {
  const rows = found.slice(0, PAGE_SIZE);
  const queue = params.get("queue");
  const canSelect = canChange && rows.some(({ isSelectable }) => isSelectable);
  const seen = new Map<string, number>();
  const line = (row: ListRow): Html => {
    // History has a row for each time that a job ended.
    const repeat = seen.get(row.id) ?? 0;
    seen.set(row.id, repeat + 1);
    return html`<tr id="${id}-${repeat}-${new URLSearchParams({ job: row.id })}">
      <td class="pick">${canSelect && row.isSelectable && repeat === 0 && html`<input type="checkbox" name="ticked" value="${new URLSearchParams({ id: row.id })}" aria-label="Select ${row.title}">`}</td>
      <td class="what"><a href="${link("job", { id: row.id, queue })}">${row.title}</a>
        ${row.subtitle && html`<span class="quiet">${row.subtitle}</span>`}${row.problem && html`<span class="problem">${row.problem}</span>`}
        ${row.remark && html`<span class="quiet">${row.remark}</span>`}</td>
      <td class="state">${badge(row.label)}</td><td class="quiet minor">${row.taskName}</td><td class="quiet minor">${row.queue}</td>
      <td class="quiet time">${row.time}</td></tr>`;
  };
  return html`<form id="${id}" action="confirm" autocomplete="off" class="selection ${!canSelect && "fixed"}">
    <input type="hidden" name="back" value="${here}"><input type="hidden" name="queue" value="${queue}">
    <table class="jobs"><thead><tr>
      <td class="pick">${canSelect && html`<input type="checkbox" class="all" aria-label="Select all on this page">`}</td>
      <th>Job</th><th>State</th><th class="minor">Task</th><th class="minor">Queue</th><th class="time">When</th></tr></thead>
      <tbody>${rows.map(line)}</tbody></table>
    ${
      canSelect &&
      html`<div class="bulk"><output data-kept></output><button class="button" type="reset">Clear</button>
      <button class="button" name="action" value="retry">Retry</button>
      <button class="button danger" name="action" value="remove">Remove</button></div>`
    }</form>`;
}
