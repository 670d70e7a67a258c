import { html } from "hono/html";
import { type Chain, isHopeless, type JobDetails, type JobRecord, keyOf } from "../../index.js";
import { lengthOfTime } from "../../util/duration.js";
import { printable, shorten } from "../../util/text.js";
import { inQueue, link, NotFound, type Visit } from "../context.js";
import { askButton } from "../parts/buttons.js";
import { badge, type Content, card, facts, type Html, heading, whenExactly } from "../parts/html.js";
import { labelOf, rowOfFinished, rowOfStored } from "../parts/job-list.js";
import type { Page } from "../parts/layout.js";
import { mailCard, recipientsCard } from "../parts/mail-cards.js";
import { outputCard } from "../parts/output.js";
import { timelineCard } from "../parts/timeline.js";

const MAX_DATA_LENGTH = 20_000;
const SECRET_FIELD = /("[^"\\]{0,60}(?:password|passwd|secret|token|api_?key)"\s*:\s*)"(?:[^"\\]|\\.)*"?/gi;

export async function jobPage(visit: Visit): Promise<Page> {
  const { queue, params } = visit;
  const id = params.get("id") ?? "";
  const found = await queue.findJob(id, { ...inQueue(params), skipForecast: true });
  if (!found)
    throw new NotFound(
      "There is no such job",
      `It was removed, or it finished more than ${lengthOfTime(queue.info.keepHistory)} ago.`,
    );
  const { stored, finished } = found;
  const job = stored ? stored.job : finished;
  const row = stored ? rowOfStored(queue, stored) : rowOfFinished(queue, finished);
  const { recipients, from, account, messageId } = stored ? stored.delivery : finished;
  const isMail = recipients !== undefined;
  const chain = job.chain && (await queue.findChain(id, inQueue(params)));
  const inThisQueue = { queue: params.get("queue") };
  const about = facts([
    [
      "Task",
      job.taskName &&
        html`<a href="${link(stored ? "jobs" : "history", { task: job.taskName, ...inThisQueue })}">${job.taskName}</a>`,
    ],
    ["Queue", job.queue],
    ["From", from],
    ["Account", account !== "default" && account],
    ["Attempts", String(job.attempts)],
    [
      "Mailing",
      job.mailing && html`<a href="${link("mailing", { name: job.mailing, ...inThisQueue })}">${job.mailing}</a>`,
    ],
    ["Schedule", job.scheduledBy && html`<a href="schedules">${job.scheduledBy}</a>`],
    ["Expires", stored?.job.expiresAt !== undefined && whenExactly(stored.job.expiresAt)],
    ["Key", keyOf(job) && html`<code>${keyOf(job)}</code>`],
    ["Id", html`<code>${id}</code>`],
    ["Message id", messageId && html`<code>${messageId}</code>`],
  ]);
  const main: Content[] = [
    recipientsCard(visit, found),
    isMail ? await mailCard(visit, job) : [await outputCard(visit, id), stored && dataCard(visit, stored.job)],
    chain && stepsCard(visit, chain),
  ]
    .flat()
    .filter(Boolean);
  const events = await timelineCard(visit, found);
  // Where there is little else to show, the timeline takes the wide column.
  const side = [card("details", "Details", about)];
  if ((stored || isMail) && main.length > 0) side.unshift(events);
  else main.push(events);
  const body = html`${heading(isMail ? `Mail to ${row.title}` : row.title, html`${badge(row.label)} ${row.subtitle}`, buttons(visit, id, stored, chain))}
    <div class="columns" id="columns"><div class="stack">${main}</div><div class="stack">${side}</div></div>`;
  return { title: row.title, section: stored ? "jobs" : "history", body };
}

function buttons(visit: Visit, id: string, stored: JobDetails | undefined, chain: Chain | undefined): Content {
  const query = { id, queue: visit.params.get("queue") };
  const state = stored?.state;
  const isChainUnderWay = chain !== undefined && !["done", "failed", "removed"].includes(chain.current.state);
  const stop =
    (state === "running" || isChainUnderWay) && askButton(visit, "Stop", { action: "stop", ...query }, "danger");
  if (!stored || state === "running") return stop;
  return [
    stop,
    state !== "pending" &&
      !isHopeless(stored.job) &&
      askButton(visit, state === "failed" ? "Retry" : "Run now", { action: "retry", ...query }),
    askButton(visit, "Remove", { action: "remove", ...query }, "danger"),
  ];
}

/** The text is shown as it is stored, since parsing it would round long numbers. */
function dataCard({ queue }: Visit, { data, original }: JobRecord): Content {
  if (original === undefined && ["{}", "null"].includes(data)) return undefined;
  const text = shorten(queue.hideSecrets(original ?? data), MAX_DATA_LENGTH).replace(SECRET_FIELD, '$1"[hidden]"');
  return card("data", "Data", html`<pre class="data">${printable(text)}</pre>`);
}

function stepsCard({ params }: Visit, { steps }: Chain): Html {
  const lines = steps.map(
    ({ id, taskName, ...step }) =>
      html`<li>${id ? html`<a href="${link("job", { id, queue: params.get("queue") })}">${taskName}</a>` : taskName}${badge(labelOf(step))}</li>`,
  );
  return card("steps", "Steps", html`<ol class="chosen inset">${lines}</ol>`);
}
