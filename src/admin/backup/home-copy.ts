// Copies a home while it is in use. It knows nothing of what a home holds, except that a queue is copied under its lock.
// So a feature that adds files to the home needs no code for backups.
import {
  constants,
  fstatSync,
  fsyncSync,
  futimesSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  realpathSync,
  rmSync,
  type Stats,
  statSync,
  symlinkSync,
} from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { stampOf } from "../../config/file-stamps.js";
import { type Access, grant } from "../../drivers/file/access.js";
import { isOutOfRoom, readAt, unlessMissing, writeAt } from "../../drivers/file/disk.js";
import { HEADER } from "../../drivers/file/records.js";
import { beingRewritten } from "../../drivers/file/snapshot/content.js";
import { Transactor } from "../../drivers/file/transactor.js";
import { MEGABYTE } from "../../model/limits.js";
import { StorageError, systemCode, unlessThrows, whyUnreadable } from "../../util/errors.js";
import { hasRights, isWithin, using } from "../../util/files.js";

const JOURNAL = ".journal";
const REMOVED = ".removed";
/** The endings of a queue's files that hold none of its data. */
const SCRATCH = /\.(baseline|index|lock|lock\..*|replaced|reserve|tmp)$/;

/** Throughout, `from` is a path in the home and `to` one in the copy. */
export class HomeCopy {
  /** What was not copied, and why. */
  readonly leftOut = new Set<string>();
  /** The real path of each queue file, by its path in the copy. Queue files that are found in the home are added. */
  readonly queues = new Map<string, string>();
  /** Paths in the copy to which nothing is copied. */
  readonly skipped = new Set<string>();
  readonly #home: string;
  readonly #copy: string;
  /** By its path in the copy, the version of each file that has been copied. */
  readonly #copied = new Map<string, string>();
  readonly #folders = new Set<string>();
  #onProgress = (): void => {};

  /** Neither path leads through a link. */
  constructor(home: string, copy: string) {
    this.#home = home;
    this.#copy = copy;
  }

  async run(): Promise<void> {
    this.#folder(this.#home, this.#copy, []);
    for (const [to, from] of this.queues) await this.#queue(from, to);
    // Copy the home again, because jobs may now refer to new files, such as logs.
    this.#folder(this.#home, this.#copy, []);
  }

  sync(): void {
    for (const path of [...this.#copied.keys(), ...this.#folders]) using(openSync(path, "r"), fsyncSync);
  }

  /** Most of the bytes are copied before the lock is taken, so that workers and adds wait only for what has changed. */
  async #queue(from: string, to: string): Promise<void> {
    const copyFiles = (): void => {
      const name = basename(from);
      // A commit into preallocated space can leave the journal's size and time as they were.
      this.#copied.delete(to + JOURNAL);
      for (const own of unlessMissing(() => readdirSync(dirname(from))) ?? []) {
        const ending = own.slice(name.length);
        if (!belongsTo(name, own) || SCRATCH.test(ending)) continue;
        if (ending === REMOVED && !hasRights(from + ending, constants.R_OK))
          this.leftOut.add(
            `${from + ending} has the jobs that edits removed, and only the queue's writers may read it`,
          );
        else this.#entry(from + ending, to + ending, []);
      }
    };
    this.#provideFolder(dirname(to), statSync(this.#home));
    copyFiles();
    const store = new Transactor(from);
    this.#onProgress = (): void => store.reportProgress();
    try {
      // A damaged queue fails here, and so never replaces a whole backup.
      await store.read(() => {
        const before = stampOf([from, from + JOURNAL]);
        copyFiles();
        // On a full or read-only disk there may be no lock to take, and other programs take none.
        if (stampOf([from, from + JOURNAL]) !== before) throw beingRewritten(from);
      });
    } finally {
      store.close();
    }
  }

  /** `above` lists the folders that contain this one, so that a link back to one of them is not followed. */
  #folder(from: string, to: string, above: readonly string[]): void {
    this.#provideFolder(to, statSync(from));
    const names = readdirSync(from);
    for (const journal of names.filter((name) => isJournal(join(from, name)))) {
      const queue = journal.slice(0, -JOURNAL.length);
      if (!this.queues.has(join(to, queue))) this.queues.set(join(to, queue), join(from, queue));
    }
    const queuesHere = [...this.queues.keys()].filter((queue) => dirname(queue) === to);
    for (const name of names) {
      const path = join(to, name);
      if (this.skipped.has(path) || queuesHere.some((queue) => belongsTo(queue, path))) continue;
      this.#entry(join(from, name), path, [...above, from]);
    }
  }

