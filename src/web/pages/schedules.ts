import { html } from "hono/html";
import type { Schedule } from "../../index.js";
import { askButton } from "../actions.js";
import { link, type Visit } from "../context.js";
import { badge, type Content, empty, facts, type Html, heading, notice, whenExactly } from "../parts/html.js";
import { STATE_LABELS } from "../parts/job-list.js";
import { explainFault, type Page } from "../parts/layout.js";

export async function schedulesPage(visit: Visit): Promise<Page> {
  const cards = (await visit.queue.schedules()).map((schedule) => scheduleCard(visit, schedule));
  const nothing = empty(
    "There are no schedules",
    html`To run a task at set times, add it under <code>"schedules"</code> in <code>config.json</code> on the server.`,
  );
  const body = html`${heading("Schedules", "Work that is added by itself at set times.")}${cards.length > 0 ? cards : html`<div class="card">${nothing}</div>`}`;
  return { title: "Schedules", section: "schedules", body };
}

function scheduleCard(visit: Visit, schedule: Schedule): Html {
  const { name, error, description, timezone, tasks, elsewhere, nextAt, skippedAt } = schedule;
  const button =
    !error &&
    !elsewhere &&
    askButton(visit, html`Run now<span class="unseen">: ${name}</span>`, { action: "runSchedule", name }, "small");
  const details = error
    ? notice(`fault ${name}`, "bad", "This schedule cannot run", explainFault(error))
    : facts([
        ["When", html`${description} <span class="quiet exact">${timezone}</span>`],
        ["Runs", tasks?.join(", then ")],
        ["Connection", elsewhere && `“${elsewhere}”, which alone knows its last and next times`],
        ["Last time", !elsewhere && lastTime(schedule)],
        ["Skipped", skippedAt !== undefined && whenExactly(skippedAt)],
        [
          "Next time",
          nextAt !== undefined &&
            html`${nextAt < Date.now() && "Waiting for a run. It was due "}${whenExactly(nextAt)}`,
        ],
      ]);
  return html`<section class="card schedule" id="schedule-${new URLSearchParams({ name })}"><header><h2>${name}</h2>${button}</header>${details}</section>`;
}

function lastTime({ last }: Schedule): Content {
  if (!last) return "It has not run yet";
  const step = last.chain?.current;
  return html`${step && html`<a href="${link("job", { id: step.id ?? last.id })}">${badge(STATE_LABELS[step.state])}</a> `}${whenExactly(last.addedAt)}
    ${step?.error && html`<p class="reply">${step.taskName}: ${step.error}</p>`}`;
}
