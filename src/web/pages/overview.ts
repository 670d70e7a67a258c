import { html } from "hono/html";
import type { Hour, JobState, QueueCount, Status } from "../../index.js";
import { lengthOfTime, MINUTE, readDuration } from "../../util/duration.js";
import { plural } from "../../util/text.js";
import { actButton } from "../actions.js";
import { link, type Visit } from "../context.js";
import { badge, type Content, card, type Html, mark, notice, type Tone, tabs, when } from "../parts/html.js";
import { STATE_LABELS, searchBox } from "../parts/job-list.js";
import type { Page } from "../parts/layout.js";
import { count, percent, sentence } from "../parts/words.js";

const TILES: Record<JobState, string> = {
  pending: "Ready for the next run",
  running: "Being worked on now",
  delayed: "Set for a later time",
  failed: "Need a decision",
};
const STATES = Object.keys(TILES) as JobState[];
const EVERY_QUEUE = "*";
/** Cron starts a run each minute. */
const STALLED_AFTER_MS = 5 * MINUTE;

const HOUR_NAME = new Intl.DateTimeFormat("en-GB", { hour: "2-digit", minute: "2-digit" });
const DAY_NAME = new Intl.DateTimeFormat("en-GB", { weekday: "short", day: "numeric" });
const GRID_STEPS = 4;
/** One failure among thousands of jobs must still be seen. */
const LOWEST_BAR = 1.5;
const BAR_SHARE = 0.62;

export async function overviewPage(visit: Visit): Promise<Page> {
  const { queue, params, reuse } = visit;
  const period = params.get("period") === "7d" ? "7d" : "24h";
  const status = await reuse("status", () => queue.status());
  const activity = await reuse(`activity ${period}`, () => queue.activity({ period }));
  const total = (state: JobState): number => status.counts.reduce((sum, counted) => sum + counted[state], 0);
  const isStalled =
    total("pending") > 0 &&
    total("running") === 0 &&
    status.pauses.length === 0 &&
    (status.lastRunAt ?? 0) < Date.now() - STALLED_AFTER_MS;
  const isUnused = status.lastRunAt === undefined && STATES.every((state) => total(state) === 0);
  const [tone, title] = verdict(status, total("failed"), isStalled);
  const periods = tabs("Period", [
    { text: "24 hours", href: "./", isCurrent: period === "24h" },
    { text: "7 days", href: "./?period=7d", isCurrent: period === "7d" },
  ]);
  const body = html`<section class="card verdict" id="verdict">
      <header class="${tone}">${mark(tone)}<div><h1>${title}</h1>
        <p>${status.lastRunAt === undefined ? "The queue has not been run yet." : html`The queue was last run ${when(status.lastRunAt)}.`}</p></div>
        <form class="filters" action="history" role="search">${searchBox()}<button class="button">Find a mail</button></form></header>
      ${isUnused && notice("unused", "plain", "Nothing has been queued yet", html`On the server, <code>jobq add</code> queues a job, and <code>jobq cron --install</code> has it run.`)}
      ${notices(visit, status, total("failed"), isStalled)}</section>
    <div class="tiles" id="tiles">${STATES.map(
      (
        state,
      ) => html`<a class="card tile ${state === "failed" && total(state) > 0 && "bad"}" href="${link("jobs", { state })}">
        <span>${STATE_LABELS[state].text}</span><b>${count(total(state))}</b><span class="quiet">${TILES[state]}</span></a>`,
    )}</div>
    ${card("activity", "Finished jobs", chart(activity, period === "7d" ? "day" : "hour"), periods)}
    ${queuesCard(visit, status)}`;
  return { title, section: "overview", body };
}

function verdict({ problems, holds, pauses }: Status, failed: number, isStalled: boolean): [Tone, string] {
  if (problems.length + holds.length > 0) return ["bad", "Something needs attention"];
  if (pauses.length > 0) return ["warn", "Work is paused"];
  if (isStalled) return ["warn", "Jobs are waiting for a run"];
  return failed > 0 ? ["warn", `Running, but ${plural(failed, "job")} failed`] : ["good", "All is well"];
}

