// Other programs rewrite jobs.json in place, so what looks like damage may be a write that is still under way.

import { closeSync, fstatSync, openSync, type Stats } from "node:fs";
import type { ByteSource } from "../../../codec/json/source.js";
import { MEGABYTE } from "../../../model/limits.js";
import { monotonic, SECOND } from "../../../util/duration.js";
import { DamagedQueueError } from "../../../util/errors.js";
import { readAt } from "../disk.js";

/** How long a command waits for another program to finish writing. */
const MAX_WAIT_MS = 2 * SECOND;
/** Even a file that looks untouched is read again, since a truncation shows in its size before its time. */
const MIN_WAIT_MS = SECOND / 10;
const RETRY_DELAY_MS = 20;
/** In a burst, one wait for the lock can outlast `MAX_WAIT_MS`, and the next try can meet another write. */
const MIN_TRIES = 20;

export class UnreadableSnapshot extends DamagedQueueError {
  readonly #modifiedAt: number | undefined;

  constructor(path: string, problem: string, advice: string, modifiedAt?: number) {
    super(`cannot read ${path}: ${problem}`, advice, { transient: true });
    this.#modifiedAt = modifiedAt;
  }

  /** Whether the file has been left as it is for so long that nobody is still writing it. */
  get isSettled(): boolean {
    return this.#modifiedAt !== undefined && Date.now() - this.#modifiedAt > MAX_WAIT_MS;
  }
}

export function beingRewritten(path: string): UnreadableSnapshot {
  const advice = "Try again once it has finished. Programs should add with jobq add, which takes the lock.";
  return new UnreadableSnapshot(path, "another program is rewriting it", advice);
}

/** Allows more tries for a short while after a first failure, if a write under way would explain them. */
export class ReadRetry {
  readonly #since = monotonic();
  #tries = 1;

  shouldRetry(error: unknown): boolean {
    if (!(error instanceof UnreadableSnapshot)) return false;
    const waited = monotonic() - this.#since;
    return error.isSettled ? waited <= MIN_WAIT_MS : this.#tries < MIN_TRIES || waited <= MAX_WAIT_MS;
  }

  pause(): Promise<void> {
    this.#tries++;
    return new Promise((resume) => setTimeout(resume, RETRY_DELAY_MS));
  }
}

export async function retryWhileUnreadable<T>(read: () => T): Promise<T> {
  for (let retry: ReadRetry | undefined; ; ) {
    try {
      return read();
    } catch (error) {
      retry ??= new ReadRetry();
      if (!retry.shouldRetry(error)) throw error;
      await retry.pause();
    }
  }
}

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
