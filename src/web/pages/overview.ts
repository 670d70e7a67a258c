import { html } from "hono/html";
import type { HealthCode, HealthCondition, Hour, JobState, QueueCount, Severity, Status } from "../../index.js";
import { link, type Visit } from "../context.js";
import { actButton } from "../parts/buttons.js";
import { badge, type Content, card, type Html, mark, notice, type Tone, tabs, when } from "../parts/html.js";
import { searchBox } from "../parts/job-list.js";
import { STATE_LABELS } from "../parts/job-row.js";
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

const TONES: Record<Severity, Tone> = { problem: "bad", warning: "warn", info: "plain" };
/** The conditions whose jobs a flush makes due. */
const HOLDS: readonly HealthCode[] = ["mail-stopped", "mail-refused", "task-held"];
/** The conditions that affect whether mail is going out, the most important first. */
const MAIL_ANSWERS: Partial<Record<HealthCode, string>> = {
  "mail-stopped": "Mail is not going out",
  "setting-wrong": "A setting is wrong",
  "mail-needs-setting": "Some mail is not going out",
  "queue-not-run": "Some work is not being run",
  paused: "Work is paused",
  "mail-saved": "Mail is saved, not sent",
  "mail-rate-limited": "Mail is waiting",
  "mail-refused": "Some mail is waiting",
};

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
  const { tone, title, answers } = verdict(status);
  const periods = tabs("Period", [
    { text: "24 hours", href: "./", isCurrent: period === "24h" },
    { text: "7 days", href: "./?period=7d", isCurrent: period === "7d" },
  ]);
  const body = html`<section class="card verdict" id="verdict">
      <header class="${tone}">${mark(tone)}<div><h1>${title}</h1>
        <p>${answers}</p></div>
        <form class="filters" action="history" role="search">${searchBox()}<button class="button">Find a mail</button></form></header>
      ${status.health.map((condition, index) => conditionNotice(visit, condition, index))}</section>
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

/** Answers two questions: is mail going out, and is anything running the queue? A bad answer becomes the title. */
function verdict({ health, lastRunAt, sendsMail }: Status): { tone: Tone; title: string; answers: Content } {
  const amiss = health.filter(({ severity }) => severity !== "info");
  const [gravest] = amiss;
  const lastRun =
    lastRunAt === undefined ? "The queue has not been run yet." : html`The queue was last run ${when(lastRunAt)}.`;
  if (!gravest && lastRunAt === undefined)
    return { tone: "plain", title: "Waiting for the first run", answers: lastRun };
  const isStopped = amiss.some(({ code }) => code === "not-running");
  const [aboutMail] = Object.keys(MAIL_ANSWERS).flatMap((code) => amiss.filter((other) => other.code === code));
  const usual = isStopped ? "No mail goes out until something does" : "Mail is going out";
  const mail = aboutMail ? MAIL_ANSWERS[aboutMail.code] : sendsMail ? usual : "No mail server is set up";
  const isMailGravest = aboutMail !== undefined && aboutMail.severity === gravest?.severity;
  const headlines = [isStopped && "Nothing is running the queue", isMailGravest && mail].filter(Boolean);
  const otherwise = gravest?.severity === "problem" ? "Some work is not being done" : "Needs attention";
  const title = headlines.join(". ") || (gravest ? otherwise : "All is well");
  return {
    tone: gravest ? TONES[gravest.severity] : "good",
    title,
    answers: html`${!isMailGravest && `${mail}.`} ${lastRun}`,
  };
}

/** First the sentence for a colleague, then the error and the cure for the admin. */
function conditionNotice(visit: Visit, condition: HealthCondition, index: number): Html {
  const { code, severity, summary, reason, cure, since, until } = condition;
  const text = html`${since !== undefined && html`This began ${when(since)}.`}
    ${until !== undefined && html`The next try is ${when(until)}.`}
    ${HOLDS.includes(code) && "Nothing is lost."}
    <span class="cure">For the admin: ${reason && sentence(reason)} ${cure}</span>`;
  return notice(`${code} ${index}`, TONES[severity], summary, text, actionFor(visit, condition));
}

function actionFor(visit: Visit, { code, severity, queue }: HealthCondition): Content {
  if (code === "paused")
    return actButton(
      visit,
      "Resume",
      {
        action: "resume",
        queue: queue === undefined || queue === EVERY_QUEUE ? undefined : visit.queue.exactName(queue),
      },
      "primary",
    );
  if (HOLDS.includes(code)) return actButton(visit, "Try again now", { action: "flush" });
  return code === "jobs-failed" && severity !== "info" && html`<a class="button" href="jobs?state=failed">See why</a>`;
}

function queuesCard(visit: Visit, { counts, pauses, health }: Status): Html {
  const isPaused = (name: string): boolean => pauses.some(({ queue }) => queue === name);
  const row = (counted: QueueCount): Html => {
    const { queue } = counted;
    const named = { queue: visit.queue.exactName(queue) };
    const unseenName = html`<span class="unseen"> ${queue}</span>`;
    const button = isPaused(queue)
      ? actButton(visit, html`Resume${unseenName}`, { action: "resume", ...named }, "small")
      : !isPaused(EVERY_QUEUE) && actButton(visit, html`Pause${unseenName}`, { action: "pause", ...named }, "small");
    return html`<tr id="queue-${new URLSearchParams({ queue })}"><th scope="row"><a href="${link("jobs", named)}">${queue}</a>
      ${(isPaused(queue) || isPaused(EVERY_QUEUE)) && badge({ text: "Paused", tone: "warn" })}
      ${health.some((other) => other.code === "queue-not-run" && other.queue === queue) && badge({ text: "No run takes it", tone: "bad" })}</th>
      ${STATES.map(
        (state) =>
          html`<td class="number" data-name="${STATE_LABELS[state].text}">${
            counted[state] === 0
              ? html`<span class="quiet">0</span>`
              : html`<a href="${link("jobs", { ...named, state })}">${counted.approximate && state !== "failed" && "about "}${count(counted[state])}</a>`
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
