// Turns a message that another program wrote into the data of a mail job.

import type { ListedAddress } from "../../codec/address/list.js";
import { distinct } from "../../codec/address/mailbox.js";
import { MAX_JOB_BYTES } from "../../model/limits.js";
import { InputError, UsageError } from "../../util/errors.js";
import { decodeText, markedEncoding } from "../../util/text.js";
import { addressesIn, requireMailbox } from "../raw/addresses.js";
import type { Aliases } from "../raw/aliases.js";
import { type Entity, splitEntity } from "../raw/entity.js";
import { emlFields, listEnvelopeAddresses, readEnvelopeSender } from "../raw/mail.js";
import { type ByteChunks, InputReader } from "./input-reader.js";

/** What sendmail's flags say about a message. */
export interface Submission {
  /** Addresses, or local names such as `root`. */
  to?: string | readonly string[];
  /** `-t`: it also goes to those in its To, Cc and Bcc headers. */
  recipientsFromHeaders?: boolean;
  /** `-f`: the envelope sender, in place of the account's own. It is also the From of a message that has none. */
  from?: string;
  /** `-F`: the name in a From header that has to be added. */
  fromName?: string;
  /** The account to send it through. */
  smtpAccount?: string;
}

export const SUBMISSION_OPTIONS = ["to", "recipientsFromHeaders", "from", "fromName", "smtpAccount"];

/** The recipients that are written in one place, such as a header. */
interface RecipientList {
  readonly place: string;
  readonly items: readonly ListedAddress[];
}

const LONE_DOT = /(?<=\n)\.\r?\n/;
/** The first line of a message in an mbox file, and one more for each forwarding. With no header after it, such a line is prose. */
const MBOX_LINES = /^(?:>*From (?![ \t]*:)[^\n]*\n){1,100}(?=[!-9;-~]+:)/;
const STARTS_WITH_HEADER = /^[!-9;-~]+:/;
const RESENT = /^resent-(from|sender|date|message-id|to|cc|bcc)$/;

/** Reads one message. With `endsAtDot`, a line with only a dot ends it, as it does for sendmail without `-i`. */
export async function readMessage(source: ByteChunks, endsAtDot: boolean): Promise<Uint8Array> {
  const { text, isMarked } = await new InputReader(source).readUntil(endsAtDot ? LONE_DOT : undefined, MAX_JOB_BYTES);
  return Buffer.from(endsAtDot && !isMarked ? text.replace(/(?<=^|\n)\.$/, "") : text, "latin1");
}

export function submittedData(
  given: Uint8Array | string,
  submission: Submission,
  aliases?: Aliases["targets"],
): Record<string, unknown> {
  const { to, recipientsFromHeaders, from, fromName, smtpAccount } = submission;
  const bytes = messageIn(given);
  const place = "the list of recipients";
  const lists: RecipientList[] = [{ place, items: listEnvelopeAddresses(to, place, aliases) }];
  if (recipientsFromHeaders) lists.push(...headerRecipients(splitEntity(bytes), aliases));
  const recipients = distinct(lists.flatMap(({ place, items }) => items.map((item) => requireMailbox(item, place))));
  const nameWords = new Set(lists.flatMap(({ items }) => items.flatMap((item) => item.nameWords ?? [])));
  if (recipients.length === 0) {
    throw recipientsFromHeaders
      ? new InputError("the message names no recipient", "Nothing was queued. Give it a To, Cc or Bcc header.")
      : new UsageError(
          "no recipient was given",
          "Nothing was queued. Name one, or add -t to use the message's headers.",
        );
  }
  return {
    email: recipients.map(({ address }) => address),
    nameWords: nameWords.size > 0 ? [...nameWords] : undefined,
    bounceTo: readEnvelopeSender(from, "the sender")?.address,
    fromName: fromName?.replace(/\p{Cc}+/gu, " ").trim() || undefined,
    smtpAccount,
    ...emlFields(bytes),
  };
}

/**
 * The message as byte text, without the byte order mark or mbox "From " lines that a file may have before the headers.
 */
export function messageIn(given: Uint8Array | string): string {
  return withoutByteOrderMark(Buffer.from(given)).toString("latin1").replace(MBOX_LINES, "");
}

/** A byte order mark would hide the first header. A message with no headers keeps the mark as part of its body. */
function withoutByteOrderMark(message: Buffer): Buffer {
  const encoding = markedEncoding(message);
  if (!encoding || !STARTS_WITH_HEADER.test(new TextDecoder(encoding).decode(message.subarray(0, 200)))) return message;
  return encoding === "utf-8" ? message.subarray(3) : Buffer.from(decodeText(message));
}

/** A message that is being sent on goes to those in its newest block of Resent- headers, and to nobody else. */
function headerRecipients(message: Entity, aliases?: Aliases["targets"]): RecipientList[] {
  const resent = newestResentBlock(message);
  const names = ["to", "cc", "bcc"].map((name) => (resent.length > 0 ? `resent-${name}` : name));
  const headers = resent.length > 0 ? { fields: resent } : message;
  return names.map((name) => ({ place: `the "${name}" header`, items: addressesIn(headers, [name], aliases) }));
}

/** RFC 5322, 3.6.6: each sending puts its block on top, and a block has one date and one author. */
function newestResentBlock({ fields }: Entity): Entity["fields"] {
  const block: Entity["fields"][number][] = [];
  for (const field of fields) {
    const isRepeated = /^resent-(from|date)$/.test(field.name) && block.some(({ name }) => name === field.name);
    if (isRepeated || (field.name === "received" && block.length > 0)) break;
    if (RESENT.test(field.name)) block.push(field);
  }
  return block;
}
