import { closeSync, fstatSync, openSync, type Stats } from "node:fs";
import type { ByteSource } from "../../../codec/json/source.js";
import { MEGABYTE } from "../../../model/limits.js";
import { readAt } from "../disk.js";
import { beingRewritten } from "./unreadable.js";

/** A file up to this size is read in one go, and no later write can disturb its reader. */
const READ_WHOLE = 4 * MEGABYTE;
const READ_AHEAD = 128 * 1024;

export function isSameVersion(a: Stats | undefined, b: Stats | undefined): boolean {
  return a?.ino === b?.ino && a?.size === b?.size && a?.mtimeMs === b?.mtimeMs;
}

/** The bytes of one version of a file. A read throws if the file has since been written in place. */
export class FileVersion implements ByteSource {
  readonly stats: Stats;
  readonly size: number;
  readonly #path: string;
  readonly #file: number;
  readonly #onRead: () => void;
  #block: Buffer = Buffer.alloc(0);
  #blockAt = 0;
  #users = 1;

  constructor(path: string, onRead: () => void) {
    this.#path = path;
    this.#onRead = onRead;
    this.#file = openSync(path, "r");
    this.stats = fstatSync(this.#file);
    this.size = this.stats.size;
  }

  read(position: number, length: number): Buffer {
    const end = Math.min(position + length, this.size);
    const blockEnd = this.#blockAt + this.#block.length;
    if (position < this.#blockAt || end > blockEnd) {
      const isInOrder = position >= this.#blockAt && position < blockEnd + READ_AHEAD;
      if (this.size <= READ_WHOLE) this.#readBlock(0, this.size);
      else this.#readBlock(position, Math.max(end - position, isInOrder ? READ_AHEAD : 0));
    }
    return this.#block.subarray(position - this.#blockAt, end - this.#blockAt);
  }

  /** Keeps the file open until `release` is called once more. */
  retain(): void {
    this.#users++;
  }

  release(): void {
    if (--this.#users === 0) closeSync(this.#file);
  }

  #readBlock(position: number, length: number): void {
    const block = readAt(this.#file, position, length);
    const isCutShort = block.length < Math.min(length, this.size - position);
    if (isCutShort || !isSameVersion(fstatSync(this.#file), this.stats)) throw beingRewritten(this.#path);
    this.#block = block;
    this.#blockAt = position;
    this.#onRead();
  }
}
