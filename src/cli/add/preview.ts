import { formatEntry } from "../../codec/entry.js";
import { isMailTask } from "../../mail/index.js";
import { type JobRecord, restingState } from "../../model/job.js";
import { isObject } from "../../util/objects.js";
import { plural, printable } from "../../util/text.js";
import { isoTime } from "../../util/time.js";
import { print, printJsonText } from "../output/streams.js";

const MAIL_LABELS = {
  smtpAccount: "Account",
  from: "From",
  email: "To",
  cc: "Cc",
  bcc: "Bcc",
  replyTo: "Reply-To",
  bounceTo: "Bounces to",
  subject: "Subject",
};

/** `--dry-run`: the first job and the count. */
export function preview(jobs: readonly JobRecord[], asJson: boolean): void {
  const [first] = jobs;
  if (asJson) {
    const entry = first ? formatEntry(first, restingState(first, Date.now())).trimStart() : "null";
    printJsonText(`{\n  "count": ${jobs.length},\n  "first": ${entry}\n}`);
    return;
  }
  if (first) print(describe(first).map(printable).join("\n"));
  print(`Dry run: ${plural(jobs.length, "job")} would be queued${jobs.length > 1 ? ", and this is the first" : ""}`);
  if (jobs.some(({ key }) => key !== undefined)) print("A dry run does not look keys up, so fewer may be queued");
}

function describe(job: JobRecord): string[] {
  const lines = [`Task: ${job.taskName}`, `Queue: ${job.queue}`];
  if (job.availableAt !== undefined) lines.push(`Due: ${isoTime(job.availableAt)}`);
  if (job.expiresAt !== undefined) lines.push(`Expires: ${isoTime(job.expiresAt)}`);
  if (job.key !== undefined) lines.push(`Key: ${job.key}`);
  const mail: unknown = isMailTask(job.taskName) && JSON.parse(job.data);
  return [...lines, ...(isObject(mail) ? describeMail(mail) : [`Data: ${job.data}`]), ""];
}

function describeMail(mail: Record<string, unknown>): string[] {
  const fields = Object.entries(MAIL_LABELS).map(([field, label]) => [label, mail[field]]);
  const attachments = [mail.attachments]
    .flat()
    .filter(isObject)
    .map(({ filename }) => ["Attachment", filename]);
  const headers = [...fields, ...Object.entries(mail.headers ?? {}), ...attachments].filter(
    ([, value]) => value !== undefined,
  );
  const bodies = [mail.message, mail.text].filter((body) => typeof body === "string");
  return [
    ...headers.map(([label, value]) => `${label}: ${[value].flat().join(", ")}`),
    ...bodies.flatMap((body) => ["", ...body.trimEnd().replaceAll("\t", "  ").split(/\r?\n/)]),
  ];
}
