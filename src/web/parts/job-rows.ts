// Stored and finished jobs, brought to the one shape in which lists show them.
import { html } from "hono/html";
import { dueAt, type ForecastJob, type HistoryEntry, isJobqError, type JobQuery } from "../../index.js";
import { printable, shellWord, shorten } from "../../util/text.js";
import type { Queue } from "../context.js";
import { type Html, type Label, when } from "./html.js";
import { plainCause, sentence } from "./words.js";

export interface ListRow {
  readonly id: string;
  readonly taskName: string;
  readonly queue: string;
  /** Whom a mail is for, or else the task. */
  readonly title: string;
  readonly subtitle: string | undefined;
  readonly label: Label;
  readonly problem: string | undefined;
  readonly time: Html;
  readonly isSelectable: boolean;
}

export const STATE_LABELS = {
  running: { text: "Running", tone: "busy" },
  pending: { text: "Waiting", tone: "plain" },
  delayed: { text: "Later", tone: "plain" },
  failed: { text: "Failed", tone: "bad" },
  done: { text: "Done", tone: "good" },
  removed: { text: "Removed", tone: "plain" },
  planned: { text: "Not started", tone: "plain" },
  queued: { text: "In the queue", tone: "plain" },
} satisfies Record<string, Label>;

const LONGEST_TEXT = 160;

/** `isPartial` says that the backend could not list all that the query asked for. */
export async function readJobs(queue: Queue, query: JobQuery): Promise<{ jobs: ForecastJob[]; isPartial: boolean }> {
  const jobs: ForecastJob[] = [];
  try {
    for await (const listed of queue.records({ ...query, skipAttachments: true })) jobs.push(listed);
    return { jobs, isPartial: false };
  } catch (error) {
    if (!isJobqError(error, "UNSUPPORTED")) throw error;
    return { jobs, isPartial: true };
  }
}

export function rowOfStored(queue: Queue, { job, state, rateLimitedUntil }: ForecastJob): ListRow {
  const recipients = queue.recipientsOf(job);
  const error = job.errors?.at(-1)?.message;
  let label: Label = STATE_LABELS[state];
  if (state === "pending" || state === "delayed") {
    if (job.postponed && job.postponed.cause !== "rateLimit") label = { text: "On hold", tone: "warn" };
    else if (error && job.attempts > 0) label = { text: "Will retry", tone: "warn" };
  }
  const startsAt = rateLimitedUntil ?? (state === "delayed" ? dueAt(job) : undefined);
  let time = html`Added ${when(job.createdAt)}`;
  if (job.failedAt !== undefined) time = html`Failed ${when(job.failedAt)}`;
  else if (startsAt !== undefined) time = html`Due ${when(startsAt)}`;
  return {
    id: job.id,
    taskName: job.taskName,
    queue: job.queue,
    title: titleOf(job.taskName, recipients),
    subtitle: brief(queue, queue.subjectOf(job) ?? queue.commandOf(job)?.command.map(shellWord).join(" ") ?? job.key),
    label,
    problem: label.tone === "bad" || label.tone === "warn" ? problemOf(queue, error, recipients) : undefined,
    time,
    isSelectable: state !== "running",
  };
}

/** Only a failed job that is still stored can be retried or removed. */
export function rowOfFinished(queue: Queue, entry: HistoryEntry, isStored = false): ListRow {
  const { id, taskName, recipients, state } = entry;
  let label: Label = STATE_LABELS[state];
  if (state === "done" && recipients) label = { text: "Sent", tone: "good" };
  else if (state === "failed" && entry.delivered?.length) label = { text: "Partly sent", tone: "warn" };
  return {
    id,
    taskName,
    queue: entry.queue,
    title: titleOf(taskName, recipients),
    subtitle: brief(queue, entry.command ?? entry.mailing ?? entry.key ?? entry.scheduledBy),
    label,
    problem: state === "failed" ? problemOf(queue, entry.errors?.at(-1)?.message, recipients) : undefined,
    time: when(entry.finishedAt),
    isSelectable: isStored,
  };
}

function titleOf(taskName: string, [first, ...others]: readonly string[] = []): string {
  if (first === undefined) return printable(taskName) || "Unreadable job";
  return printable(others.length > 0 ? `${first} and ${others.length} more` : first);
}

function problemOf(
  queue: Queue,
  error: string | undefined,
  recipients: readonly string[] | undefined,
): string | undefined {
  const cause = recipients && plainCause(error);
  return cause ? sentence(cause) : brief(queue, error);
}

/** Secrets are hidden first, since one that was cut in two would no longer be known. */
function brief(queue: Queue, text: string | undefined): string | undefined {
  return text && printable(shorten(queue.hideSecrets(text), LONGEST_TEXT));
}
