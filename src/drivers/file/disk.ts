// The store's writes are synchronous on purpose. They happen under the lock, where nothing else may run, and a trip
// through the thread pool costs as much as the sync itself on a fast disk.
import {
  fstatSync,
  fsyncSync,
  lstatSync,
  openSync,
  readlinkSync,
  readSync,
  realpathSync,
  renameSync,
  type Stats,
  statfsSync,
  statSync,
  unlinkSync,
  writeSync,
} from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { StorageError, systemCode, unlessCode } from "../../util/errors.js";
import { using } from "../../util/files.js";
import { type Access, grant } from "./access.js";

/** The pieces of a file, or a function that writes them. */
type Contents = Iterable<string | Buffer> | ((write: (bytes: Buffer) => void) => void);

/** Replaces a file whole: a crash leaves either the old one or the new. `beforeRename` may throw to call it off. */
export function replaceFile(path: string, access: Access, contents: Contents, beforeRename?: () => void): Stats {
  const temporary = `${path}.tmp`;
  unlessMissing(() => unlinkSync(temporary));
  try {
    const written = using(openSync(temporary, "wx", 0o600), (file) => {
      grant(file, access);
      let size = 0;
      const write = (piece: string | Buffer): void => {
        size += writeAt(file, size, typeof piece === "string" ? Buffer.from(piece) : piece);
      };
      if (typeof contents === "function") contents(write);
      else for (const piece of contents) write(piece);
      fsyncSync(file);
      return fstatSync(file);
    });
    beforeRename?.();
    renameSync(temporary, path);
    syncFolder(dirname(path));
    return written;
  } catch (error) {
    unlessMissing(() => unlinkSync(temporary));
    throw error;
  }
}

export function syncFolder(path: string): void {
  using(openSync(path, "r"), fsyncSync);
}

/** Makes the way to `folder` survive a power cut, from where its file system is mounted. */
export function syncFoldersAbove(folder: string): void {
  const parent = dirname(folder);
  if (parent === folder || statSync(parent).dev !== statSync(folder).dev) return;
  // A user may be allowed through a folder, such as /home, without being allowed to open it.
  unlessCode(["EACCES", "EPERM"], () => syncFolder(parent));
  syncFoldersAbove(parent);
}

/** Linux's numbers for ext4, XFS, Btrfs, ZFS, F2FS, tmpfs and OverlayFS. */
const LOCAL_FILE_SYSTEMS = [0xef53, 0x58465342, 0x9123683e, 0x2fc12fc1, 0xf2f52010, 0x01021994, 0x794c7630];

/** False for any file system that is not known to be local. */
export function isOnLocalFileSystem(path: string): boolean {
  return LOCAL_FILE_SYSTEMS.includes(unlessDiskFails(() => statfsSync(path).type) ?? 0);
}

export function writeAt(file: number, position: number, bytes: Buffer): number {
  for (let written = 0; written < bytes.length; ) {
    written += writeSync(file, bytes, written, bytes.length - written, position + written);
  }
  return bytes.length;
}

/** Gives fewer bytes only where the file ends. */
export function readAt(
  file: number,
  position: number,
  length: number,
  bytes: Buffer = Buffer.allocUnsafe(length),
): Buffer {
  let filled = 0;
  while (filled < length) {
    const read = readSync(file, bytes, filled, length - filled, position + filled);
    if (read === 0) break;
    filled += read;
  }
  return bytes.subarray(0, filled);
}

/** Joins the texts of the items into pieces of about a megabyte: few writes, and never one huge string. */
export function* inPieces<Item>(
  items: Iterable<Item>,
  textOf: (item: Item) => string,
  separator = "",
): Generator<string> {
  let piece = "";
  for (const item of items) {
    piece += piece === "" ? textOf(item) : separator + textOf(item);
    if (piece.length < 1 << 20) continue;
    yield piece;
    piece = "";
  }
  if (piece !== "") yield piece;
}

export function unlessMissing<T>(act: () => T): T | undefined {
  return unlessCode(["ENOENT"], act);
}

/** For work that the queue can do without. Any system error gives undefined. */
export function unlessDiskFails<T>(act: () => T): T | undefined {
  try {
    return act();
  } catch (error) {
    if (systemCode(error) !== undefined) return undefined;
    throw error;
  }
}

/** Takes a system error. */
export function isOutOfRoom(error: unknown): boolean {
  return ["ENOSPC", "EDQUOT"].includes(systemCode(error) ?? "");
}

const FREE_SPACE = "Free some space, then try again.";
const GRANT_ACCESS = "This user needs to read and write the file, its folder and the files named after it.";
const FAULTS: Record<string, [what: string, cure: string]> = {
  ENOSPC: ["the disk is full", FREE_SPACE],
  EDQUOT: ["the disk quota is used up", FREE_SPACE],
  EFBIG: ["a file size limit was reached", "Raise the limit (ulimit -f), then try again."],
  EACCES: ["permission denied", GRANT_ACCESS],
  EPERM: ["permission denied", GRANT_ACCESS],
  EROFS: ["the file system is read-only", "Mount it for writing, then try again."],
};

/** Puts a system error in the user's terms. Any other error is returned as it is. */
export function asStorageError(error: unknown, path: string): unknown {
  const code = systemCode(error);
  if (code === undefined) return error;
  const [what, cure] = FAULTS[code] ?? [(error as Error).message, "Check the disk and the path, then try again."];
  return new StorageError(
    `cannot use ${path}: ${what}`,
    `The change was not stored, and the jobs already queued are intact. ${cure}`,
    { cause: error, transient: isOutOfRoom(error) },
  );
}

export function withStorageErrors<T>(path: string, act: () => T): T {
  try {
    return act();
  } catch (error) {
    throw asStorageError(error, path);
  }
}

/** Where a queue really is. A rename would replace a link, and two names for one queue would have two locks. */
export function locateQueue(path: string): string {
  const target = statSync(path, { throwIfNoEntry: false });
  if (target?.isFile()) return realpathSync.native(path);
  if (target)
    throw new StorageError(
      `cannot use ${path}: it is not an ordinary file`,
      "Nothing was changed. Name a file, such as jobs.json.",
    );
  const isDanglingLink = lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink();
  const folder = unlessMissing(() => realpathSync.native(dirname(path)));
  if (folder === undefined) return resolve(path);
  return isDanglingLink ? locateQueue(resolve(folder, readlinkSync(path))) : join(folder, basename(path));
}
