// Rewrites the headers that SMTP cannot carry as they are.
import { encodeWord, foldLines } from "nodemailer/lib/mime-funcs";
import MimeNode from "nodemailer/lib/mime-node";
import { isAscii } from "../message/address.js";
import { encodeHeader, headerAddress } from "../message/encode-headers.js";
import { LONGEST_LINE } from "../message/headers.js";
import { type ListedAddress, mailboxOf, splitAddressList } from "./address-list.js";
import { bytesOf, decodeWords, type Entity, type Field, headerText } from "./entity.js";

export const ADDRESS_FIELD = /^(resent-)?(from|sender|to|cc|reply-to)$/;
export const LONG_LINE = new RegExp(`^.{${LONGEST_LINE + 1}}`, "m");

const FOLD_AT = 76;
/** Leaves room for a field's name. */
const LONGEST_WORD = 900;
const PARAMETER = /;\s*([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;]*))/g;

/** `utf8` says whether the relay takes addresses that are not ASCII. */
export function addressField(label: string, addresses: readonly ListedAddress[], utf8: boolean): Field {
  const written = addresses.map((item) => {
    const name = decodeWords(item.name);
    const mailbox = mailboxOf({ name, address: item.address });
    return mailbox ? headerAddress(mailbox, utf8) : { name: `${name} ${item.address}`.trim(), group: [] };
  });
  return fieldOf(label, foldLines(`${label}: ${MimeNode.encodeHeaderValue("To", written)}`, FOLD_AT));
}

export function labelOf({ name, text }: Field): string {
  return text.slice(0, name.length);
}

/** The field in ASCII, apart from the addresses that `utf8` allows. */
export function encodeField(field: Field, entity: Entity, utf8: boolean): Field {
  if (isAscii(field.text)) return field;
  const label = labelOf(field);
  const value = headerText(bytesOf(field), entity);
  if (ADDRESS_FIELD.test(field.name)) return addressField(label, splitAddressList(value), utf8);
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
    `.{1,${LONGEST_WORD}}$|.{1,${LONGEST_WORD}}(?=[ \t])|.{1,${LONGEST_WORD}},|.{${LONGEST_WORD}}`,
    "g",
  );
  const lines = (value.match(pieces) ?? []).map((line) => line.replace(/^[ \t]/, ""));
  return { name: field.name, text: `${label}: ${lines.join("\r\n ")}` };
}

function proseField(label: string, text: string): Field {
  return fieldOf(label, foldLines(`${label}: ${encodeWord(decodeWords(text), "B", 52)}`, FOLD_AT));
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
