// Reads and checks the "headers" field of a mail.
import { isAscii } from "../../codec/address/mailbox.js";
import { InputError, unlessThrows } from "../../util/errors.js";
import { isObject } from "../../util/objects.js";
import { shorten, showInvisible } from "../../util/text.js";

export interface Header {
  readonly key: string;
  readonly value: string;
}

const FIELD_FOR_HEADER = new Map([
  ["to", "email"],
  ["cc", "cc"],
  ["bcc", "bcc"],
  ["from", "from"],
  ["reply-to", "replyTo"],
  ["subject", "subject"],
]);
const STRUCTURAL_HEADER = /^(content-(type|transfer-encoding|disposition)|mime-version|resent-bcc)$/i;

/** RFC 5322, 2.1.1. A header can be folded only at its spaces. */
export const MAX_LINE_LENGTH = 998;
/** A link in angle brackets, as in RFC 2369, or a bare one. */
const LINK = /(?<=<)\s*(?:https?|ftp|mailto):[^<>]*(?=>)|\bhttps?:\/\/[^\s<>]+/gi;

/** Whether programs read the value, so that to encode or fold it like prose would break it. */
export function holdsLink({ key, value }: Header): boolean {
  return /^list-/i.test(key) || value.search(LINK) !== -1;
}

/**
 * Some providers read JSON from a header. Gives that JSON in ASCII, by JSON's own escapes, or undefined for other text.
 */
export function asciiJson(value: string): string | undefined {
  if (!/^[{[]/.test(value) || unlessThrows(() => JSON.parse(value)) === undefined) return undefined;
  return value.replace(/[^\t -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function readHeaders(headers: unknown): Header[] {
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
  if (STRUCTURAL_HEADER.test(key)) throw fault('cannot be set in "headers"');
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
