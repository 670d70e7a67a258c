import { InputError } from "../../model/errors.js";
import type { JobRecord } from "../../model/job.js";
import type { Variables } from "../../model/task.js";
import type { Aliases } from "../finished/aliases.js";
import { type Mailbox, readMailbox } from "../message/address.js";
import { readMail } from "../message/mail.js";
import type { RelayFeatures } from "../smtp/connection.js";
import { type OutgoingMail, outgoingMail } from "./outgoing.js";
import { readProgress } from "./progress.js";

/** For a message that no relay is going to carry. */
export const CAPABLE_RELAY: RelayFeatures = { utf8: true, eightBit: true, largestMessage: Number.POSITIVE_INFINITY };
const UNSET = "sender@smtp-from.invalid";
const NO_SENDER: Mailbox = { name: "SMTP_FROM is not set", address: UNSET, smtpAddress: UNSET };

/** The message that an attempt would send now, less its DKIM signature. It needs no working settings. */
export function previewOf(job: JobRecord, variables: Variables, aliases: Aliases): Promise<Buffer> {
  const mail = outgoingMail(job, readMail(job.data), { from: defaultSender(variables) }, aliases) as OutgoingMail;
  return mail.render(readProgress(job) ?? mail.identity, CAPABLE_RELAY);
}

function defaultSender({ SMTP_FROM }: Variables): Mailbox {
  try {
    return readMailbox(SMTP_FROM, "SMTP_FROM") ?? NO_SENDER;
  } catch (error) {
    if (error instanceof InputError) return NO_SENDER;
    throw error;
  }
}