function notices(
  visit: Visit,
  { holds, pauses, rateWaits, problems }: Status,
  failed: number,
  isStalled: boolean,
): Content {
  return [
    holds.map(({ task, scope, reason, advice, since, until }) =>
      notice(
        `hold ${task} ${reason}`,
        "bad",
        html`${scope === "task" ? "All" : "Some"} “${task}” jobs were put on hold ${when(since)}`,
        html`${sentence(reason)} Nothing is lost. <span class="cure">${sentence(advice)}</span>
          ${until !== undefined && until > Date.now() && html`The next try is ${when(until)}.`}`,
        actButton(visit, "Try again now", { action: "flush" }),
      ),
    ),
    pauses.map(({ queue, since, move }) =>
      notice(
        `pause ${queue}`,
        "warn",
        html`${queue === EVERY_QUEUE ? "Every queue" : `The queue “${queue}”`} was paused ${when(since)}`,
        move
          ? `Its jobs are being moved to “${move.to}”. If that was interrupted, run jobq move again.`
          : "Its jobs are kept, and none starts until it is resumed.",
        actButton(visit, "Resume", { action: "resume", queue: queue === EVERY_QUEUE ? undefined : queue }, "primary"),
      ),
    ),
    isStalled &&
      notice(
        "stalled",
        "warn",
        "Nothing is running the queue",
        html`Jobs are kept until something does. On the server, <code>jobq doctor</code> says why, and <code>jobq cron --install</code> sets it up.`,
      ),
    failed > 0 &&
      notice(
        "failed",
        "bad",
        `${plural(failed, "failed job")} ${failed === 1 ? "needs" : "need"} a decision`,
        "A failed job stays until someone corrects, retries or removes it.",
        html`<a class="button" href="jobs?state=failed">See why</a>`,
      ),
    rateWaits.map(({ task, queue, until }) =>
      notice(
        `rate ${task} ${queue}`,
        "busy",
        `“${task}” has reached its rate limit in “${queue}”`,
        html`It goes on by itself ${when(until)}. To go faster, raise <code>rateLimit</code> in the settings.`,
      ),
    ),
    problems.length > 0 &&
      html`<ul class="problems quiet" id="problems">${problems.map((problem) => html`<li>${inPlainWords(problem)}</li>`)}</ul>`,
  ];
}

/** The health check abbreviates lengths of time, and names a job by its id. */
function inPlainWords(problem: string): string {
  return sentence(
    problem
      .replace(/(?<=last |waited |overdue by )\d+[smhd]\b/, (short) => lengthOfTime(readDuration(short) ?? 0))
      .replace(/ \(job_[\d.a-f]+: (.*)\)$/s, ". The latest: $1"),
  );
}

function queuesCard(visit: Visit, { counts, pauses, stranded }: Status): Html {
  const isPaused = (name: string): boolean => pauses.some(({ queue }) => queue === name);
  const row = (counted: QueueCount): Html => {
    const { queue } = counted;
    const unseenName = html`<span class="unseen"> ${queue}</span>`;
    const button = isPaused(queue)
      ? actButton(visit, html`Resume${unseenName}`, { action: "resume", queue }, "small")
      : !isPaused(EVERY_QUEUE) && actButton(visit, html`Pause${unseenName}`, { action: "pause", queue }, "small");
    return html`<tr id="queue-${new URLSearchParams({ queue })}"><th scope="row"><a href="${link("jobs", { queue })}">${queue}</a>
      ${(isPaused(queue) || isPaused(EVERY_QUEUE)) && badge({ text: "Paused", tone: "warn" })}
      ${stranded.some((other) => other.queue === queue) && badge({ text: "No run takes it", tone: "bad" })}</th>
      ${STATES.map(
        (state) =>
          html`<td class="number" data-name="${STATE_LABELS[state].text}">${
            counted[state] === 0
              ? html`<span class="quiet">0</span>`
              : html`<a href="${link("jobs", { queue, state })}">${counted.approximate && state !== "failed" && "about "}${count(counted[state])}</a>`
          }</td>`,
      )}<td class="end">${button}</td></tr>`;
  };
  return card(
    "queues",
    "Queues",
    html`<table class="queues"><thead><tr><th>Queue</th>${STATES.map((state) => html`<th class="number">${STATE_LABELS[state].text}</th>`)}<td></td></tr></thead>
      <tbody>${counts.map(row)}</tbody></table>`,
    !isPaused(EVERY_QUEUE) && actButton(visit, "Pause everything", { action: "pause" }, "small"),
  );
}

