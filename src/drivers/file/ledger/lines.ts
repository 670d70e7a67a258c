// The ledger's files: JSON Lines after a header, read a block at a time. A crash can leave a torn line anywhere.
// The history has no index. A search passes over each block that lacks the text, which costs a small multiple of
// `grep`, and leaves `forget` no second copy to clean.
import { closeSync, constants, existsSync, fdatasyncSync, fstatSync, ftruncateSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { DamagedQueueError, unlessThrows } from "../../../util/errors.js";
import { using } from "../../../util/files.js";
import { escapeRegExp } from "../../../util/regexp.js";
import { type Access, grant } from "../access.js";
import { inPieces, readAt, replaceFile, syncFolder, unlessMissing, writeAt } from "../disk.js";

export const HEADER = '{"jobqLedger":1}\n';
const NEWLINE = 0x0a;
const BLOCK = 256 * 1024;
/** Small enough for its text to be a short-lived string, which halves the time of a search. */
const SEARCH_BLOCK = 64 * 1024;
const USUAL_LINE = 1024;

/** Returns whether the file is new. */
export function appendLines(path: string, items: readonly unknown[], access: Access): boolean {
  const isNew = !existsSync(path);
  if (isNew) replaceFile(path, access, [HEADER]);
  using(openSync(path, constants.O_RDWR | constants.O_NOFOLLOW), (file) => {
    grant(file, access);
    let end = fstatSync(file).size;
    if (end === 0) end += writeAt(file, end, Buffer.from(HEADER));
    if (readAt(file, end - 1, 1)[0] !== NEWLINE) end += writeAt(file, end, Buffer.from("\n"));
    const start = end;
    try {
      for (const piece of asLines(items)) end += writeAt(file, end, Buffer.from(piece));
    } catch (error) {
      // The lines that did fit would keep a full disk full.
      ftruncateSync(file, start);
      throw error;
    }
    fdatasyncSync(file);
  });
  // Whoever created the file may have died before syncing the folder.
  if (!isNew) syncFolder(dirname(path));
  return isNew;
}

export function replaceLines(path: string, items: Iterable<unknown>, access: Access): void {
  replaceFile(path, access, (write) => {
    write(Buffer.from(HEADER));
    for (const piece of asLines(items)) write(Buffer.from(piece));
  });
}

/** Each piece holds many whole lines. */
function asLines(items: Iterable<unknown>): Iterable<string> {
  return inPieces(items, (item) => `${JSON.stringify(item)}\n`);
}

/** An open file of the ledger, as far as it went when it was opened. */
export class LineFile<Item> {
  readonly size: number;
  readonly #file: number;

  /** Undefined where there is no such file. */
  static open<Item>(path: string): LineFile<Item> | undefined {
    const file = unlessMissing(() => openSync(path, "r"));
    if (file === undefined) return undefined;
    const lines = new LineFile<Item>(file);
    if (lines.size === 0 || lines.bytesAt(0, HEADER.length).toString("latin1") === HEADER) return lines;
    lines.close();
    throw new DamagedQueueError(
      `cannot read ${path}: it is damaged, or a newer jobq wrote it`,
      "No job is affected. Upgrade jobq, or move the file aside to go on without what it records.",
    );
  }

  private constructor(file: number) {
    this.#file = file;
    this.size = fstatSync(file).size;
  }

  bytesAt(position: number, length: number): Buffer {
    return readAt(this.#file, position, length);
  }

  /** The first whole item from `offset` on. */
  itemAt(offset: number): Item | undefined {
    for (const { item } of this.forwards(offset, USUAL_LINE)) return item;
    return undefined;
  }

  *forwards(from: number = HEADER.length, blockLength: number = BLOCK): Generator<{ item: Item; offset: number }> {
    for (let at = from, length = blockLength; at < this.size; ) {
      const block = this.bytesAt(at, length);
      const whole = block.length < length ? block.length : block.lastIndexOf(NEWLINE) + 1;
      if (block.length === 0) return;
      if (whole === 0) length *= 2;
      for (let start = 0, end = 0; start < whole; start = end) {
        end = block.indexOf(NEWLINE, start) + 1 || whole;
        const item = unlessThrows<Item>(() => JSON.parse(block.toString("utf8", start, end)));
        if (item) yield { item, offset: at + start };
      }
      at += whole;
    }
  }

  /** Last to first, a block's items at a time. Lines that lack the ASCII text, in any letter case, are passed over. */
  *backwards(containing = ""): Generator<Item[]> {
    const pattern = new RegExp(escapeRegExp(containing), "i");
    for (let end = this.size, buffer = Buffer.allocUnsafe(SEARCH_BLOCK); end > HEADER.length; ) {
      const at = Math.max(HEADER.length, end - buffer.length);
      const block = readAt(this.#file, at, end - at, buffer);
      const first = at === HEADER.length ? 0 : block.indexOf(NEWLINE) + 1 || block.length;
      if (first === block.length) buffer = Buffer.allocUnsafe(2 * buffer.length);
      end = at + first;
      // Latin-1 costs only a copy, and shows ASCII as it is.
      const lines = pattern.test(block.toString("latin1", first)) ? block.toString("utf8", first).split("\n") : [];
      const wanted = lines.filter((line) => line !== "" && pattern.test(line)).reverse();
      yield wanted.flatMap((line) => unlessThrows<Item>(() => JSON.parse(line)) || []);
    }
  }

  close(): void {
    closeSync(this.#file);
  }
}
