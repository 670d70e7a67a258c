// Why a job that is neither running nor failed has not run yet. A mailing waits for the same reason as its next mail.
import { html } from "hono/html";
import { dueAt, type ForecastJob } from "../../index.js";
import { inQueue, type Visit } from "../context.js";
import { type Content, type Label, PAGE_SIZE, when } from "./html.js";
import { readJobs } from "./job-list.js";
import { sentence } from "./words.js";

export interface Wait {
  readonly label: Label;
  readonly text: string;
  /** When the wait ends, if that is known. */
  readonly at?: number;
  readonly detail?: Content;
}

const WAITING: Label = { text: "Waiting", tone: "busy" };

export async function waitOf({ queue, params }: Visit, { job, state, givesUpAt }: ForecastJob): Promise<Wait> {
  const { pauses, lastRunAt } = await queue.conditions({ queue: [job.queue] });
  if (pauses.length > 0)
    return { label: { text: "Paused", tone: "warn" }, text: "Waiting, because its queue is paused" };
  const [hold] = await queue.holdsOn(job);
  if (hold)
    return {
      label: { text: "On hold", tone: "warn" },
      text: "On hold, and kept until this is mended",
      detail: `${sentence(hold.reason)} ${hold.advice}`,
    };
  if (state === "delayed") {
    const at = dueAt(job);
    if (!job.errors) return { label: { text: "Later", tone: "busy" }, text: "Will run", at };
    const detail = givesUpAt !== undefined && html`If it is still refused ${when(givesUpAt)}, it is given up.`;
    return { label: { text: "Will retry", tone: "warn" }, text: "Will be tried again", at, detail };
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
    return { label: WAITING, text: `Waiting its turn, behind at least ${PAGE_SIZE} other jobs` };
  const at = place?.rateLimitedUntil;
  if (at !== undefined) return { label: WAITING, text: "Waiting its turn under the rate limit", at };
  const detail =
    lastRunAt === undefined ? "The queue has not been run yet." : html`The queue was last run ${when(lastRunAt)}.`;
  return { label: WAITING, text: "Waiting for the next run", detail };
}
