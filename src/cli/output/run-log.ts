import { isSavedReply } from "../../mail/index.js";
import { isJobqError } from "../../model/errors.js";
import type { JobQueue } from "../../queue/job-queue.js";
import type { JobEvent, ScheduleEvent } from "../../queue/run/events.js";
import { formatDuration } from "../../util/duration.js";
import { unlessThrows } from "../../util/errors.js";
import { plural, printable, shorten } from "../../util/text.js";
import { isoTime } from "../../util/time.js";
import type { RunResult } from "../../worker/run.js";
import { explainHold } from "./conditions.js";
import { COLOUR_OF, type Paint } from "./format.js";
import type { ProgressLine } from "./progress.js";
import { complain, print, printToStderr } from "./streams.js";

const LONGEST_RECIPIENTS = 200;

/** One timestamped line for each job. When `quiet`, only failed jobs are logged, on stderr. */
export class RunLog {
  readonly #paint: Paint;
  readonly #progress: ProgressLine;
  readonly #quiet: boolean;
  readonly #startedAt = Date.now();

  constructor(queue: JobQueue, paint: Paint, progress: ProgressLine, quiet: boolean) {
    this.#paint = paint;
    this.#progress = progress;
    this.#quiet = quiet;
    queue
      .on("done", (job) => this.#job("done", job, job.reply))
      .on("retried", (job) => {
        const wait = formatDuration(Math.max(0, Number(job.retryAt) - Date.now()));
        this.#job("retried", job, `${job.error} (attempt ${job.attempts}; the next is in ${wait})`);
      })
      .on("failed", (job) => this.#job("failed", job, job.error))
      .on("lost", (job) =>
        this.#job("lost", job, "its lease ran out or it was taken away, so this result was not stored"),
      )
      .on("held", (hold) => progress.above(() => explainHold(hold)))
      .on("requeued", (ids) => complain(`queued again, since the refusal was not their fault: ${ids.join(" ")}`))
      .on("disconnected", (error) => complain(error.message, "Stored jobs are safe. This run keeps trying."))
      .on("reloaded", () => quiet || log(`${timestamp()} reloaded the settings`))
      .on("reloadFailed", (error) =>
        complain(error.message, "This run keeps its earlier settings until that is mended."),
      )
      .on("scheduled", (event) => this.#occurrence(event))
      .on("warning", (error) => complain(error.message, isJobqError(error) ? error.advice : undefined))
      .on("reconnected", () => complain("the queue can be reached again"));
  }

  summary({ done, retried, failed }: RunResult): void {
    if (this.#quiet) return;
    const took = formatDuration(Math.max(0, Date.now() - this.#startedAt));
    log(
      `${timestamp()} ${plural(done + retried + failed, "job")} in ${took}: ${done} done, ${retried} to retry, ${failed} failed`,
    );
  }

  #occurrence({ name, outcome, dueAt, id }: ScheduleEvent): void {
    const details = {
      added: id,
      skipped: `the previous one, ${id}, is still waiting or running`,
      missed: 'no run came in time, and "catchUp" is off',
    };
    const text = printable(`the schedule "${name}" for ${timestamp(Number(dueAt))}: ${details[outcome]}`);
    if (!this.#quiet) this.#progress.above(() => log(`${timestamp()} ${outcome.padEnd(7)} ${text}`));
    else if (outcome !== "added") printToStderr(`${timestamp()} ${outcome} ${text}`);
  }

  #job(outcome: string, { id, taskName, recipients }: JobEvent, detail: string | undefined): void {
    if (this.#quiet && outcome !== "failed") return;
    const to = recipients?.length ? ` to ${shorten(recipients.join(", "), LONGEST_RECIPIENTS)}` : "";
    const text = printable(`${id} ${taskName}`.trim() + to + (detail ? `: ${detail}` : ""));
    if (this.#quiet) printToStderr(`${timestamp()} ${outcome} ${text}`);
    else
      this.#progress.above(() => log(`${timestamp()} ${this.#paint(COLOUR_OF[outcome], outcome.padEnd(7))} ${text}`));
    this.#progress.advance();
  }
}

function timestamp(at: number = Date.now()): string {
  return `${isoTime(at).slice(0, 19)}Z`;
}

function log(line: string): void {
  // A log that is closed or full must not stop the jobs.
  unlessThrows(() => print(line));
}

/** A quiet run logs no mail that went well, but on a server a forgotten SMTP_SAVE_TO must not go unnoticed. */
export function warnOfSavedMail(queue: JobQueue): void {
  let hasWarned = false;
  queue.on("done", ({ reply }) => {
    if (hasWarned || !isSavedReply(reply)) return;
    hasWarned = true;
    complain("SMTP_SAVE_TO is set, so mail is saved and not sent", "jobq history names the files.");
  });
}
