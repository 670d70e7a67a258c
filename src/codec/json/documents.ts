import { isUtf8 } from "node:buffer";
import { InputError, messageOf } from "../../model/errors.js";
import { decodeText, markedEncoding } from "../../util/text.js";
import { refuseLongEntry } from "./limits.js";
import { BACKSLASH, COMMA, closes, opens, QUOTE } from "./scan.js";
import { type Position, parseJson, syntaxError } from "./syntax.js";

/** One value out of a file of many. */
export interface Document {
  readonly text: string;
  readonly value: unknown;
  /** The line on which it starts. */
  line(): number;
}

const NEWLINE = 0x0a;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;
/** Within this many bytes, a loop finds a quote sooner than a call of `indexOf`. */
const SHORT_STRETCH = 40;

/**
 * The elements of a JSON array or, when `lines` allows it, the values of a JSON Lines file. A blank file has none.
 * It works on bytes and decodes one value at a time, because a full queue can outgrow the longest string.
 */
export function* documentsIn(file: Uint8Array, { lines }: { lines: boolean }): Generator<Document> {
  const bytes = asUtf8(file);
  let at = skipSpace(bytes, 0);
  const fault = (problem: string): Error => syntaxError(problem, positionOf(bytes, at));
  const next = (): Document => {
    const start = at;
    const end = endOfValue(bytes, start);
    if (end === start)
      throw fault(at < bytes.length ? "a value is missing, or a comma is left over" : "the file ends too early");
    const position = (): Position => positionOf(bytes, start);
    // In jobs.json, an oversized entry becomes a failed job, and does not stop the others.
    if (lines) refuseLongEntry(end - start, () => position().line);
    const text = bytes.toString("utf8", start, end);
    at = skipSpace(bytes, end);
    return { text, value: parseValue(text, position), line: () => position().line };
  };

  if (bytes[at] !== OPEN_ARRAY) {
    if (!lines && at < bytes.length) throw fault("an array of jobs must start with '['");
    while (at < bytes.length) yield next();
    return;
  }
  at = skipSpace(bytes, at + 1);
  if (bytes[at] !== CLOSE_ARRAY) yield next();
  while (bytes[at] === COMMA) {
    at = skipSpace(bytes, at + 1);
    yield next();
  }
  if (bytes[at] !== CLOSE_ARRAY)
    throw fault(at < bytes.length ? "',' or ']' expected" : "the file ends before its ']'");
  at = skipSpace(bytes, at + 1);
  if (at < bytes.length) throw fault("there is more text after the closing ']'");
}

/** A bracket that is never closed shows only further on, so the message also says where the value began. */
function parseValue(text: string, position: () => Position): unknown {
  try {
    return parseJson(text, position);
  } catch (error) {
    if (!text.includes("\n")) throw error;
    throw new InputError(`${messageOf(error)}, in the job that starts on line ${position().line}`);
  }
}

function asUtf8(file: Uint8Array): Buffer {
  const plain = markedEncoding(file) === undefined && isUtf8(file) && !file.subarray(0, 2).includes(0);
  return plain ? Buffer.from(file.buffer, file.byteOffset, file.length) : Buffer.from(decodeText(file));
}

function isSpace(byte: number | undefined): boolean {
  return byte === 0x20 || byte === NEWLINE || byte === 0x0d || byte === 0x09;
}

function skipSpace(bytes: Buffer, from: number): number {
  let at = from;
  while (isSpace(bytes[at])) at++;
  return at;
}

/** Follows brackets and quotes only. Whether what lies between them is valid is for the parser to say. */
function endOfValue(bytes: Buffer, start: number): number {
  let depth = 0;
  for (let at = start; at < bytes.length; at++) {
    const byte = bytes[at] as number;
    if (byte === QUOTE) at = closingQuote(bytes, at);
    else if (opens(byte)) depth++;
    else if (depth === 0 && (closes(byte) || byte === COMMA || isSpace(byte))) return at;
    else if (closes(byte) && --depth === 0) return at + 1;
  }
  return bytes.length;
}

function closingQuote(bytes: Buffer, opening: number): number {
  for (let at = opening + 1; ; at++) {
    for (const end = Math.min(at + SHORT_STRETCH, bytes.length); at < end; at += bytes[at] === BACKSLASH ? 2 : 1) {
      if (bytes[at] === QUOTE) return at;
    }
    at = bytes.indexOf(QUOTE, at);
    if (at === -1) return bytes.length;
    let backslashes = 0;
    while (bytes[at - 1 - backslashes] === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
}

function positionOf(bytes: Buffer, offset: number): Position {
  let line = 1;
  let lineStart = 0;
  for (let at = bytes.indexOf(NEWLINE); at !== -1 && at < offset; at = bytes.indexOf(NEWLINE, at + 1)) {
    line++;
    lineStart = at + 1;
  }
  return { line, column: bytes.toString("utf8", lineStart, offset).length + 1 };
}
