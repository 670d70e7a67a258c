// A notice as a mail. It is plain text alone, so nothing that a job printed can become markup.
import { plural, printable } from "../../util/text.js";
import type { Report, ReportedJob } from "./report.js";

export interface NoticeText {
  readonly subject: string;
  readonly text: string;
}

/** The data of the mail's job. The header keeps an out-of-office reply from coming back. */
export function mailData(to: readonly string[], { subject, text }: NoticeText): string {
  return JSON.stringify({ email: to, subject, text, headers: { "Auto-Submitted": "auto-generated" } });
}

/** `command` gives a jobq command as the reader would type it for this queue. */
export function noticeText(report: Report, command: (words: string) => string): NoticeText {
  const { summary, host, failed, done, moreFailed, moreDone } = report;
  const paragraphs = [
    ...failed.map((job) => describe("Failed", job)),
    moreFailed > 0 && `Beyond these, ${plural(moreFailed, "job")} failed.`,
    failed.length + moreFailed > 0 &&
      [
        `Failed jobs are kept on ${host}.`,
        `To see them:      ${command("list --state failed")}`,
        `To run one again: ${command("retry ID")}`,
      ].join("\n"),
    ...done.map((job) => describe("Done", job)),
    moreDone > 0 && `Beyond these, ${plural(moreDone, "job")} succeeded.`,
  ];
  return { subject: `[jobq on ${host}] ${summary}`, text: `${paragraphs.filter(Boolean).join("\n\n")}\n` };
}

function describe(outcome: string, job: ReportedJob): string {
  const fields = {
    Schedule: job.scheduledBy,
    Step: job.step && `${job.step}${job.notRun?.length ? `; not run: ${job.notRun.join(", ")}` : ""}`,
    To: job.recipients?.join(", "),
    At: job.finishedAt,
    Error: job.error,
  };
  const output =
    job.output
      ?.trimEnd()
      .replaceAll("\t", "    ")
      .split(/\r\n|[\r\n]/) ?? [];
  return [
    `${outcome}: ${job.taskName} (${job.id})`,
    ...Object.entries(fields).flatMap(([label, value]) => (value ? `  ${label}: ${value}` : [])),
    ...(output.some(Boolean) ? ["  The end of its output:", ...output.map((line) => `  | ${line}`)] : []),
  ]
    .map(printable)
    .join("\n");
}
