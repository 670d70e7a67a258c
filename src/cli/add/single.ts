import { parseJson } from "../../codec/json/syntax.js";
import { withMembers } from "../../codec/json/values.js";
import { EMAIL_TASK, isMailTask } from "../../mail/index.js";
import { isJobqError, UsageError, withErrorLocation } from "../../model/errors.js";
import type { JobRecord } from "../../model/job.js";
import { draftJob, draftPayload } from "../../queue/add/draft.js";
import { Job } from "../../queue/job.js";
import type { Connection } from "../../queue/wiring/connection.js";
import { complain, isTerminal } from "../output/streams.js";
import { withPrompt } from "../prompt.js";
import type { AddFlags } from "./flags.js";
import { readJsonFlag } from "./input.js";
import { mailFields } from "./mail.js";

/** Any of `others` will do in place of `field`. */
const REQUIRED = [
  { field: "email", others: ["cc", "bcc"], flag: "--to", question: "Recipient email: " },
  { field: "subject", others: [], flag: "--subject", question: "Subject: " },
  { field: "message", others: ["text"], flag: "--message", question: "Message (HTML or plain text): " },
];

/** `add --task`, with `--data`, the mail flags, or both: then the flags win. */
export async function draftFromFlags(task: string, flags: AddFlags, connection: Connection): Promise<JobRecord> {
  const fields = await mailFields(flags);
  if (flags.data === undefined) {
    if (isMailTask(task)) await completeMail(fields, connection);
    return draftJob(new Job(task, fields), flags, connection);
  }
  const { text, place } = await readJsonFlag("--data", flags.data);
  const job = withErrorLocation(place, () => Job.fromJson(task, text));
  return draftJob(Object.keys(fields).length > 0 ? withFields(job, fields) : job, flags, connection);
}

export async function draftFromRaw(raw: string, flags: AddFlags, connection: Connection): Promise<JobRecord> {
  const { text, place } = await readJsonFlag("--raw", raw);
  const fields = withErrorLocation(place, () => parseJson(text));
  return draftPayload(text, fields, flags, connection);
}

function withFields(job: Job, fields: Record<string, unknown>): Job {
  const json = job.getTaskJson();
  if (!json.startsWith("{"))
    throw new UsageError("--data must be a JSON object to be combined with the flags of a mail");
  return Job.fromJson(job.getTaskName(), withMembers(json, fields));
}

/** Asks for what is missing on a terminal. Anywhere else, waiting for an answer would hang a script. */
async function completeMail(fields: Record<string, unknown>, connection: Connection): Promise<void> {
  const missing = REQUIRED.filter(({ field, others }) => ![field, ...others].some((name) => name in fields));
  if (missing.length === 0) return;
  if (!isTerminal("stdin")) {
    throw new UsageError(
      `${EMAIL_TASK} needs ${missing.map(({ field, flag }) => `${field} (${flag})`).join(", ")}`,
      "Nothing was queued. Give them as flags, or as JSON with --data.",
    );
  }
  await withPrompt(async (ask) => {
    for (const { field, question } of missing) {
      do fields[field] = await ask(question);
      while (!accepts(field, fields[field], connection));
    }
  });
}

function accepts(field: string, answer: unknown, { tasks }: Connection): boolean {
  const sample = { email: "a@example.com", subject: "-", message: "-", [field]: answer };
  try {
    tasks.find(EMAIL_TASK)?.check?.(JSON.stringify(sample));
    return true;
  } catch (error) {
    if (!isJobqError(error)) throw error;
    complain(error.message);
    return false;
  }
}
