import {
  closeSync,
  constants,
  fdatasyncSync,
  fstatSync,
  ftruncateSync,
  openSync,
  readSync,
  statSync,
  writeSync,
} from "node:fs";
import { dirname } from "node:path";
import { MEGABYTE } from "../../model/limits.js";
import { DamagedQueueError } from "../../util/errors.js";
import { using } from "../../util/files.js";
import { type Access, grant } from "./access.js";
import { readAt, replaceFile, syncFolder, syncFoldersAbove, unlessMissing, writeAt } from "./disk.js";
import type { Change } from "./records.js";
import {
  encodeCommit,
  encodeRecord,
  endsWithCommit,
  HEADER,
  JOURNAL_VERSION,
  MAX_CLOSING_RECORD_BYTES,
  MAX_PREALLOCATION_BYTES,
  replayRecords,
  withoutPreallocation,
} from "./records.js";

/** After a stat, the next write updates the file's times, which slows its sync. So a drain stats at most this often. */
const STAT_INTERVAL_SECONDS = 0.01;

const nextByte = Buffer.alloc(1);

/**
 * The changes made since jobs.json was last written. A checkpoint puts a new file in its place, so the file's identity
 * is the generation mark; holding it open keeps its inode number from being used again.
 *
 * A worker keeps zeros after the last commit (preallocated space), since a sync is much quicker when the file has not
 * grown. A checkpoint first cuts them off. So a zero where the next commit would go shows that nothing has happened.
 */
export class Journal {
  readonly #path: string;
  #file: number | undefined;
  #inode: number | undefined;
  /** The file's length when last looked at, which is beyond `#end` if space is preallocated or a write was cut off. */
  #length = 0;
  #end = 0;
  /** Where the first commit ends, if that has been read. It holds what the last checkpoint carried over. */
  #carriedEnd = 0;
  /** Whether there are bytes beyond `#end`, and all are zero. */
  #isPreallocated = false;
  #statAt = 0;
  #nameIsDurable = false;

  constructor(path: string) {
    this.#path = path;
  }

  get size(): number {
    return this.#isPreallocated ? this.#end : this.#length;
  }

  /** The bytes that a checkpoint could free. The notes that it has to carry over do not count, however many they are. */
  get growth(): number {
    return this.size - this.#carriedEnd;
  }

  /** Undefined if there is no journal. */
  get modifiedAt(): number | undefined {
    return this.#file === undefined ? undefined : fstatSync(this.#file).mtimeMs;
  }

  /** Whether all that the file holds is one commit with no change in it. */
  get isBare(): boolean {
    return this.size === HEADER.length + encodeRecord(".", "[]").length;
  }

