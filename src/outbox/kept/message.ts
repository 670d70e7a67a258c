// A job's mail, for showing. Nothing is sent.
import { hostname } from "node:os";
import { loadView, type MailView, type SentMessage } from "../../mail/index.js";
import type { HistoryEntry } from "../../model/history.js";
import type { JobRecord } from "../../model/job.js";
import { routeOf } from "../../model/route.js";
import { exactDuration } from "../../util/duration.js";
import { InputError } from "../../util/errors.js";
import type { MailConnection } from "../connection.js";

export async function emlOf(
  connection: MailConnection,
  job: JobRecord | HistoryEntry,
): Promise<Uint8Array | undefined> {
  if (!("data" in job)) return job.recipients && keptMessage(connection, job).eml;
  return routeOf(connection.tasks, job)?.message?.(job);
}

export async function mailOf(connection: MailConnection, job: JobRecord | HistoryEntry): Promise<MailView | undefined> {
  const eml = await emlOf(connection, job);
  return eml && (await loadView()).decodeMail(eml);
}

/** Throws an InputError that says why, if the message is not kept. */
export function keptMessage(
  { tasks, settings }: MailConnection,
  job: Pick<JobRecord, "id" | "createdAt">,
): SentMessage {
  const message = tasks.keptMail.find(job);
  if (message) return message;
  const advice =
    settings.keepMail === undefined
      ? `To keep sent mail from now on, add "keepMail": "30d" to ${settings.configPath}`
      : `Sent mail, apart from jobq's own notices, is kept for ${exactDuration(settings.keepMail)}, on the machine that sent it. This is ${hostname()}.`;
  throw new InputError(`the message of ${job.id} is not kept`, advice);
}
