// Parsing costs many times a text's size in memory, so text that is far past a limit is refused unparsed.
// Text that is only a little past one is parsed, and its own check then says which field is at fault.
import { InputError } from "../../model/errors.js";
import { MAX_JOB_BYTES, MAX_NESTING, MEGABYTE, megabytes } from "../../model/limits.js";
import { BACKSLASH, closes, NEWLINE, nestingOf, OPEN_ARRAY, opens, QUOTE } from "./scan.js";

const DEEPEST_PARSED = 250_000;
/** A job's data, with room for its other fields. */
const LONGEST_ENTRY = MAX_JOB_BYTES + 4 * MEGABYTE;

export function refuseDeepNesting(text: string): void {
  if (text.length > DEEPEST_PARSED && nestingOf(text) > DEEPEST_PARSED)
    throw new InputError(`the JSON is nested more than ${MAX_NESTING} levels deep`);
}

export function refuseLongEntry(bytes: number, line: () => number): void {
  if (bytes > LONGEST_ENTRY)
    throw new InputError(`the job on line ${line()} is larger than the limit of ${megabytes(MAX_JOB_BYTES)}`);
}

/** Follows a batch as it arrives, so that an oversized job is refused before the rest of it is in memory. */
export class BatchMeter {
  #depth = 0;
  /** The depth between two jobs: 1 in an array, and 0 in JSON Lines. The first bracket decides. */
  #outerDepth: number | undefined;
  #inString = false;
  #escaped = false;
  #entryBytes = 0;
  #entryLine = 1;
  #line = 1;

  add(chunk: Uint8Array): void {
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at] as number;
      this.#entryBytes++;
      if (this.#escaped) this.#escaped = false;
      else if (byte === QUOTE) this.#inString = !this.#inString;
      else if (this.#inString) this.#escaped = byte === BACKSLASH;
      else this.#addOutsideString(byte);
    }
    refuseLongEntry(this.#entryBytes, () => this.#entryLine);
  }

  #addOutsideString(byte: number): void {
    if (byte === NEWLINE) this.#line++;
    else if (closes(byte)) this.#depth--;
    else if (opens(byte)) {
      this.#outerDepth ??= byte === OPEN_ARRAY ? 1 : 0;
      this.#depth++;
    } else return;
    if (this.#depth > (this.#outerDepth ?? 0)) return;
    this.#entryBytes = 0;
    this.#entryLine = this.#line;
  }
}
