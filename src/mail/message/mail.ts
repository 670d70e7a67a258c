// Reads and checks the fields of a mail that jobq composes.

import { isAscii, type Mailbox, readMailbox, readMailboxes } from "../../codec/address/mailbox.js";
import { type Fields, nameField, textField } from "../../codec/fields.js";
import { InputError, unlessThrows, withErrorLocation } from "../../util/errors.js";
import { nearest } from "../../util/nearest.js";
import { isObject } from "../../util/objects.js";
import { byLines, shorten, showInvisible } from "../../util/text.js";
import { listNamed } from "../unsubscribe.js";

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
  /** The list that its one recipient can leave. */
  readonly list?: string;
}

export interface Header {
  readonly key: string;
  readonly value: string;
}

export interface Attachment {
  readonly filename: string;
  /** Base64. */
  readonly content: string;
  readonly contentType?: string;
  /** Makes it an inline part, which the HTML refers to as `cid:` and this. */
  readonly cid?: string;
}

const ADDRESS_FIELDS = ["email", "cc", "bcc", "replyTo", "from", "bounceTo"];
const FIELDS = [...ADDRESS_FIELDS, "subject", "message", "text", "headers", "attachments", "smtpAccount"];
const OTHER_NAMES = { to: "email", html: "message", body: "message", attach: "attachments" };
export const REQUIRED_FIELDS = 'A mail needs "email" (or "cc" or "bcc"), "subject", and "message" (HTML) or "text".';

const ATTACHMENT_FIELDS = ["filename", "content", "contentType", "cid"];
const OTHER_ATTACHMENT_NAMES = { contentid: "cid", mimetype: "contentType" };
const SHAPE = 'An attachment is { "filename", "content" }, with the content in base64; --attach FILE makes one.';
const MEDIA_TYPE = /^[\w.+-]+\/[\w.+-]+ *(;[ -~]*)?$/;

const FIELD_FOR_HEADER = new Map([
  ["to", "email"],
  ["cc", "cc"],
  ["bcc", "bcc"],
  ["from", "from"],
  ["reply-to", "replyTo"],
  ["subject", "subject"],
]);
const STRUCTURAL = /^(content-(type|transfer-encoding|disposition)|mime-version|resent-bcc)$/i;

/** RFC 5322, 2.1.1. A header can be folded only at its spaces. */
export const MAX_LINE_LENGTH = 998;
/** A link in angle brackets, as in RFC 2369, or a bare one. */
const LINK = /(?<=<)\s*(?:https?|ftp|mailto):[^<>]*(?=>)|\bhttps?:\/\/[^\s<>]+/gi;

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

/** Whether programs read the value, so that to encode or fold it like prose would break it. */
export function holdsLink({ key, value }: Header): boolean {
  return /^list-/i.test(key) || value.search(LINK) !== -1;
}

