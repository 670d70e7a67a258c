// Done and failed jobs as stacked bars. Lengths are percentages, so the chart fits any width and its text keeps its size.
import { html } from "hono/html";
import type { Hour } from "../../index.js";
import type { Html } from "./html.js";
import { count } from "./words.js";

const HOUR_NAME = new Intl.DateTimeFormat("en-GB", { hour: "2-digit", minute: "2-digit" });
const DAY_NAME = new Intl.DateTimeFormat("en-GB", { weekday: "short", day: "numeric" });
const GRID_STEPS = 4;
/** One failure among thousands of jobs must still be seen. */
const LOWEST_BAR = 1.5;
const BAR_SHARE = 0.62;

export function chart(spans: readonly Hour[], unit: "hour" | "day"): Html {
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

export function percent(share: number): string {
  return `${share.toFixed(2)}%`;
}

/** The least round whole number that is no less than `least`. */
function roundStep(least: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, least)));
  return [1, 1.5, 2, 2.5, 3, 4, 5, 10]
    .map((factor) => factor * power)
    .find((step) => step >= least && Number.isInteger(step)) as number;
}
