import { formatEntry } from "../../../codec/entry.js";
import type { JobRecord } from "../../../model/job.js";
import { MEGABYTE } from "../../../model/limits.js";
import { crc32 } from "../crc32.js";

/** Between entries, with the indent that `formatEntry` gives the next one. */
const FIRST = "[\n  ";
const BETWEEN = ",\n  ";
const INDENT = 2;
/** A UTF-16 unit takes at most this many bytes in UTF-8. */
const WIDEST_UNIT = 3;

export function entryOf(job: JobRecord): string {
  return formatEntry(job, job.failedAt === undefined ? undefined : "failed").slice(INDENT);
}

/** Lays entries out as a jobs.json, and hands the bytes to `write` a block at a time. */
export class SnapshotFormatter {
  readonly #write: (block: Buffer) => void;
  readonly #block = Buffer.allocUnsafe(MEGABYTE);
  #filled = 0;
  #size = 0;
  #checksum = 0;

  constructor(write: (block: Buffer) => void) {
    this.#write = write;
  }

  /** Returns where in the file the entry lies. */
  add(entry: string | Buffer): { offset: number; length: number } {
    this.#put(this.#size === 0 ? FIRST : BETWEEN);
    const offset = this.#size;
    this.#put(entry);
    return { offset, length: this.#size - offset };
  }

  /** Returns the CRC-32 of the whole file. */
  end(): number {
    this.#put(this.#size === 0 ? "[]\n" : "\n]\n");
    this.#flush();
    return this.#checksum;
  }

  #put(piece: string | Buffer): void {
    const isText = typeof piece === "string";
    const mostBytes = piece.length * (isText ? WIDEST_UNIT : 1);
    if (this.#filled + mostBytes > this.#block.length) this.#flush();
    if (mostBytes > this.#block.length) {
      const bytes = isText ? Buffer.from(piece) : piece;
      this.#size += bytes.length;
      this.#emit(bytes);
    } else {
      const length = isText ? this.#block.write(piece, this.#filled) : piece.copy(this.#block, this.#filled);
      this.#filled += length;
      this.#size += length;
    }
  }

  #flush(): void {
    if (this.#filled > 0) this.#emit(this.#block.subarray(0, this.#filled));
    this.#filled = 0;
  }

  #emit(bytes: Buffer): void {
    this.#checksum = crc32(bytes, this.#checksum);
    this.#write(bytes);
  }
}
