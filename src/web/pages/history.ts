import { html } from "hono/html";
import type { HistoryEntry } from "../../index.js";
import type { Visit } from "../context.js";
import { type Content, card, empty, heading, PAGE_SIZE, pager, tabs } from "../parts/html.js";
import { filterOf, filters, jobTable, type ListFilter } from "../parts/job-list.js";
import { readJobs, rowOfFinished, rowOfStored, STATE_LABELS } from "../parts/job-rows.js";
import type { Page } from "../parts/layout.js";
import { linkWith } from "../parts/links.js";
import { lengthOfTime } from "../parts/words.js";

const STATES = ["done", "failed"] as const;

export async function historyPage(visit: Visit): Promise<Page> {
  const { queue, params } = visit;
  const filter = filterOf(params);
  const state = STATES.find((name) => name === params.get("state"));
  // The queue is read before the history, so a job that finishes meanwhile is found in one or the other.
  const unfinished =
    filter.search && !state && filter.offset === 0 ? await unfinishedMatches(visit, filter) : undefined;
  const entries: HistoryEntry[] = [];
  for await (const entry of queue.history({ ...filter, state })) entries.push(entry);
  const ids = entries.filter((entry) => entry.state === "failed").map(({ id }) => id);
  const stored = ids.length > 0 ? (await readJobs(queue, { ids, state: "failed", queue: filter.queue })).jobs : [];
  const rows = entries.map((entry) =>
    rowOfFinished(
      queue,
      entry,
      stored.some(({ job }) => job.id === entry.id),
    ),
  );
  const queues = [queue.info.queue, ...(await queue.counts()).map((counted) => counted.queue)];
  const stateTabs = [undefined, ...STATES].map((name) => ({
    text: name ? STATE_LABELS[name].text : "All",
    href: linkWith("history", params, { state: name }),
    isCurrent: name === state,
  }));
  const nothing =
    filter.search || filter.task || filter.queue || filter.offset > 0 || state
      ? empty("No finished job matches", html`Try a part of the address, or <a href="history">clear the filters</a>.`)
      : empty(
          "Nothing has finished yet",
          html`A job appears here once it has run. See what is waiting in <a href="jobs">Jobs</a>.`,
        );
  const body = html`${heading("History", `What finished in the last ${lengthOfTime(queue.info.keepHistory)}, newest first.`)}${unfinished}
    <section class="card" id="history" aria-label="History"><header>${tabs("State", stateTabs)}${filters("history", visit, queues, rows)}</header>
      ${rows.length > 0 ? jobTable(visit, rows) : nothing}${pager("history", params, rows.length)}</section>`;
  return { title: "History", section: "history", body };
}

/** Whoever asks whether a mail went must also learn that it is still waiting. */
async function unfinishedMatches(visit: Visit, filter: ListFilter): Promise<Content> {
  const { jobs, isPartial } = await readJobs(visit.queue, { ...filter, state: ["pending", "running", "delayed"] });
  if (isPartial)
    return html`<p class="quiet" id="partial">This kind of queue cannot search the jobs that are still waiting.</p>`;
  if (jobs.length === 0) return undefined;
  const rows = jobs.map((listed) => rowOfStored(visit.queue, listed));
  const more = jobs.length > PAGE_SIZE && html`<a href="${linkWith("jobs", visit.params, {})}">See them all</a>`;
  return card("unfinished", "Not finished yet", jobTable({ ...visit, canChange: false }, rows, "waiting"), more);
}
