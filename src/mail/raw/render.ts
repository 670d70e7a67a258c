// Makes a raw message fit for SMTP. A header or part that fits already keeps its bytes, and any other decodes to the same.

import { isUtf8 } from "node:buffer";
import * as base64 from "nodemailer/lib/base64";
import { foldLines } from "nodemailer/lib/mime-funcs";
import MimeNode from "nodemailer/lib/mime-node";
import { type ListedAddress, splitAddressList } from "../../codec/address/list.js";
import { isAscii, type Mailbox, mailboxKey } from "../../codec/address/mailbox.js";
import { byLines } from "../../util/text.js";
import type { MessageIdentity } from "../message/compose.js";
import { encodeHeader, encodeWords, FOLD_AT, headerAddress } from "../message/headers.js";
import { MAX_LINE_LENGTH } from "../message/mail.js";
import { asBase64, suitsQuotedPrintable } from "../message/mime.js";
import type { RelayFeatures } from "../transport/transport.js";
import { isLocalRecipient, isLocalSender, type MailAliases, mailboxOf, resolveRecipient } from "./addresses.js";
import {
  bytesOf,
  decodeWords,
  type Entity,
  type Field,
  field,
  headerOf,
  headerText,
  joinEntity,
  labelOf,
  parameterOf,
  splitAtBoundary,
  splitEntity,
  withField,
} from "./entity.js";
import { type RawMail, recipientsOf } from "./mail.js";

/** The same as Postfix drops. */
const DROPPED = ["bcc", "resent-bcc", "return-path", "content-length"];
const ADDRESS_FIELD = /^(resent-)?(from|sender|to|cc|reply-to)$/;
const LONG_LINE = new RegExp(`^.{${MAX_LINE_LENGTH + 1}}`, "m");
/** Leaves room for a field's name. */
const MAX_WORD_LENGTH = 900;
const PARAMETER = /;\s*([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;]*))/g;
/** Past either of these, an entity that does not fit is encoded as a whole. */
const MAX_PART_DEPTH = 50;
const MAX_PARTS = 10_000;
const LONE_CR_OR_NUL = /\r(?!\n)|\0/;
const ENCODING = "Content-Transfer-Encoding";

/** What is filled in where a message lacks it. */
interface Defaults {
  /** Stands in for a sender that is local or missing. */
  readonly author: Mailbox;
  readonly identity: MessageIdentity;
  readonly aliases: MailAliases;
  /** The message's own sender, if `author` has to take its place. */
  readonly replacedAuthor: Mailbox | undefined;
}

/** The message as it is sent. */
export function renderRaw(mail: RawMail, defaults: Defaults, relay: RelayFeatures): Buffer {
  const { eml, fromName } = mail;
  const { author, replacedAuthor, identity } = defaults;
  // A date that is not ASCII is in `identity`, in a form that a reader understands.
  const kept = eml.fields.filter(({ name, text }) => !DROPPED.includes(name) && (name !== "date" || isAscii(text)));
  let fields = kept.map((own) => withUsableAddresses(own, mail, defaults, relay.utf8));
  const add = (missing: Field): void => {
    if (!headerOf({ fields }, missing.name)) fields = withField(fields, missing);
  };
  if (replacedAuthor) {
    fields = fields.filter(({ name }) => name !== "sender");
    fields = withField(fields, addressField("From", [author], relay.utf8));
    add(addressField("Reply-To", [replacedAuthor], relay.utf8));
  }
  add(addressField("From", [{ ...author, name: fromName || author.name }], relay.utf8));
  add(field("Date", identity.date));
  add(field("Message-ID", identity.messageId));
  // Without these, a reader takes the body for ASCII.
  if (!isAscii(eml.body) && !headerOf(eml, "content-type")) {
    const charset = isUtf8(Buffer.from(eml.body, "latin1")) ? "utf-8" : "unknown-8bit";
    add(field("MIME-Version", "1.0"));
    add(field("Content-Type", `text/plain; charset=${charset}`));
    add(field("Content-Transfer-Encoding", "8bit"));
  }

  const fitted = fitBody({ fields, body: eml.body }, relay.eightBit);
  const wasEncoded = fitted.fields !== fields;
  fields = [...fitted.fields];
  if (wasEncoded) add(field("MIME-Version", "1.0"));
  const message = joinEntity({ fields: fitHeaders({ fields, body: "" }, relay), body: fitted.body });
  return Buffer.from(message.endsWith("\r\n") ? message : `${message}\r\n`, "latin1");
}

/**
 * A header in raw UTF-8 bounces at the first host on its way that lacks SMTPUTF8, so it is encoded even for a relay
 * that has it, unless that would void the sender's own signature.
 */
function fitHeaders(entity: Entity, { utf8 }: RelayFeatures): Field[] {
  const keepsUtf8 = utf8 && headerOf(entity, "dkim-signature") !== undefined;
  return entity.fields.map((own) => foldField(keepsUtf8 ? own : encodeField(own, entity, utf8), entity));
}