/** Providers read JSON from headers such as X-Mailgun-Variables. Its own escapes make it ASCII. Undefined for other text. */
export function asciiJson(value: string): string | undefined {
  if (!/^[{[]/.test(value) || unlessThrows(() => JSON.parse(value)) === undefined) return undefined;
  return value.replace(/[^\t -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function readHeaders(headers: unknown): Header[] {
  // PHP writes an empty map as [].
  if (headers === undefined || headers === null || (Array.isArray(headers) && headers.length === 0)) return [];
  if (!isObject(headers)) throw new InputError('"headers" must be an object such as { "X-Campaign": "spring" }');
  return Object.entries(headers).map(([key, value]) => readHeader(key, value));
}

function readHeader(key: string, given: unknown): Header {
  const fault = (what: string): InputError => new InputError(`the header "${showInvisible(shorten(key, 80))}" ${what}`);
  if (!/^[!-9;-~]{1,76}$/.test(key)) throw fault("needs a name of at most 76 ASCII characters, with no space or colon");
  const field = FIELD_FOR_HEADER.get(key.toLowerCase());
  if (field) throw fault(`comes from the "${field}" field, and cannot be set in "headers"`);
  if (/^return-path$/i.test(key))
    throw fault('is written on delivery; to choose where bounces go, use --bounce-to ("bounceTo")');
  if (STRUCTURAL.test(key)) throw fault('cannot be set in "headers"');
  if (typeof given !== "string" && !Number.isSafeInteger(given)) throw fault("must be text");
  const text = String(given).trim();
  if (/[^\P{Cc}\t]/u.test(text)) throw fault("has a line break or a control character in it");
  if (/^message-id$/i.test(key) && !isAscii(text)) throw fault("must be ASCII");
  const value = asciiJson(text) ?? text.replace(LINK, asciiLink);
  const longestWord = MAX_LINE_LENGTH - `${key}: `.length;
  if (value.split(" ").some((word) => word.length > longestWord)) {
    throw fault(`has more than ${longestWord} characters with no space between them`);
  }
  return { key, value };
}

/** The same link as a URI (RFC 3987, 3.1). One that is a URI already is left exactly as it is, since it may be signed. */
function asciiLink(link: string): string {
  const uri = isAscii(link) || !URL.canParse(link) ? link.trim() : new URL(link).href;
  return uri.replace(/[^!-~]+/g, (text) => encodeURIComponent(Buffer.from(text).toString()));
}

function readAttachments(attachments: unknown): Attachment[] {
  if (attachments === undefined || attachments === null) return [];
  if (!Array.isArray(attachments)) throw new InputError('"attachments" must be a list', SHAPE);
  return attachments.map((fields, index) => withErrorLocation(`attachment ${index + 1}`, () => readAttachment(fields)));
}

function readAttachment(fields: unknown): Attachment {
  if (!isObject(fields)) throw new InputError("it must be an object", SHAPE);
  const pointer = ["path", "href"].find((name) => name in fields);
  if (pointer) throw new InputError(`"${pointer}" is not allowed: a job cannot read a file or fetch a URL`, SHAPE);
  refuseNearMisses(fields, ATTACHMENT_FIELDS, OTHER_ATTACHMENT_NAMES);

  const filename = nameField(fields, "filename");
  if (filename === undefined) throw new InputError('"filename" is missing', SHAPE);
  if (isObject(fields.content) && "sha256" in fields.content)
    throw new InputError('"content" refers to a stored file that this job does not have', SHAPE);
  const content = textField(fields, "content");
  if (content === undefined) throw new InputError('"content" is missing', SHAPE);
  if ((fields.encoding ?? "base64") !== "base64" || !isBase64(content)) {
    throw new InputError('"content" is not base64', SHAPE);
  }
  const contentType = nameField(fields, "contentType");
  if (contentType !== undefined && !MEDIA_TYPE.test(contentType)) {
    throw new InputError('"contentType" must be a media type such as application/pdf');
  }
  return { filename, content, contentType, cid: nameField(fields, "cid") };
}

/** Node decodes anything, skipping what does not fit, so plain text would be sent as garbage. */
export function isBase64(text: string): boolean {
  const digits = byLines(text, (lines) => lines.replace(/[\r\n]/g, ""));
  return (
    digits.length % 4 === 0 && !/[^A-Za-z\d+/]/.test(digits.slice(0, -2)) && /^[A-Za-z\d+/]*=*$/.test(digits.slice(-2))
  );
}

/**
 * Applications keep fields of their own in a job's data, so an unknown one is left alone. But one that was surely
 * meant as a known field is refused: to ignore `bbc` would be to send the mail without its copy.
 */
function refuseNearMisses(fields: Fields, known: readonly string[], otherNames: Record<string, string>): void {
  for (const [name, value] of Object.entries(fields)) {
    const couldBeContent = typeof value === "string" || (typeof value === "object" && value !== null);
    if (!couldBeContent || known.includes(name)) continue;
    const typed = name.toLowerCase().replace(/[\s_-]/g, "");
    const meant = Object.hasOwn(otherNames, typed) ? otherNames[typed] : nearest(typed, known, 1);
    if (!meant) continue;
    const isOtherSpelling = Object.hasOwn(otherNames, typed) || typed === meant.toLowerCase();
    if (isOtherSpelling || couldBe(meant, value, fields))
      throw new InputError(`unknown field "${showInvisible(shorten(name, 40))}"; did you mean "${meant}"?`);
  }
}

/** Many words are one letter from a field's name, as `form`, `ccy` and `next` are. The value tells which was meant. */
function couldBe(field: string, value: unknown, fields: Fields): boolean {
  if (ADDRESS_FIELDS.includes(field))
    return [value].flat().some((item) => typeof item === "string" && item.includes("@"));
  if (field === "text") return !fields.text && !fields.message;
  if (field === "subject" || field === "message") return !fields[field];
  return field !== "headers" || isObject(value);
}