  /** Commits by others or, once those are read, a write that was cut off. */
  #hasUnreadTail(): boolean {
    return this.size > this.#end;
  }

  /** What other processes did to the file since this one last read it. */
  check(): "unchanged" | "grown" | "replaced" {
    this.#isPreallocated &&= readSync(this.#file as number, nextByte, 0, 1, this.#end) === 1 && nextByte[0] === 0;
    if (this.#isPreallocated && process.uptime() - this.#statAt < STAT_INTERVAL_SECONDS) return "unchanged";
    const now = statSync(this.#path, { throwIfNoEntry: false });
    if (now?.ino !== this.#inode || (now?.size ?? 0) < this.#end) return "replaced";
    this.#statAt = process.uptime();
    this.#length = now?.size ?? 0;
    return this.#hasUnreadTail() ? "grown" : "unchanged";
  }

  /** Opens whatever is at the path now, ready to be read from its start. */
  open(mode: "read" | "write"): void {
    this.close();
    const flags = (mode === "read" ? constants.O_RDONLY : constants.O_RDWR) | constants.O_NOFOLLOW;
    this.#file = unlessMissing(() => openSync(this.#path, flags));
    if (this.#file === undefined) return;
    ({ ino: this.#inode, size: this.#length } = fstatSync(this.#file));
    if (this.#length === 0) return;
    const start = readAt(this.#file, 0, 32).toString("latin1");
    if (!start.startsWith(HEADER)) throw this.#unknownHeader(start);
    this.#end = HEADER.length;
  }

  /** Applies the commits that have not been read yet. */
  replay(apply: (change: Change) => void): void {
    if (this.#file === undefined) return;
    // Without the lock, a writer can overtake the read, which then has a gap. So damage has to be seen twice.
    for (let suspectAt: number | undefined; ; ) {
      const start = this.#end;
      const bytes = readAt(this.#file, start, this.#length - start);
      const written = withoutPreallocation(bytes);
      const { firstEnd, end, damagedAt } = replayRecords(written, apply);
      if (start === HEADER.length) this.#carriedEnd = start + firstEnd;
      this.#end += end;
      this.#isPreallocated = end === written.length && end < bytes.length;
      if (damagedAt === undefined) return;
      if (start + damagedAt === suspectAt) throw this.#damaged(`it is damaged at byte ${suspectAt}`);
      suspectAt = start + damagedAt;
    }
  }

  /** Applies once more the commits that have been read. */
  replayAgain(apply: (change: Change) => void): void {
    if (this.#file === undefined || this.#end === 0) return;
    replayRecords(readAt(this.#file, HEADER.length, this.#end - HEADER.length), apply);
  }

  /** Moves to the end without reading the commits. False if the last one is not whole: then only `replay` can. */
  skipToEnd(): boolean {
    if (this.#file === undefined || !this.#hasUnreadTail()) return true;
    const start = Math.max(this.#end, this.#length - MAX_PREALLOCATION_BYTES - MAX_CLOSING_RECORD_BYTES - 1);
    const written = withoutPreallocation(readAt(this.#file, start, this.#length - start));
    if (!endsWithCommit(written)) return false;
    this.#end = start + written.length;
    this.#isPreallocated = this.#end < this.#length;
    return true;
  }

  /** Whether `text` is anywhere in the file. A search is far quicker than a replay. */
  mentions(text: string): boolean {
    const wanted = Buffer.from(text);
    for (let at = 0; at < this.size; at += MEGABYTE)
      if (readAt(this.#file as number, at, MEGABYTE + wanted.length).includes(wanted)) return true;
    return false;
  }

  /** Once this returns, the changes survive a power cut. If it throws, none of them was made. */
  append(changes: readonly Change[], access: () => Access, moreToCome: boolean): void {
    if (this.#end === 0) this.restart([["snapshot", 0]], access());
    const file = this.#file as number;
    if (!this.#nameIsDurable) {
      grant(file, access());
      // Whoever renamed this file into place may have died before syncing the folder.
      syncFolder(dirname(this.#path));
      this.#nameIsDurable = true;
    }
    try {
      if (this.#hasUnreadTail()) this.#rollBack(file);
      let end = this.#end;
      for (const records of encodeCommit(changes)) {
        for (const record of records) end += writeAt(file, end, record);
        if (moreToCome && end >= this.#length) this.#preallocate(file, end);
        fdatasyncSync(file);
      }
      this.#end = end;
      this.#length = Math.max(this.#length, end);
      this.#isPreallocated = end < this.#length;
    } catch (error) {
      this.#rollBack(file);
      throw error;
    }
  }

  /** Needs no sync: other processes see it at once, and zeros that a power cut brings back do no harm. */
  dropPreallocation(): void {
    if (this.#isPreallocated) this.#truncate(this.#file as number);
  }

  /** Starts the next generation, with `carried` as its first commit. Preallocated space must have been dropped. */
  restart(carried: readonly Change[], access: Access, beforeRename?: () => void): void {
    // Whoever made the queue's folder may not have synced its name. That a journal exists shows that somebody has.
    if (this.#file === undefined) syncFoldersAbove(dirname(this.#path));
    const records = encodeCommit(carried).flatMap((group) => [...group]);
    replaceFile(this.#path, access, [HEADER, ...records], beforeRename);
    this.open("write");
    this.#end = this.#carriedEnd = this.#length;
    this.#nameIsDurable = true;
  }

  /** A dead writer's last commit may be whole but not yet on the disk, and must be before anything is built on it. */
  syncForDeadWriter(): void {
    unlessMissing(() => using(openSync(this.#path, "r"), fdatasyncSync));
    syncFolder(dirname(this.#path));
  }

  close(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = this.#inode = undefined;
    this.#length = this.#end = this.#carriedEnd = 0;
    this.#isPreallocated = this.#nameIsDurable = false;
  }

  /** The space grows with the journal, so that a short run writes little. */
  #preallocate(file: number, end: number): void {
    const zeros = Buffer.alloc(Math.min(end, MAX_PREALLOCATION_BYTES));
    try {
      this.#length = end + writeSync(file, zeros, 0, zeros.length, end);
    } catch {
      // A commit that fits on the disk must not fail for want of space after it.
    }
  }

  /** Synced, or a power cut could bring back a commit that was refused, or leave its end behind a later one. */
  #rollBack(file: number): void {
    this.#truncate(file);
    fdatasyncSync(file);
  }

  #truncate(file: number): void {
    ftruncateSync(file, this.#end);
    this.#length = this.#end;
    this.#isPreallocated = false;
  }

  #unknownHeader(start: string): DamagedQueueError {
    const version = Number(/^jobq journal (\d+)\n/.exec(start)?.[1]);
    if (!(version > JOURNAL_VERSION)) return this.#damaged("it is damaged at byte 0");
    return new DamagedQueueError(
      `cannot read ${this.#path}: a newer jobq wrote it, in format ${version}`,
      "Nothing was changed. Upgrade jobq.",
    );
  }

  #damaged(problem: string): DamagedQueueError {
    return new DamagedQueueError(
      `cannot read ${this.#path}: ${problem}`,
      "Nothing was changed. Restore it from a backup, or move it aside to go on without the changes that it holds.",
    );
  }
}
