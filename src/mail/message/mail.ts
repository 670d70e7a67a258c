// Reads and checks the fields of a mail that jobq composes.

import { type Mailbox, readMailbox, readMailboxes } from "../../codec/address/mailbox.js";
import { type Fields, textField } from "../../codec/fields.js";
import { InputError } from "../../util/errors.js";
import { listNamed } from "../unsubscribe.js";
import { type Attachment, readAttachments } from "./attachments.js";
import { ADDRESS_FIELDS, refuseNearMisses } from "./near-misses.js";
import { type Header, readHeaders } from "./user-headers.js";

/** A job's data, checked. It holds nothing but text, so it cannot point the sender at a file or a URL. */
export interface Mail {
  readonly from?: Mailbox;
  /** The envelope sender, if it is not the usual one. */
  readonly bounceTo?: Mailbox;
  readonly to: readonly Mailbox[];
  readonly cc: readonly Mailbox[];
  readonly bcc: readonly Mailbox[];
  readonly replyTo: readonly Mailbox[];
  readonly subject: string;
  /** At least one of these two is set. */
  readonly message?: string;
  readonly text?: string;
  readonly headers: readonly Header[];
  readonly attachments: readonly Attachment[];
  /** The mailing list from which the mail's only recipient can unsubscribe. */
  readonly list?: string;
}

const FIELDS = [...ADDRESS_FIELDS, "subject", "message", "text", "headers", "attachments", "smtpAccount"];
const OTHER_NAMES = { to: "email", html: "message", body: "message", attach: "attachments" };
export const REQUIRED_FIELDS = 'A mail needs "email" (or "cc" or "bcc"), "subject", and "message" (HTML) or "text".';

export function readComposed(fields: Fields): Mail {
  refuseNearMisses(fields, FIELDS, OTHER_NAMES);
  const mail: Mail = {
    from: readMailbox(fields.from, '"from"'),
    bounceTo: readMailbox(fields.bounceTo, '"bounceTo"'),
    to: readMailboxes(fields.email, '"email"'),
    cc: readMailboxes(fields.cc, '"cc"'),
    bcc: readMailboxes(fields.bcc, '"bcc"'),
    replyTo: readMailboxes(fields.replyTo, '"replyTo"'),
    subject: (textField(fields, "subject") ?? "").replace(/[\r\n]+/g, " ").trim(),
    message: textField(fields, "message") || undefined,
    text: textField(fields, "text") || undefined,
    headers: readHeaders(fields.headers),
    attachments: readAttachments(fields.attachments),
    list: fields.jobqList === undefined ? undefined : listNamed(fields.jobqList),
  };
  const missing = [
    mail.to.length + mail.cc.length + mail.bcc.length === 0 && '"email"',
    !mail.subject && '"subject"',
    !mail.message && !mail.text && '"message" or "text"',
  ].filter(Boolean);
  if (missing.length > 0) throw new InputError(`the mail has no ${missing.join(", no ")}`, REQUIRED_FIELDS);
  if (mail.list !== undefined && mail.to.length + mail.cc.length + mail.bcc.length > 1) {
    throw new InputError(
      "a mail of a list can have only one recipient, since its link unsubscribes that person",
      "Give each address a row of its own, and leave out cc and bcc.",
    );
  }
  return mail;
}
