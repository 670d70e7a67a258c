// A file that holds nothing but room on the disk. A job starts, and one is added, only while it is whole. It is given
// up for a commit that the disk refuses, so a result or a removal can be stored however full the disk has become.
// Room inside the journal would not do, because the lock and a checkpoint need some too. Another program can take the
// room that is given up, so a run also keeps its results until they are stored.
import { constants, ftruncateSync, openSync, statfsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { MEGABYTE } from "../../model/limits.js";
import { using } from "../../util/files.js";
import { accessOf, grant } from "./access.js";
import { isOutOfRoom, unlessDiskFails, writeAt } from "./disk.js";

/** Enough for the results of the jobs that run at once. */
const BLOCK_BYTES = MEGABYTE / 4;
const MAX_BYTES = 16 * MEGABYTE;
/** A disk may refuse the whole of a write that nearly fits. */
const PIECE_BYTES = 16 * 1024;

/** Removing every job takes a journal of up to a quarter of the queue's size. */
function sizeFor(queueBytes: number): number {
  return Math.min(BLOCK_BYTES * (1 + Math.round(queueBytes / MEGABYTE)), MAX_BYTES);
}

/** Whether the disk of this queue file has too little room for a reserve to be made whole again. */
export function lacksRoom(queue: string): boolean {
  const disk = unlessDiskFails(() => statfsSync(dirname(queue)));
  // A file system that cannot tell its size gives no blocks at all.
  return disk !== undefined && disk.blocks > 0 && disk.bavail * disk.bsize < BLOCK_BYTES;
}

export class Reserve {
  readonly #queue: string;
  readonly #path: string;
  /** The size that it had, from when it is given up until it is taken back. */
  #givenUp = 0;

  constructor(queue: string) {
    this.#queue = queue;
    this.#path = `${queue}.reserve`;
  }

  /** Whether the disk has less room left than the reserve holds. */
  get isDiskFull(): boolean {
    const disk = unlessDiskFails(() => statfsSync(dirname(this.#path)));
    return disk !== undefined && disk.bavail * disk.bsize < Math.max(this.#size, this.#givenUp);
  }

  /**
   * Returns the disk's error if it has no room for the reserve. Only an add needs the part that is for removals, so
   * that a queue can always drain. Any other fault leaves the queue without a reserve, which is no reason to stop it.
   */
  fill(queueBytes: number, isAdding: boolean): unknown {
    const [before, most] = [this.#size, sizeFor(queueBytes)];
    const wanted = isAdding ? most : Math.max(BLOCK_BYTES, Math.min(before, most));
    try {
      if (wanted !== before) this.#resize(before, wanted);
      return undefined;
    } catch (error) {
      unlessDiskFails(() => this.#resize(before, before));
      return isOutOfRoom(error) ? error : undefined;
    }
  }

  /**
   * Half at a time is safer, since whatever filled the disk may take the room first. Returns whether there was any.
   * Needs no lock, since on a full disk the lock may be what cannot be made.
   */
  giveUp(share: "half" | "all"): boolean {
    const size = this.#size;
    const kept = share === "half" && size > PIECE_BYTES ? Math.floor(size / 2) : 0;
    this.#givenUp ||= size;
    unlessDiskFails(() => this.#resize(size, kept));
    return this.#size < size;
  }

  /** Takes back as much of the given-up space as is left, before another program takes it. */
  takeBack(): void {
    if (this.#givenUp > 0) unlessDiskFails(() => this.#resize(this.#size, this.#givenUp));
    this.#givenUp = 0;
  }

  get #size(): number {
    return statSync(this.#path, { throwIfNoEntry: false })?.size ?? 0;
  }

  #resize(from: number, to: number): void {
    using(openSync(this.#path, constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW, 0o600), (file) => {
      grant(file, accessOf(this.#queue));
      // Not zeros, which a copy may turn into a hole that holds no room.
      const piece = Buffer.alloc(PIECE_BYTES, "\n");
      for (let at = from; at < to; ) at += writeAt(file, at, piece.subarray(0, to - at));
      ftruncateSync(file, to);
    });
  }
}
