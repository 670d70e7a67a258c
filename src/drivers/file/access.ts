// Whoever writes, every file of a queue has the group and mode of its jobs.json, and under root its owner too.
// Otherwise one `sudo jobq run` would lock the queue's own user out.
import { constants, existsSync, fchmodSync, fchownSync, fstatSync, mkdirSync, openSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { systemCode, unlessCode } from "../../util/errors.js";
import { hasRights, using } from "../../util/files.js";

export interface Access {
  readonly mode: number;
  /** -1 leaves it unchanged. */
  readonly uid: number;
  readonly gid: number;
}

/** Mail holds reset links, so a new queue is its user's alone. */
const PRIVATE = 0o600;

export function accessOf(file: string): Access {
  const isRoot = process.getuid?.() === 0;
  const existing = statSync(file, { throwIfNoEntry: false });
  if (existing) return { mode: existing.mode & 0o777, uid: isRoot ? existing.uid : -1, gid: existing.gid };
  const { uid, gid } = isRoot ? statSync(dirname(file)) : { uid: -1, gid: -1 };
  return { mode: PRIVATE, uid, gid };
}

/**
 * For a copy of jobs, which only the users who can change the queue need to read. It does not take the mode of
 * jobs.json, because an editor may leave that file open to all.
 */
export function writersAccessOf(file: string): Access {
  const access = accessOf(file);
  const writers = access.mode & 0o022;
  return { ...access, mode: PRIVATE | writers | (writers << 1) };
}

function forFolder(access: Access): Access {
  return { ...access, mode: access.mode | ((access.mode & 0o444) >> 2) };
}

/** Works on a descriptor, so that root cannot be led to another file by a link in the user's folder. */
export function grant(descriptor: number, { mode, uid, gid }: Access): void {
  const now = fstatSync(descriptor);
  let granted = mode;
  try {
    if ((uid !== -1 && uid !== now.uid) || (gid !== -1 && gid !== now.gid)) fchownSync(descriptor, uid, gid);
  } catch (error) {
    if (systemCode(error) !== "EPERM") throw error;
    // The file stays in another group, which must not gain what was meant for the queue's.
    if (gid !== now.gid) granted = (mode & 0o707) | ((mode & 0o007) << 3);
  }
  // The file may be another user's, and only its owner can change its mode.
  if ((now.mode & 0o777) !== granted)
    unlessCode(["EPERM"], () => fchmodSync(descriptor, granted | (now.mode & 0o2000)));
}

/** Whether the folder is there, and this user may not list and change it. */
export function isClosedFolder(path: string): boolean {
  return existsSync(path) && !hasRights(path, constants.R_OK | constants.W_OK | constants.X_OK);
}

/** Creates the folder if it is missing. */
export function provideFolder(path: string, access: Access): void {
  // A recursive mkdir reports a read-only file system as ENOENT, so it makes only the folders above.
  if (!existsSync(dirname(path))) mkdirSync(dirname(path), { mode: 0o700, recursive: true });
  unlessCode(["EEXIST"], () => mkdirSync(path, 0o700));
  using(openSync(path, constants.O_DIRECTORY | constants.O_NOFOLLOW), (folder) => grant(folder, forFolder(access)));
}