/** Done and failed jobs as stacked bars. Lengths are percentages, so it fits any width and its text keeps its size. */
function chart(spans: readonly Hour[], unit: "hour" | "day"): Html {
  const step = roundStep(Math.max(...spans.map(({ done, failed }) => done + failed)) / GRID_STEPS);
  const height = (jobs: number): number => (jobs === 0 ? 0 : Math.max(LOWEST_BAR, (100 * jobs) / (step * GRID_STEPS)));
  const names = spans.map(({ startsAt }) => (unit === "hour" ? HOUR_NAME : DAY_NAME).format(startsAt));
  const total = (state: "done" | "failed"): string => count(spans.reduce((sum, span) => sum + span[state], 0));
  const slot = 100 / spans.length;
  const grid = Array.from({ length: GRID_STEPS + 1 }, (_, line) => {
    const y = percent(100 - (100 * line) / GRID_STEPS);
    const jobs = line * step;
    return html`<line x2="100%" y1="${y}" y2="${y}"/><text x="-8" y="${y}" dy="4" text-anchor="end">${jobs >= 10_000 ? `${jobs / 1000}k` : count(jobs)}</text>`;
  });
  const bars = spans.map(({ done, failed }, index) => {
    const bar = (tone: string, from: number, length: number): Html =>
      html`<rect class="${tone}" x="${percent(slot * (index + (1 - BAR_SHARE) / 2))}" width="${percent(slot * BAR_SHARE)}" y="${percent(100 - from - length)}" height="${percent(length)}" rx="2"/>`;
    return html`<g><title>${unit === "hour" && "The hour from "}${names[index]}: ${count(done)} done, ${count(failed)} failed</title>
      <rect class="slot" x="${percent(slot * index)}" width="${percent(slot)}" height="100%"/>
      ${bar("done", 0, height(done))}${bar("failed", height(done), height(failed))}
      ${(unit === "day" || index % 4 === 1) && html`<text x="${percent(slot * (index + 0.5))}" y="100%" dy="20" text-anchor="middle">${names[index]}</text>`}</g>`;
  });
  return html`<div class="chart">
    <p class="legend"><span class="done"><b>${total("done")}</b> done</span><span class="failed"><b>${total("failed")}</b> failed</span></p>
    <div class="plot"><svg role="img" aria-label="Jobs done and failed in each ${unit}. The figures follow.">${grid}${bars}</svg></div>
    <details><summary>Show the figures</summary><table><thead><tr><th>From</th><th class="number">Done</th><th class="number">Failed</th></tr></thead>
      <tbody>${spans.map(({ done, failed }, index) => html`<tr><td>${names[index]}</td><td class="number">${count(done)}</td><td class="number">${count(failed)}</td></tr>`)}</tbody>
    </table></details></div>`;
}

/** The least round whole number that is no less than `least`. */
function roundStep(least: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, least)));
  return [1, 1.5, 2, 2.5, 3, 4, 5, 10]
    .map((factor) => factor * power)
    .find((step) => step >= least && Number.isInteger(step)) as number;
}
