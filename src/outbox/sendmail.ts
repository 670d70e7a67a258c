import { dataAsJson } from "../codec/data.js";
import { ADD_OPTIONS, type AddOptions, draftJob } from "../jobs/add/draft.js";
import type { Connection } from "../jobs/connection/connection.js";
import { loadSmtpSession, type SmtpPeer, SUBMISSION_OPTIONS, type Submission, submittedData } from "../mail/index.js";
import { EMAIL_TASK } from "../model/built-in-tasks.js";
import type { JobRecord } from "../model/job.js";
import { UsageError } from "../util/errors.js";
import { checkOptions } from "../util/objects.js";

export type SendmailOptions = Submission & AddOptions;
export type SmtpOptions = Pick<SendmailOptions, "smtpAccount" | "queue">;

export function draftMessage(message: Uint8Array | string, options: SendmailOptions, to: Connection): JobRecord {
  checkOptions(options, [...SUBMISSION_OPTIONS, ...ADD_OPTIONS], "sendmail");
  if (typeof message !== "string" && !(message instanceof Uint8Array))
    throw new UsageError("sendmail takes the message as a Buffer or as text");
  return draftJob(
    EMAIL_TASK,
    dataAsJson(EMAIL_TASK, submittedData(message, options, to.settings.aliases)),
    options,
    to,
  );
}

export async function acceptSmtp(
  peer: SmtpPeer,
  options: SmtpOptions,
  sendmail: (message: Uint8Array, options: SendmailOptions) => Promise<string>,
): Promise<void> {
  checkOptions(options, ["smtpAccount", "queue"], "acceptSmtp");
  const { SmtpSession } = await loadSmtpSession();
  await new SmtpSession(peer, (message, envelope) => sendmail(message, { ...options, ...envelope })).run();
}
