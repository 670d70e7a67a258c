import { parse } from "lossless-json";
import { InputError, messageOf } from "../../util/errors.js";
import { membersOf, replaceOutsideStrings } from "./scan.js";
import { parseJson } from "./syntax.js";

const SIXTEEN_DIGITS = /\d{16}/;
const LONG_INTEGER = /(?<![\d.eE+-])-?\d{16,}(?![\d.eE])/g;

/** The value that a handler sees. An integer beyond 2^53 becomes a BigInt, where `JSON.parse` would round it. */
export function parseData(json: string): unknown {
  if (!SIXTEEN_DIGITS.test(json)) return JSON.parse(json);
  const tag = unguessableTag();
  const tagged = replaceOutsideStrings(json, (stretch) =>
    stretch.replace(LONG_INTEGER, (digits) => (Number.isSafeInteger(Number(digits)) ? digits : `"${tag}${digits}"`)),
  );
  return JSON.parse(tagged, (_key, value: unknown) =>
    typeof value === "string" && value.startsWith(tag) ? BigInt(value.slice(tag.length)) : value,
  );
}

/** `JSON.stringify`, with a BigInt written as the integer that it is. */
export function stringifyData(data: unknown): string {
  let json: string | undefined;
  try {
    json = JSON.stringify(data);
  } catch {
    json = stringifyWithBigInts(data);
  }
  if (json === undefined) throw new InputError(`the job's data is ${typeof data}, which JSON cannot hold`);
  return json;
}

function stringifyWithBigInts(data: unknown): string {
  const tag = unguessableTag();
  try {
    const tagged = JSON.stringify(data, (_key, value: unknown) => (typeof value === "bigint" ? tag + value : value));
    return tagged.replace(new RegExp(`"${tag}(-?\\d+)"`, "g"), "$1");
  } catch (error) {
    throw new InputError(`the job's data cannot be written as JSON: ${messageOf(error).split("\n")[0]}`);
  }
}

/** Marks a string as standing in for a number. It is random so that no data can contain it. */
function unguessableTag(): string {
  return `n${Math.random().toString(36).slice(2)}${Math.random().toString(36).slice(2)}:`;
}

/** A JSON object's text with some members set, or removed by null. The others stay digit for digit. */
export function withMembers(json: string, changes: object): string {
  const members = membersOf(json);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) members.delete(name);
    else if (value !== undefined) members.set(name, stringifyData(value));
  }
  return `{${[...members].map(([name, value]) => `${JSON.stringify(name)}:${value}`).join(",")}}`;
}

/** As `parseJson`, but a number that would be shown differently, such as `1.50` or a long id, comes as its text. */
export function parseKeepingDigits(text: string): unknown {
  parseJson(text);
  const parseNumber = (digits: string): number | string =>
    String(Number(digits)) === digits ? Number(digits) : digits;
  return parse(text, undefined, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}
