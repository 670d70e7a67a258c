import { html } from "hono/html";
import {
  type Chain,
  dueAt,
  type FoundJob,
  type HistoryEntry,
  type JobDetails,
  type JobRecord,
  keyOf,
  wasKilled,
} from "../../index.js";
import { lengthOfTime } from "../../util/duration.js";
import { printable, shorten } from "../../util/text.js";
import { askButton } from "../actions.js";
import { inQueue, link, NotFound, type Visit } from "../context.js";
import {
  badge,
  type Content,
  card,
  facts,
  type Html,
  heading,
  mark,
  PAGE_SIZE,
  type Tone,
  when,
  whenExactly,
} from "../parts/html.js";
import { labelOf, readJobs, rowOfFinished, rowOfStored } from "../parts/job-list.js";
import type { Page } from "../parts/layout.js";
import { mailCard, recipientsCard } from "../parts/mail-cards.js";
import { outputCard } from "../parts/output.js";
import { sentence } from "../parts/words.js";

interface TimelineEntry {
  readonly tone: Tone;
  readonly text: string;
  readonly at?: number;
  readonly detail?: Content;
}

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
  const isMail = (stored?.delivery ?? finished)?.recipients !== undefined;
  const chain = job.chain && (await queue.findChain(id, inQueue(params)));
  const timeline = [...pastEntries(found), stored ? await currentEntry(visit, stored) : finalEntry(finished)];
  const inThisQueue = { queue: params.get("queue") };
  const about = facts([
    [
      "Task",
      job.taskName &&
        html`<a href="${link(stored ? "jobs" : "history", { task: job.taskName, ...inThisQueue })}">${job.taskName}</a>`,
    ],
    ["Queue", job.queue],
    ["Attempts", String(job.attempts)],
    [
      "Mailing",
      job.mailing && html`<a href="${link("mailing", { name: job.mailing, ...inThisQueue })}">${job.mailing}</a>`,
    ],
    ["Schedule", job.scheduledBy && html`<a href="schedules">${job.scheduledBy}</a>`],
    ["Expires", stored?.job.expiresAt !== undefined && whenExactly(stored.job.expiresAt)],
    ["Key", keyOf(job) && html`<code>${keyOf(job)}</code>`],
    ["Id", html`<code>${id}</code>`],
    ["Message id", finished?.messageId && html`<code>${finished.messageId}</code>`],
  ]);
  const main: Content[] = [
    recipientsCard(visit, found),
    isMail
      ? stored && (await mailCard(visit, stored.job))
      : [await outputCard(visit, id), stored && dataCard(visit, stored.job)],
    chain && stepsCard(visit, chain),
  ]
    .flat()
    .filter(Boolean);
  const events = card("timeline", "Timeline", html`<ol class="timeline">${timeline.map(timelineItem)}</ol>`);
  // A finished job has little else to show, so its timeline takes the wide column.
  const side = [card("details", "Details", about)];
  if (stored && main.length > 0) side.unshift(events);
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
  if (state === undefined || state === "running") return stop;
  return [
    stop,
    state !== "pending" && askButton(visit, state === "failed" ? "Retry" : "Run now", { action: "retry", ...query }),
    askButton(visit, "Remove", { action: "remove", ...query }, "danger"),
  ];
}

function pastEntries({ stored, finished }: FoundJob): TimelineEntry[] {
  const { createdAt, errors = [] } = stored ? stored.job : finished;
  const attempts = errors.map(
    ({ at, message }): TimelineEntry => ({
      tone: "warn",
      text: wasKilled(message) ? "Someone asked for it to stop" : "An attempt did not succeed",
      at,
      detail: message,
    }),
  );
  return [{ tone: "plain", text: "Added to the queue", at: createdAt }, ...attempts];
}

function finalEntry({ state, finishedAt: at, recipients, errors }: HistoryEntry): TimelineEntry {
  if (state === "done") return { tone: "good", text: recipients ? "Sent" : "Done", at };
  if (wasKilled(errors?.at(-1)?.message)) return { tone: "plain", text: "Stopped, and has since been removed", at };
  return { tone: "bad", text: "Failed, and has since been removed from the queue", at };
}

/** Where a stored job stands, and what it waits for. */
async function currentEntry({ queue, params }: Visit, { job, state, givesUpAt }: JobDetails): Promise<TimelineEntry> {
  if (state === "failed" && wasKilled(job.errors?.at(-1)?.message))
    return { tone: "plain", text: "Stopped. It will not run again unless someone retries it", at: job.failedAt };
  if (state === "failed")
    return { tone: "bad", text: "Failed. It will not be tried again unless someone retries it", at: job.failedAt };
  const inItsQueue = { queue: [job.queue] };
  if (state === "running") {
    const running = await queue.whereRunning(job.id, inItsQueue);
    return {
      tone: "busy",
      text: running ? `Started running on ${running.host}` : "Running now",
      at: running?.startedAt,
    };
  }
  const { pauses } = await queue.conditions(inItsQueue);
  if (pauses.length > 0) return { tone: "warn", text: "Waiting, because its queue is paused" };
  const [hold] = await queue.holdsOn(job);
  if (hold)
    return {
      tone: "warn",
      text: "On hold, and kept until this is mended",
      detail: `${sentence(hold.reason)} ${hold.advice}`,
    };
  if (state === "delayed") {
    const detail = givesUpAt !== undefined && html`If it is still refused ${when(givesUpAt)}, it is given up.`;
    return { tone: "busy", text: job.errors ? "Will be tried again" : "Will run", at: dueAt(job), detail };
  }
  // Only the front of the line is read, so a job that is further back is given no time.
  const { jobs: front } = await readJobs(queue, {
    state: "pending",
    task: job.taskName,
    limit: PAGE_SIZE,
    ...inQueue(params),
  });
  const place = front.find((listed) => listed.job.id === job.id);
  if (!place && front.length === PAGE_SIZE)
    return { tone: "busy", text: `Waiting its turn, behind at least ${PAGE_SIZE} other jobs` };
  const at = place?.rateLimitedUntil;
  return {
    tone: "busy",
    text: at === undefined ? "Waiting for the next run" : "Waiting its turn under the rate limit",
    at,
  };
}

function timelineItem({ tone, text, at, detail }: TimelineEntry): Html {
  return html`<li>${mark(tone)}<div><p><b>${text}</b></p>${at !== undefined && html`<p>${whenExactly(at)}</p>`}${detail && html`<p class="reply">${detail}</p>`}</div></li>`;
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
