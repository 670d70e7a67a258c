// Tells one home from another. A path cannot, because a home that was deleted is made again by the next `add`.
// A home gets its id from its first backup, so no other command pays for it.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { accessOf } from "../../drivers/file/access.js";
import { replaceFile, unlessDiskFails } from "../../drivers/file/disk.js";
import { unlessThrows } from "../../util/errors.js";

interface IdFile {
  readonly id: string;
  /** The real path of the home that wrote the file. */
  readonly path: string;
}

/** The id is no secret, and everyone who may back the home up has to read it. */
const MODE = 0o644;

/** A home that was moved keeps its id. A copy, such as `cp -a` makes, has none while its original is still in place. */
export function homeIdOf(home: string): string | undefined {
  const own = read(home);
  const isCopy = own !== undefined && own.path !== home && read(own.path)?.id === own.id;
  return isCopy ? undefined : own?.id;
}

/** Does nothing on a full or read-only disk, where a home must still be backed up. */
export function recordHomeId(home: string, id: string): void {
  const stored = read(home);
  if (stored?.id === id && stored.path === home) return;
  const file = idFileOf(home);
  const content: IdFile = { id, path: home };
  unlessDiskFails(() => replaceFile(file, { ...accessOf(file), mode: MODE }, [`${JSON.stringify(content)}\n`]));
}

function read(home: string): IdFile | undefined {
  return unlessThrows(() => JSON.parse(readFileSync(idFileOf(home), "utf8"))) ?? undefined;
}

function idFileOf(home: string): string {
  return join(home, "home-id.json");
}