/** Relays refuse a header with an address such as `root`, and nobody could reply to it. They misread a sloppy one. */
function withUsableAddresses(own: Field, mail: RawMail, defaults: Defaults, utf8: boolean): Field {
  if (!ADDRESS_FIELD.test(own.name)) return own;
  const recipients = new Set(recipientsOf(mail, defaults.aliases).map(mailboxKey));
  const items = splitAddressList(headerText(bytesOf(own), mail.eml), own.name, recipients);
  const usable = /(from|sender)$/.test(own.name)
    ? publicSenders(items, mail, defaults)
    : items.flatMap((item) => withAliases(item, defaults.aliases));
  const isSame = (item: ListedAddress, at: number): boolean => !item.isSloppy && item.address === usable[at]?.address;
  return usable.length === items.length && items.every(isSame) ? own : addressField(labelOf(own), usable, utf8);
}

/** Where a header has no public sender, the author stands in, under the name that the header gives. */
function publicSenders(items: ListedAddress[], { fromName }: RawMail, { author, aliases }: Defaults): ListedAddress[] {
  const senders = items.filter((item) => {
    const mailbox = mailboxOf(item);
    return mailbox && !isLocalSender(mailbox, aliases.publicDomains);
  });
  const [first] = items;
  if (!first || senders.length > 0) return senders;
  const isName = items.length > 1 || !mailboxOf(first);
  const name = first.name || (isName ? items.map(({ address }) => address).join(", ") : fromName) || author.name;
  return [{ name, address: author.address }];
}

function withAliases(item: ListedAddress, aliases: MailAliases): ListedAddress[] {
  const mailbox = mailboxOf(item);
  return (mailbox && isLocalRecipient(mailbox, aliases.publicDomains) && resolveRecipient(mailbox, aliases)) || [item];
}

/** `utf8` says whether the relay takes addresses that are not ASCII. */
function addressField(label: string, addresses: readonly ListedAddress[], utf8: boolean): Field {
  const written = addresses.map((item) => {
    const name = decodeWords(item.name);
    const mailbox = mailboxOf({ name, address: item.address });
    return mailbox ? headerAddress(mailbox, utf8) : { name: `${name} ${item.address}`.trim(), group: [] };
  });
  return fieldOf(label, foldLines(`${label}: ${MimeNode.encodeHeaderValue("To", written)}`, FOLD_AT));
}

/** The field in ASCII, apart from the addresses that `utf8` allows. */
function encodeField(field: Field, entity: Entity, utf8: boolean): Field {
  if (isAscii(field.text)) return field;
  const label = labelOf(field);
  const value = headerText(bytesOf(field), entity);
  if (ADDRESS_FIELD.test(field.name)) return addressField(label, splitAddressList(value, field.name), utf8);
  if (/^content-(type|disposition)$/.test(field.name)) {
    return fieldOf(label, `${label}: ${value.replace(PARAMETER, encodeParameter)}`);
  }
  if (field.name === "subject") return proseField(label, value);
  return fieldOf(label, encodeHeader({ key: label, value: decodeWords(value) }, utf8));
}

/** The field with no line over SMTP's limit. */
function foldField(field: Field, entity: Entity): Field {
  if (!LONG_LINE.test(field.text)) return field;
  const label = labelOf(field);
  const value = bytesOf(field);
  if (field.name === "subject") return proseField(label, headerText(value, entity));
  // A word that is too long by itself is broken after a comma, where a space does no harm, or else anywhere.
  const pieces = new RegExp(
    `.{1,${MAX_WORD_LENGTH}}$|.{1,${MAX_WORD_LENGTH}}(?=[ \t])|.{1,${MAX_WORD_LENGTH}},|.{${MAX_WORD_LENGTH}}`,
    "g",
  );
  const lines = (value.match(pieces) ?? []).map((line) => line.replace(/^[ \t]/, ""));
  return { name: field.name, text: `${label}: ${lines.join("\r\n ")}` };
}

function proseField(label: string, text: string): Field {
  return fieldOf(label, foldLines(`${label}: ${encodeWords(decodeWords(text))}`, FOLD_AT));
}

