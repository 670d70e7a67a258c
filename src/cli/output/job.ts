import { formatEntry } from "../../codec/entry.js";
import type { ForecastJob } from "../../jobs/view/forecast.js";
import type { MailView } from "../../mail/index.js";
import type { HistoryEntry } from "../../model/history.js";
import type { JobRecord } from "../../model/job.js";
import { MEGABYTE, megabytes } from "../../model/limits.js";
import type { JobQueue } from "../../queue/job-queue.js";
import { UsageError } from "../../util/errors.js";
import { plural, printable } from "../../util/text.js";
import type { Paint } from "./format.js";
import { isTerminal, print, printBytes, printJsonText } from "./streams.js";

/** These say only how the body is encoded, and the body is shown decoded. */
const ENCODING_HEADER = /^(mime-version|content-(type|transfer-encoding))$/i;

/** One job as JSON. The entry is written as text, so that its data comes out exactly as it went in. */
export function printEntry({ job, state, ...forecast }: ForecastJob): void {
  printJsonText(formatEntry(job, state, forecast).replace(/(^|\n) {2}/g, "$1"));
}

/** A mail as a person reads it: its headers, its attachments, and then its text. */
export function mailLines({ headers, text, attachments }: MailView, paint: Paint): string[] {
  const line = (name: string, value: string): string => `${paint("bold", `${name}:`)} ${printable(value)}`;
  return [
    ...headers.filter(({ name }) => !ENCODING_HEADER.test(name)).map(({ name, value }) => line(name, value)),
    ...attachments.map(({ filename, contentType, content }) =>
      line("Attachment", `${filename ?? contentType} (${sizeOf(content.length)})`),
    ),
    "",
    printableLines(text.trimEnd()),
  ];
}

/** `--eml`: the exact bytes, unless a terminal would obey some of them. */
export async function printEml(queue: JobQueue, job: JobRecord | HistoryEntry): Promise<void> {
  const eml = await queue.emlOf(job);
  if (!eml) throw new UsageError(`--eml prints a mail, and the task "${job.taskName}" sends none`);
  if (isTerminal("stdout")) print(printableLines(Buffer.from(eml).toString().trimEnd()));
  else printBytes(eml);
}

function printableLines(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(/[^\n\t]+/g, printable);
}

function sizeOf(bytes: number): string {
  if (bytes < 1024) return plural(bytes, "byte");
  return bytes < MEGABYTE ? `${Number((bytes / 1024).toFixed(1))} KB` : megabytes(bytes);
}
