import { foldLines } from "nodemailer/lib/mime-funcs";
import MimeNode from "nodemailer/lib/mime-node";
import { type ListedAddress, splitAddressList } from "../../codec/address/list.js";
import { isAscii } from "../../codec/address/mailbox.js";
import { encodeHeader, encodeWords, FOLD_AT, headerAddress } from "../message/headers.js";
import { MAX_LINE_LENGTH } from "../message/user-headers.js";
import type { RelayFeatures } from "../transport/transport.js";
import { mailboxOf } from "./addresses.js";
import { bytesOf, decodeWords, type Entity, type Field, headerOf, headerText, labelOf } from "./entity.js";

export const ADDRESS_FIELD = /^(resent-)?(from|sender|to|cc|reply-to)$/;
export const LONG_LINE = new RegExp(`^.{${MAX_LINE_LENGTH + 1}}`, "m");
/** Leaves room for a field's name. */
const MAX_WORD_LENGTH = 900;
const PARAMETER = /;\s*([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;]*))/g;

/**
 * A header in raw UTF-8 bounces at the first host on its way that lacks SMTPUTF8, so it is encoded even for a relay
 * that has it, unless that would void the sender's own signature.
 */
export function fitHeaders(entity: Entity, { utf8 }: RelayFeatures): Field[] {
  const keepsUtf8 = utf8 && headerOf(entity, "dkim-signature") !== undefined;
  return entity.fields.map((own) => foldField(keepsUtf8 ? own : encodeField(own, entity, utf8), entity));
}

/** `utf8` says whether the relay takes addresses that are not ASCII. */
export function addressField(label: string, addresses: readonly ListedAddress[], utf8: boolean): Field {
  const written = addresses.map((item) => {
    const name = decodeWords(item.name);
    const mailbox = mailboxOf({ name, address: item.address });
    return mailbox ? headerAddress(mailbox, utf8) : { name: `${name} ${item.address}`.trim(), group: [] };
  });
  return fieldOf(label, foldLines(`${label}: ${MimeNode.encodeHeaderValue("To", written)}`, FOLD_AT));
}

/** The field in ASCII, apart from the addresses that `utf8` allows. */
export function encodeField(field: Field, entity: Entity, utf8: boolean): Field {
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
export function foldField(field: Field, entity: Entity): Field {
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
