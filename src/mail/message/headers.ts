import { InputError } from "../../model/errors.js";
import { isObject } from "../../util/objects.js";
import { printable, shorten } from "../../util/text.js";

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
const STRUCTURAL = /^(content-(type|transfer-encoding|disposition)|mime-version|return-path|resent-bcc)$/i;

/** A header is folded at its spaces, and a line may have 998 characters, the header's name included. */
const LONGEST_WORD = 900;

export function readHeaders(headers: unknown): Header[] {
  // PHP writes an empty map as [].
  if (headers === undefined || headers === null || (Array.isArray(headers) && headers.length === 0)) return [];
  if (!isObject(headers)) throw new InputError('"headers" must be an object such as { "X-Campaign": "spring" }');
  return Object.entries(headers).map(([key, value]) => readHeader(key, value));
}

function readHeader(key: string, given: unknown): Header {
  const fault = (what: string): InputError => new InputError(`the header "${printable(shorten(key, 80))}" ${what}`);
  if (!/^[!-9;-~]{1,76}$/.test(key)) throw fault("needs a name of at most 76 ASCII characters, with no space or colon");
  const field = FIELD_FOR_HEADER.get(key.toLowerCase());
  if (field) throw fault(`comes from the "${field}" field, and cannot be set in "headers"`);
  if (STRUCTURAL.test(key)) throw fault('cannot be set in "headers"');
  if (typeof given !== "string" && !Number.isSafeInteger(given)) throw fault("must be text");
  const value = String(given).trim();
  if (/[^\P{Cc}\t]/u.test(value)) throw fault("has a line break or a control character in it");
  if (value.split(" ").some((word) => word.length > LONGEST_WORD)) {
    throw fault(`has more than ${LONGEST_WORD} characters with no space between them`);
  }
  return { key, value };
}