  #entry(from: string, to: string, above: readonly string[]): void {
    try {
      const stats = lstatSync(from);
      if (stats.isSymbolicLink()) this.#link(from, to, above);
      else if (stats.isDirectory()) this.#folder(from, to, above);
      else if (stats.isFile()) this.#file(from, to);
      else this.leftOut.add(`${from} is not an ordinary file`);
    } catch (error) {
      const code = systemCode(error);
      // Logs, attachments and temporary files come and go.
      if (code === "ENOENT" && lstatSync(from, { throwIfNoEntry: false }) === undefined) return;
      if (code === undefined) throw error;
      throw new StorageError(
        `cannot copy ${from}: ${isOutOfRoom(error) ? "the backup's disk is full" : whyUnreadable(error)}`,
        "The home, and any earlier backup, are as they were. Mend that, then try again.",
      );
    }
  }

  /** No link in the copy leads out of it: one that left the home is replaced by what it led to. */
  #link(from: string, to: string, above: readonly string[]): void {
    const target = unlessThrows(() => realpathSync.native(from));
    if (target !== undefined && isWithin(this.#home, target)) {
      rmSync(to, { force: true });
      symlinkSync(relative(dirname(to), join(this.#copy, relative(this.#home, target))) || ".", to);
    } else if (target === undefined || [...above, this.#copy].some((folder) => isWithin(target, folder))) {
      this.leftOut.add(`${from} is a link that leads nowhere, or to a folder above the home or the backup`);
    } else if (![process.getuid?.(), statSync(target).uid].includes(lstatSync(from).uid)) {
      // Root's backup would otherwise hand a user any file that they can name.
      this.leftOut.add(`${from} is one user's link to another's file`);
    } else this.#entry(target, to, above);
  }

  #file(from: string, to: string): void {
    const version = stampOf([from]);
    if (this.#copied.get(to) === version) return;
    using(openSync(from, constants.O_RDONLY | constants.O_NOFOLLOW), (source) => {
      const stats = fstatSync(source);
      rmSync(to, { force: true });
      using(openSync(to, "wx", 0o600), (file) => {
        grant(file, accessLike(stats));
        for (let at = 0; at < stats.size; at += MEGABYTE) {
          writeAt(file, at, readAt(source, at, Math.min(MEGABYTE, stats.size - at)));
          this.#onProgress();
        }
        futimesSync(file, stats.atimeMs / 1000, stats.mtimeMs / 1000);
      });
    });
    this.#copied.set(to, version);
  }

  /**
   * A copied folder is always writable by its owner, so that the next backup can delete it. The top folder is private.
   */
  #provideFolder(to: string, like: Stats): void {
    if (this.#folders.has(to)) return;
    mkdirSync(to, { recursive: true, mode: 0o700 });
    const mode = to === this.#copy ? 0o700 : (like.mode & 0o2777) | 0o700;
    using(openSync(to, "r"), (folder) => grant(folder, { ...accessLike(like), mode }));
    this.#folders.add(to);
  }
}

/** A queue's files are its jobs.json and all that are named after it. */
function belongsTo(queue: string, file: string): boolean {
  return file === queue || file.startsWith(`${queue}.`);
}

function accessLike({ mode, uid, gid }: Stats): Access {
  return { mode: mode & 0o777, uid: process.getuid?.() === 0 ? uid : -1, gid };
}

function isJournal(path: string): boolean {
  if (!path.endsWith(JOURNAL) || !lstatSync(path, { throwIfNoEntry: false })?.isFile()) return false;
  return using(openSync(path, "r"), (file) => readAt(file, 0, HEADER.length).toString()) === HEADER;
}
