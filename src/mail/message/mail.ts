import { type Fields, textField } from "../../codec/fields.js";
import { InputError } from "../../model/errors.js";
import { unlessThrows } from "../../util/errors.js";
import { isObject } from "../../util/objects.js";
import { plural } from "../../util/text.js";
import {
  authorOf,
  type FinishedMail,
  isFinished,
  readEnvelopeAddresses,
  readFinished,
  subjectOf,
} from "../finished/mail.js";
import { type Mailbox, mailboxKey, readMailbox, readMailboxes } from "./address.js";
import { type Attachment, type Header, readAttachments, readHeaders, refuseNearMisses } from "./fields.js";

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
}

const FIELDS = [
  "email",
  "cc",
  "bcc",
  "replyTo",
  "from",
  "bounceTo",
  "subject",
  "message",
  "text",
  "headers",
  "attachments",
  "smtpAccount",
];
const OTHER_NAMES = { to: "email", html: "message", body: "message", attach: "attachments" };
const MAX_RECIPIENTS = 10_000;
const REQUIRED = 'A mail needs "email" (or "cc" or "bcc"), "subject", and "message" (HTML) or "text".';

/** Throws an InputError that names the field or address at fault. */
export function readMail(data: string): Mail | FinishedMail {
  const fields: unknown = JSON.parse(data);
  if (!isObject(fields)) throw new InputError("a mail's data must be a JSON object", REQUIRED);
  if (!isFinished(fields)) return readComposed(fields);
  const mail = readFinished(fields);
  limitRecipients(mail.to.length);
  return mail;
}

function readComposed(fields: Fields): Mail {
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
  };
  const recipients = mail.to.length + mail.cc.length + mail.bcc.length;
  limitRecipients(recipients);
  const missing = [
    recipients === 0 && '"email"',
    !mail.subject && '"subject"',
    !mail.message && !mail.text && '"message" or "text"',
  ].filter(Boolean);
  if (missing.length > 0) throw new InputError(`the mail has no ${missing.join(", no ")}`, REQUIRED);
  return mail;
}

function limitRecipients(recipients: number): void {
  if (recipients <= MAX_RECIPIENTS) return;
  throw new InputError(
    `the mail has ${plural(recipients, "recipient")}, and the limit is ${plural(MAX_RECIPIENTS, "recipient")}`,
    "Split the list, or give each recipient a mail of their own with --csv.",
  );
}

/** Everyone who is to get the mail, once each. */
export function recipientsOf({ to, cc, bcc }: Pick<Mail, "to" | "cc" | "bcc">): Mailbox[] {
  return distinct([...to, ...cc, ...bcc]);
}

export function distinct(mailboxes: readonly Mailbox[]): Mailbox[] {
  const byKey = new Map<string, Mailbox>();
  for (const mailbox of mailboxes) {
    if (!byKey.has(mailboxKey(mailbox))) byKey.set(mailboxKey(mailbox), mailbox);
  }
  return [...byKey.values()];
}

/** The recipients in a job's data, leaving out any field that cannot be read. */
export function mailboxesIn(data: string): Mailbox[] {
  const fields = fieldsIn(data);
  const reader = isFinished(fields) ? readEnvelopeAddresses : readMailboxes;
  const read = (name: string): Mailbox[] => unlessThrows(() => reader(fields[name], name)) ?? [];
  return recipientsOf({ to: read("email"), cc: read("cc"), bcc: read("bcc") });
}

/** The same as bare addresses. */
export function recipientsIn(data: string): string[] {
  return mailboxesIn(data).map(({ address }) => address);
}

/** Whom a job's mail is from. Undefined if it leaves that to SMTP_FROM, or if it cannot be read. */
export function senderIn(data: string): Mailbox | undefined {
  const fields = fieldsIn(data);
  return unlessThrows(() => (isFinished(fields) ? authorOf(readFinished(fields)) : readMailbox(fields.from, "from")));
}

/** Undefined if it cannot be read. */
export function subjectIn(data: string): string | undefined {
  const fields = fieldsIn(data);
  return unlessThrows(() => (isFinished(fields) ? subjectOf(readFinished(fields).eml) : textField(fields, "subject")));
}

function fieldsIn(data: string): Fields {
  return Object(unlessThrows(() => JSON.parse(data)));
}
