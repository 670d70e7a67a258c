// nodemailer treats every header that it does not know as prose. That breaks the links and addresses in them.

import { encodeWord, foldLines } from "nodemailer/lib/mime-funcs";
import MimeNode, { type MimeNodeAddress } from "nodemailer/lib/mime-node";
import { isAscii, type Mailbox, needsUtf8, readMailboxes } from "../../codec/address/mailbox.js";
import { unlessThrows } from "../../util/errors.js";
import { asciiJson, type Header, holdsLink, MAX_LINE_LENGTH } from "./user-headers.js";

export const FOLD_AT = 76;
const ADDRESS_HEADER =
  /^(sender|resent-(from|sender|to|cc)|(disposition-notification|return-receipt|errors|mail-followup|mail-reply)-to)$/i;
/** In these, only a comment or a name may become an encoded word. */
const STRUCTURED_HEADER =
  /^(received|resent-.*|references|in-reply-to|message-id|mime-version|content-(?!description).*|auto-submitted|expires|keywords|authentication-results)$/i;
const NON_ASCII_WORDS = /(?<![^ (),<>])[^ (),<>]*\P{ASCII}[^ (),<>]*(?: +[^ (),<>]*\P{ASCII}[^ (),<>]*)*/gu;

/** Only its `encodeHeaderValue` is used. The static method of that name makes a new node for each call. */
const encoder = new MimeNode();

/** A header that jobq writes, and that nodemailer knows. */
export function encodeOwnHeader(key: string, value: string | MimeNodeAddress[]): string {
  return foldLines(`${key}: ${encoder.encodeHeaderValue(key, value)}`, FOLD_AT);
}

/** An address that the relay cannot carry is shown as the name of an empty group, as in RFC 6857. */
export function headerAddress(mailbox: Mailbox, utf8: boolean): MimeNodeAddress {
  return utf8 || !needsUtf8(mailbox)
    ? { name: mailbox.name, address: mailbox.smtpAddress }
    : { name: mailbox.address, group: [] };
}

/** A user's header as it is sent, folded. It is ASCII unless `utf8` says that the relay takes more. */
export function encodeHeader(header: Header, utf8: boolean): string {
  const { key, value } = header;
  const json = asciiJson(value);
  if (json !== undefined) return foldWhenFull(key, json);
  if (holdsLink(header)) return foldWhenFull(key, value.replace(NON_ASCII_WORDS, encodeWords));
  const mailboxes =
    ADDRESS_HEADER.test(key) && !isAscii(value) ? unlessThrows(() => readMailboxes(value, key)) : undefined;
  if (!mailboxes && !isAscii(value) && STRUCTURED_HEADER.test(key))
    return foldLines(`${key}: ${value.replace(NON_ASCII_WORDS, encodeWords)}`, FOLD_AT);
  const addresses = mailboxes?.map((mailbox) => headerAddress(mailbox, utf8));
  const encoded = addresses ? encoder.encodeHeaderValue("To", addresses) : encoder.encodeHeaderValue(key, value);
  const line = `${key}: ${utf8 ? encoded : encoded.replace(NON_ASCII_WORDS, encodeWords)}`;
  return foldLines(line, FOLD_AT);
}

export function encodeWords(text: string): string {
  return encodeWord(text, "B", 52);
}

/** Some mail clients miss a link that is not on the header's first line, so a line is broken only when it is full. */
function foldWhenFull(key: string, value: string): string {
  const lines = [`${key}:`];
  for (const word of value.split(/ (?! )/)) {
    const line = lines.pop() as string;
    lines.push(...(line.length + 1 + word.length > MAX_LINE_LENGTH ? [line, ` ${word}`] : [`${line} ${word}`]));
  }
  return lines.join("\r\n");
}
