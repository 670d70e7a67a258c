import { InputError } from "../../model/errors.js";
import { MAX_JOB_BYTES, megabytes } from "../../model/limits.js";

/** Follows a CSV file as it arrives, and refuses a line that no job could hold. */
export class LineMeter {
  #lineBytes = 0;

  /** A chunk is far smaller than the limit, so only a line that spans chunks can pass it. */
  add(chunk: Uint8Array): void {
    const lastBreak = Math.max(chunk.lastIndexOf(0x0a), chunk.lastIndexOf(0x0d));
    this.#lineBytes = lastBreak === -1 ? this.#lineBytes + chunk.length : chunk.length - lastBreak;
    if (this.#lineBytes > MAX_JOB_BYTES)
      throw new InputError(`a row is larger than the limit of ${megabytes(MAX_JOB_BYTES)}`);
  }
}
