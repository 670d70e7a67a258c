import { html } from "hono/html";
import type { JobState } from "../../index.js";
import type { Visit } from "../context.js";
import { empty, type Html, heading, notice, pager, tabs } from "../parts/html.js";
import { filterOf, filters, jobTable } from "../parts/job-list.js";
import { readJobs, rowOfStored, STATE_LABELS } from "../parts/job-rows.js";
import type { Page } from "../parts/layout.js";
import { linkWith } from "../parts/links.js";

const STATES: readonly JobState[] = ["pending", "running", "delayed", "failed"];

export async function jobsPage(visit: Visit): Promise<Page> {
  const { queue, params } = visit;
  const filter = filterOf(params);
  const state = STATES.find((name) => name === params.get("state"));
  const { jobs, isPartial } = await readJobs(queue, { ...filter, state });
  const rows = jobs.map((listed) => rowOfStored(queue, listed));
  const counts = await queue.counts();
  const inScope = filter.queue ? await queue.counts({ queue: filter.queue }) : counts;
  // To count what a search or a task matches, every job would have to be read.
  const total = (only?: JobState): number | undefined =>
    filter.search || filter.task
      ? undefined
      : inScope.flatMap((counted) => (only ? [only] : STATES).map((name) => counted[name])).reduce((a, b) => a + b, 0);
  const stateTabs = [undefined, ...STATES].map((name) => ({
    text: name ? STATE_LABELS[name].text : "All",
    href: linkWith("jobs", params, { state: name }),
    isCurrent: name === state,
    total: total(name),
  }));
  const inHistory = html`<a href="${linkWith("history", params, { state: undefined })}">History</a>`;
  const nothing = (): Html | false => {
    if (filter.search || filter.task || filter.queue || filter.offset > 0 || state)
      return empty(
        "No job here matches",
        html`A job that has finished is in ${inHistory}. Or <a href="jobs">clear the filters</a>.`,
      );
    return empty(
      "The queue is empty",
      html`Finished jobs are in ${inHistory}. New ones appear here when a program adds them, or after <code>jobq add</code>.`,
    );
  };
  const body = html`${heading("Jobs", filter.search ? html`Only what is still in the queue. Finished jobs are in ${inHistory}.` : "What is waiting, running or has failed, in the order in which it will run.")}
    <section class="card" id="jobs" aria-label="Jobs"><header>${tabs("State", stateTabs)}${filters(
      "jobs",
      visit,
      counts.map((counted) => counted.queue),
      rows,
    )}</header>
      ${isPartial && notice("partial", "plain", `This kind of queue (${queue.info.driver}) cannot list its waiting jobs`, html`They are kept and counted. You can see those that failed here, and those that finished in ${inHistory}.`)}
      ${rows.length > 0 ? jobTable(visit, rows) : !isPartial && nothing()}
      ${pager("jobs", params, rows.length, isPartial ? undefined : total(state))}</section>`;
  return { title: "Jobs", section: "jobs", body };
}