/** RFC 2231. */
function encodeParameter(whole: string, name: string, quoted: string | undefined, bare: string | undefined): string {
  if (isAscii(whole)) return whole;
  const value = quoted?.replace(/\\(.)/g, "$1") ?? bare?.trim() ?? "";
  const escaped = encodeURIComponent(value).replace(/['()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
  return `;\r\n ${name}*=utf-8''${escaped}`;
}

function fieldOf(label: string, text: string): Field {
  return { name: label.toLowerCase(), text: Buffer.from(text).toString("latin1") };
}

/** The entity with a body in CRLF lines that the relay takes. `eightBit` says whether the relay has 8BITMIME. */
function fitBody(entity: Entity, eightBit: boolean, depth = 0, defaultType = "text/plain"): Entity {
  const { fields, body } = entity;
  const type = headerOf(entity, "content-type") ?? defaultType;
  const encoding = headerOf(entity, "content-transfer-encoding")
    ?.toLowerCase()
    .match(/^[\w-]+/)?.[0];
  const unchanged = (): Entity => ({ fields, body: withCrlf(body) });
  // A signature covers the encoded form of a part, so any change would void it.
  if (/^multipart\/signed\b/i.test(type)) return unchanged();
  if (encoding !== "binary" && fits(body, eightBit) && !/^content-transfer-encoding:\s*binary/im.test(body)) {
    return unchanged();
  }
  if (encoding === "base64")
    return { fields, body: base64.wrap(byLines(body, (lines) => lines.replace(/[^\w+/=]/g, ""))) };
  if (encoding === "quoted-printable") return { fields, body: quotedPrintable(body, true) };

  const encoded = (name: string, content: string): Entity => ({
    fields: withField(fields, field(ENCODING, name)),
    body: content,
  });
  const nested = depth < MAX_PART_DEPTH ? fitNested(body, type, eightBit, depth + 1) : undefined;
  if (nested !== undefined) return encoded(isAscii(nested) ? "7bit" : "8bit", nested);
  if (encoding !== "binary" && fits(body, eightBit)) return unchanged();
  // Bytes that look like line ends are data in anything but text, and in text of two bytes to a character.
  const hasLines = /^text\//i.test(type) && encoding !== "binary" && !body.includes("\0");
  if (hasLines && suitsQuotedPrintable(body)) return encoded("quoted-printable", quotedPrintable(body, false));
  const content = Buffer.from(hasLines ? withCrlf(body) : body, "latin1");
  return encoded("base64", asBase64(content));
}

function fits(bytes: string, eightBit: boolean): boolean {
  return (eightBit || isAscii(bytes)) && !LONE_CR_OR_NUL.test(bytes) && !LONG_LINE.test(bytes);
}

/** MIME allows no encoding of an entity that holds others, so each of those is fitted. Undefined if it holds none. */
function fitNested(body: string, type: string, eightBit: boolean, depth: number): string | undefined {
  const fitPart = (bytes: string, defaultType?: string): string => {
    const original = splitEntity(bytes);
    const part = fitBody(original, eightBit, depth, defaultType);
    const fields = part.fields.map((own) => foldField(eightBit ? own : encodeField(own, part, false), part));
    // An attached message is read as MIME only if it says so.
    const needsVersion = !defaultType && part.fields !== original.fields && !headerOf(part, "mime-version");
    return joinEntity({ fields: needsVersion ? [...fields, field("MIME-Version", "1.0")] : fields, body: part.body });
  };
  if (/^message\/rfc822\b/i.test(type)) return fitPart(body);
  const boundary = /^multipart\//i.test(type) ? parameterOf(type, "boundary") : undefined;
  if (!boundary) return undefined;

  const [preamble = "", ...pieces] = splitAtBoundary(body, boundary, 2 * MAX_PARTS + 2);
  const defaultType = /^multipart\/digest\b/i.test(type) ? "message/rfc822" : "text/plain";
  // No reader shows what stands before the first part or after the last, so it is left out if it does not fit.
  const filler = (bytes: string): string => (fits(bytes, eightBit) ? withCrlf(bytes) : "");
  if (pieces.length === 0 || pieces.length > 2 * MAX_PARTS) return undefined;
  let fitted = filler(preamble);
  for (let at = 0; at < pieces.length; at += 2) {
    const line = withCrlf(pieces[at] ?? "");
    if (line.trim() === `--${boundary}--`) return fitted + line + filler(pieces.slice(at + 1).join(""));
    fitted += `${line}\r\n${fitPart((pieces[at + 1] ?? "").replace(/^\r*\n/, ""), defaultType)}`;
  }
  return fitted;
}

function withCrlf(bytes: string): string {
  return byLines(bytes, (lines) => lines.replace(/\r?\n/g, "\r\n"));
}

/**
 * nodemailer's encoder leaves a lone CR as it is, and cannot mend text that `isEncoded` already. Two hyphens are
 * escaped so that no new line can begin like a boundary.
 */
function quotedPrintable(bytes: string, isEncoded: boolean): string {
  const unsafe = isEncoded ? /[^\t -~]|-(?=-)/g : /[^\t -<>-~]|-(?=-)|[ \t]$/g;
  const hex = (byte: string): string => `=${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;
  const wrap = (line: string): string => (line.match(/.{1,75}(?<!=.?)|.{1,75}/g) ?? []).join("=\r\n");
  const encodeLine = (line: string): string => {
    const softBreak = isEncoded && line.endsWith("=") ? "=" : "";
    return wrap(line.slice(0, line.length - softBreak.length).replace(unsafe, hex)) + softBreak;
  };
  return byLines(bytes, (lines) => lines.split(/\r?\n/).map(encodeLine).join("\r\n"));
}
