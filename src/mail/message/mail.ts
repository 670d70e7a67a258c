import { type Fields, textField } from "../../codec/fields.js";
import { InputError } from "../../model/errors.js";
import { isObject } from "../../util/objects.js";
import { plural } from "../../util/text.js";
import { type Mailbox, mailboxKey, readMailbox, readMailboxes } from "./address.js";
import { type Attachment, readAttachments } from "./attachments.js";
import { type Header, readHeaders } from "./headers.js";
import { refuseNearMisses } from "./near-misses.js";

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
];
const OTHER_NAMES = { to: "email", html: "message", body: "message", attach: "attachments" };
const MAX_RECIPIENTS = 10_000;
const REQUIRED = 'A mail needs "email" (or "cc" or "bcc"), "subject", and "message" (HTML) or "text".';

/** Throws an InputError that names the field or address at fault. */
export function readMail(data: string): Mail {
  const fields: unknown = JSON.parse(data);
  if (!isObject(fields)) throw new InputError("a mail's data must be a JSON object", REQUIRED);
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
  if (recipients > MAX_RECIPIENTS) {
    throw new InputError(
      `the mail has ${plural(recipients, "recipient")}, and the limit is ${plural(MAX_RECIPIENTS, "recipient")}`,
      "Split the list, or give each recipient a mail of their own with --csv.",
    );
  }
  const missing = [
    recipients === 0 && '"email"',
    !mail.subject && '"subject"',
    !mail.message && !mail.text && '"message" or "text"',
  ].filter(Boolean);
  if (missing.length > 0) throw new InputError(`the mail has no ${missing.join(", no ")}`, REQUIRED);
  return mail;
}

/** Everyone who is to get the mail, once each. */
export function recipientsOf({ to, cc, bcc }: Pick<Mail, "to" | "cc" | "bcc">): Mailbox[] {
  const byKey = new Map<string, Mailbox>();
  for (const mailbox of [...to, ...cc, ...bcc]) {
    if (!byKey.has(mailboxKey(mailbox))) byKey.set(mailboxKey(mailbox), mailbox);
  }
  return [...byKey.values()];
}

/** The bare addresses in a job's data, leaving out any field that cannot be read. */
export function recipientsIn(data: string): string[] {
  const fields = unlessBad<Fields | null>(() => JSON.parse(data));
  const read = (name: string): Mailbox[] => unlessBad(() => readMailboxes(fields?.[name], name)) ?? [];
  return recipientsOf({ to: read("email"), cc: read("cc"), bcc: read("bcc") }).map(({ address }) => address);
}

function unlessBad<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
