// An id tells one home from another. A path cannot, because the next `add` makes a deleted home again.
// A home gets its id from its first backup, so no other command pays for it.
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { accessOf } from "../../drivers/file/access.js";
import { replaceFile, unlessDiskFails } from "../../drivers/file/disk.js";
import { unlessThrows } from "../../util/errors.js";

interface IdFile {
  readonly id: string;
  /** The real path and the inode of the home that wrote the file. */
  readonly path: string;
  readonly inode: string;
}

/** The id is no secret, and everyone who may back the home up has to read it. */
const MODE = 0o644;

/** A home that was renamed keeps its id, and so does one that was put back in its place. A copy elsewhere has none. */
export function homeIdOf(home: string): string | undefined {
  const stored = read(home);
  return stored && (stored.path === home || stored.inode === inodeOf(home)) ? stored.id : undefined;
}

/** Does nothing on a full or read-only disk, where a home must still be backed up. */
export function recordHomeId(home: string, id: string): void {
  const content: IdFile = { id, path: home, inode: inodeOf(home) };
  if (isDeepStrictEqual(read(home), content)) return;
  const file = idFileOf(home);
  unlessDiskFails(() => replaceFile(file, { ...accessOf(file), mode: MODE }, [`${JSON.stringify(content)}\n`]));
}

/** A resumed backup takes the id of its home, unless that home is still in place, as it is when a restore is rehearsed. */
export function inheritHomeId(resumed: string): void {
  const stored = read(resumed);
  if (stored && (stored.path === resumed || homeIdOf(stored.path) !== stored.id)) recordHomeId(resumed, stored.id);
}

function inodeOf(folder: string): string {
  return String(statSync(folder, { bigint: true }).ino);
}

function read(home: string): IdFile | undefined {
  return unlessThrows(() => JSON.parse(readFileSync(idFileOf(home), "utf8"))) ?? undefined;
}

function idFileOf(home: string): string {
  return join(home, "home-id.json");
}
