// All that has happened to a job, oldest first, and then where it stands.
import { html } from "hono/html";
import {
  type Delivery,
  type FoundJob,
  type HistoryEntry,
  isHopeless,
  isReturned,
  type JobDetails,
  type TimelineEvent,
  wasKilled,
  wentOut,
} from "../../index.js";
import { groupBy } from "../../util/group.js";
import { link, type Visit } from "../context.js";
import { DELIVERY_LABELS } from "./deliveries.js";
import { type Content, card, type Html, mark, type Tone, whenExactly } from "./html.js";
import { waitOf } from "./waiting.js";

interface TimelineEntry {
  readonly tone: Tone;
  readonly text: Content;
  readonly at?: number;
  readonly detail?: Content;
}

const EVENTS: Record<TimelineEvent["event"], string> = {
  edited: "Edited",
  retried: "Retried by hand",
  removed: "Removed from the queue",
  replaced: "Replaced by a newer job with the same key",
  resent: "Made as a new copy of",
  killed: "Stopped",
  forgotten: "A forgotten person was taken off the mail",
  removedByEdit: "Removed by an edit of the queue's file",
  returnedByEdit: "Brought back by an edit of the queue's file",
};

export async function timelineCard(visit: Visit, { stored, finished }: FoundJob): Promise<Html> {
  const { createdAt, errors = [], timeline = [] } = stored ? stored.job : finished;
  const { deliveries = [] } = stored ? stored.delivery : finished;
  const attempts = errors.map(
    ({ at, message, code }): TimelineEntry => ({
      tone: "warn",
      text: wasKilled(code) ? "Someone asked for it to stop" : "An attempt did not succeed",
      at,
      detail: message,
    }),
  );
  const entries: TimelineEntry[] = [
    { tone: "plain", text: "Added to the queue", at: createdAt },
    ...deliveryEntries(deliveries),
    ...attempts,
    ...(finished ? endEntries(finished) : []),
    // A kill is among the attempts already.
    ...timeline.flatMap((event) => (event.event === "killed" ? [] : eventEntry(visit, event))),
  ];
  entries.sort((a, b) => (a.at ?? 0) - (b.at ?? 0));
  if (stored) entries.push(await currentEntry(visit, stored));
  return card("timeline", "Timeline", html`<ol class="timeline">${entries.map(timelineItem)}</ol>`);
}

/** One entry for all who were sent the mail at one moment, and likewise for reports. A refusal is an attempt's error. */
function deliveryEntries(deliveries: readonly Delivery[]): TimelineEntry[] {
  const dated = deliveries.filter((own) => own.at !== undefined && (wentOut(own) || own.state === "skipped"));
  return [...groupBy(dated, ({ state, at }) => `${state} ${at}`).values()].map((group) => {
    const { state, at } = group[0] as Delivery;
    const { text, tone } = DELIVERY_LABELS[state];
    return {
      tone,
      at,
      text: `${text}${state === "sent" ? " to" : ":"} ${group.map(({ address }) => address).join(", ")}`,
    };
  });
}

function eventEntry({ params }: Visit, { at, event, corrections = [], of }: TimelineEvent): TimelineEntry {
  const changes = corrections.map(({ address, to }) =>
    to.length > 0 ? `${address} was corrected to ${to.join(", ")}.` : `${address} was taken off the mail.`,
  );
  const original = of && html` <a href="${link("job", { id: of, queue: params.get("queue") })}">an earlier mail</a>`;
  return { tone: "plain", text: [EVENTS[event], original], at, detail: changes.join("\n") };
}

/** A sent mail's end is told by its deliveries, and a removal by its event. */
function endEntries({ state, finishedAt: at, deliveries, errors, timeline }: HistoryEntry): TimelineEntry[] {
  if (state === "removed") return timeline ? [] : [{ tone: "plain", text: EVENTS.removed, at }];
  if (state === "done") return deliveries ? [] : [{ tone: "good", text: "Done", at }];
  const since = timeline?.at(-1)?.event === "removed" ? "" : ", and has since left the queue";
  const isStopped = wasKilled(errors?.at(-1)?.code);
  return [isStopped ? { tone: "plain", text: `Stopped${since}`, at } : { tone: "bad", text: `Failed${since}`, at }];
}

async function currentEntry(visit: Visit, stored: JobDetails): Promise<TimelineEntry> {
  const { job, state } = stored;
  if (state === "running") {
    const running = await visit.queue.whereRunning(job.id, { queue: [job.queue] });
    return {
      tone: "busy",
      text: running ? `Started running on ${running.host}` : "Running now",
      at: running?.startedAt,
    };
  }
  const at = job.failedAt;
  if (job.expiresAt !== undefined && isHopeless(job)) {
    const detail = "For the admin: jobq edit --expires gives it more time.";
    return { tone: "bad", text: "Expired, so it cannot be tried again", at: job.expiresAt, detail };
  }
  if (isReturned(job))
    return { tone: "plain", text: "This is an old copy of the job. It will not run unless someone retries it", at };
  if (state === "failed" && wasKilled(job.errors?.at(-1)?.code))
    return { tone: "plain", text: "Stopped. It will not run again unless someone retries it", at };
  if (state === "failed")
    return { tone: "bad", text: "Failed. It will not be tried again unless someone retries it", at };
  const { label, ...wait } = await waitOf(visit, stored);
  return { tone: label.tone, ...wait };
}

function timelineItem({ tone, text, at, detail }: TimelineEntry): Html {
  return html`<li>${mark(tone)}<div><p><b>${text}</b></p>${at !== undefined && html`<p>${whenExactly(at)}</p>`}${detail && html`<p class="reply">${detail}</p>`}</div></li>`;
}
