import { InputError } from "../model/errors.js";
import { MAX_JOB_BYTES, megabytes } from "../model/limits.js";
import { QUOTE } from "./json/scan.js";

const SPACE = 0x20;
const LINE_FEED = 0x0a;
const RETURN = 0x0d;
/** What can stand before a cell. The file's own delimiter is not known yet. */
const BEFORE_CELL = new Set(Buffer.from("\n\r,;\t|"));

/** Follows a CSV file as it arrives, and refuses a row that no job could hold. */
export class RowMeter {
  #rowBytes = 0;
  #isQuoted = false;
  /** True at the start of a cell, and right after a closing quote, since a doubled quote does not end its cell. */
  #quoteOpens = true;

  add(chunk: Uint8Array): void {
    let rowStart = -this.#rowBytes;
    for (let at = 0; at < chunk.length; at++) {
      if (this.#isQuoted) {
        at = chunk.indexOf(QUOTE, at);
        if (at === -1) break;
        this.#isQuoted = false;
        continue;
      }
      const byte = chunk[at] as number;
      if (byte === QUOTE) this.#isQuoted = this.#quoteOpens;
      else if (byte !== SPACE) this.#quoteOpens = BEFORE_CELL.has(byte);
      if (byte === LINE_FEED || byte === RETURN) rowStart = at;
    }
    // A chunk is far smaller than the limit, so only a row that spans chunks can pass it.
    this.#rowBytes = chunk.length - rowStart;
    if (this.#rowBytes <= MAX_JOB_BYTES) return;
    throw new InputError(
      `a row is larger than the limit of ${megabytes(MAX_JOB_BYTES)}`,
      this.#isQuoted ? "Nothing was queued. Look for a quotation mark that is not closed." : "Nothing was queued.",
    );
  }
}
