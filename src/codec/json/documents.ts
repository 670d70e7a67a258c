import { isUtf8 } from "node:buffer";
import { MAX_JOB_BYTES, MEGABYTE, megabytes } from "../../model/limits.js";
import { InputError, messageOf } from "../../util/errors.js";
import { decodeText } from "../../util/text.js";
import { BACKSLASH, CLOSE_ARRAY, COMMA, closes, OPEN_ARRAY, opens, QUOTE } from "./scan.js";
import { asUtf8, type ByteSource, isSpace, positionOf, sourceOf } from "./source.js";
import { type Position, parseJson, syntaxError } from "./syntax.js";

/** One value out of a file of many. */
export interface Document {
  readonly text: string;
  readonly value: unknown;
  /** Where its bytes are, in the file as `asUtf8` gives it. */
  readonly offset: number;
  readonly length: number;
  /** The line on which it starts. */
  line(): number;
}

/** A job's data, with room for its other fields. */
const MAX_ENTRY_BYTES = MAX_JOB_BYTES + 4 * MEGABYTE;

/**
 * The elements of a JSON array or, when `lines` allows it, the values of a JSON Lines file. A blank file has none.
 * It works on bytes and decodes one value at a time, because a full queue can outgrow the longest string.
 */
export function* documentsIn(file: Uint8Array | ByteSource, { lines }: { lines: boolean }): Generator<Document> {
  const source = asUtf8(file instanceof Uint8Array ? sourceOf(file) : file);
  // In jobs.json, an oversized entry becomes a failed job, and does not stop the others.
  const tokens = new TokenReader(source, lines);
  if (!tokens.skip(OPEN_ARRAY)) {
    if (!lines && !tokens.isAtEnd) throw tokens.fault("an array of jobs must start with '['");
    while (!tokens.isAtEnd) yield tokens.document();
    return;
  }
  if (!tokens.skip(CLOSE_ARRAY)) {
    do yield tokens.document();
    while (tokens.skip(COMMA));
    if (!tokens.skip(CLOSE_ARRAY))
      throw tokens.fault(tokens.isAtEnd ? "the file ends before its ']'" : "',' or ']' expected");
  }
  if (!tokens.isAtEnd) throw tokens.fault("there is more text after the closing ']'");
}

/** Moves through a source from token to token, with a window of it in memory. */
class TokenReader {
  readonly #source: ByteSource;
  readonly #refusesLongValues: boolean;
  #window: Buffer = Buffer.alloc(0);
  #windowAt = 0;
  /** Within the window. It rests on a token, or at the end of the source. */
  #at = 0;

  constructor(source: ByteSource, refusesLongValues: boolean) {
    this.#source = source;
    this.#refusesLongValues = refusesLongValues;
    this.#advance(0);
  }

  get isAtEnd(): boolean {
    return this.#at >= this.#window.length;
  }

  /** Passes the next token if it is `byte`, and returns whether it was. */
  skip(byte: number): boolean {
    if (this.#window[this.#at] !== byte) return false;
    this.#advance(1);
    return true;
  }

  document(): Document {
    const offset = this.#windowAt + this.#at;
    const bytes = this.#value();
    if (bytes.length === 0)
      throw this.fault(this.isAtEnd ? "the file ends too early" : "a value is missing, or a comma is left over");
    // `decodeText` gives the error for bytes that are not UTF-8.
    const text = isUtf8(bytes) ? bytes.toString() : decodeText(bytes);
    const position = (): Position => positionOf(this.#source, offset);
    this.#advance(bytes.length);
    return { text, value: parseValue(text, position), offset, length: bytes.length, line: () => position().line };
  }

  fault(problem: string): InputError {
    return syntaxError(problem, this.#position());
  }

  #value(): Buffer {
    for (;;) {
      const end = endOfValue(this.#window, this.#at);
      const length = end - this.#at;
      if (this.#refusesLongValues && length > MAX_ENTRY_BYTES) throw this.#tooLarge();
      if (end < this.#window.length || !this.#hasMore) return this.#window.subarray(this.#at, end);
      this.#slide(Math.max(length * 2, MEGABYTE));
    }
  }

  #tooLarge(): InputError {
    const { line } = this.#position();
    return new InputError(`the job on line ${line} is larger than the limit of ${megabytes(MAX_JOB_BYTES)}`);
  }

  get #hasMore(): boolean {
    return this.#windowAt + this.#window.length < this.#source.size;
  }

  #advance(bytes: number): void {
    for (this.#at += bytes; ; this.#slide(MEGABYTE)) {
      while (isSpace(this.#window[this.#at])) this.#at++;
      if (!this.isAtEnd || !this.#hasMore) return;
    }
  }

  #slide(length: number): void {
    this.#windowAt += this.#at;
    this.#window = this.#source.read(this.#windowAt, length);
    this.#at = 0;
  }

  #position(): Position {
    return positionOf(this.#source, this.#windowAt + this.#at);
  }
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
  let at = opening + 1;
  while (at < bytes.length && bytes[at] !== QUOTE) at += bytes[at] === BACKSLASH ? 2 : 1;
  return at;
}
