// Forgetting a person in the home's own files: kept mail and job logs.
import { constants, openSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { unlessMissing, writeAt } from "../../drivers/file/disk.js";
import { logFolderOf, SEGMENT_NAME } from "../../jobs/logs/folder.js";
import { withoutRecipient } from "../../mail/index.js";
import { type KeptFile, type KeptMail, readKeptFile } from "../../outbox/kept/folder.js";
import { using } from "../../util/files.js";
import type { Person } from "./person.js";

/** `mentioning` are the files of other people's mail whose text has the address. */
export function forgetKeptMail(
  kept: KeptMail,
  person: Person,
  dryRun: boolean,
): { deleted: number; edited: number; mentioning: string[] } {
  const result = { deleted: 0, edited: 0, mentioning: [] as string[] };
  const [theirParts, otherParts] = [new Set<string>(), new Set<string>()];
  const theirs: string[] = [];
  const isInText = (text: string): boolean => person.isIn(text) || person.isIn(unquoted(text));
  // Thousands of mails may share a part, so each is read once.
  const inParts = new Map<string, boolean>();
  const isInPart = (digest: string): boolean => {
    if (!inParts.has(digest))
      inParts.set(digest, isInText(unlessMissing(() => readFileSync(kept.partPath(digest), "latin1")) ?? ""));
    return inParts.get(digest) === true;
  };
  for (const path of kept.paths()) {
    const file = readKeptFile(path);
    const isRecipient = file?.recipients.includes(person.key);
    const message = file && isRecipient && file.recipients.length > 1 ? kept.messageOf(file) : undefined;
    // A file that cannot be read as a mail is of no use to anyone.
    const goes = file ? isRecipient && !message : person.isIn(unlessMissing(() => readFileSync(path, "utf8")));
    if (goes) theirs.push(path);
    for (const digest of partsOf(file)) (goes ? theirParts : otherParts).add(digest);
    const rest = message && withoutRecipient(message, person.key);
    if (rest) result.edited++;
    if (rest && !dryRun) kept.write(path, rest, statSync(path).mtimeMs);
    if (goes || !file) continue;
    const isMentioned = rest
      ? isInText(Buffer.from(rest.eml).toString("latin1"))
      : file.pieces.some((piece) => (typeof piece === "string" ? isInText(piece) : isInPart(piece.sha256)));
    if (isMentioned || person.isIn(file.bounceTo)) result.mentioning.push(path);
  }
  // Delete the parts first, because only a mail's file says which parts belong to it.
  const parts = [...theirParts].filter((digest) => !otherParts.has(digest)).map((digest) => kept.partPath(digest));
  if (!dryRun) for (const path of [...parts, ...theirs]) rmSync(path, { force: true });
  return { ...result, deleted: theirs.length };
}

/** Takes byte text. Quoted-printable may break an address across lines, and escapes what is not ASCII. */
function unquoted(text: string): string {
  const bytes = text.replace(/=(?:\r\n|([0-9A-F]{2}))/g, (_, hex = "") => Buffer.from(hex, "hex").toString("latin1"));
  return Buffer.from(bytes, "latin1").toString();
}

function partsOf(file: KeptFile | undefined): string[] {
  return file?.pieces.flatMap((piece) => (typeof piece === "string" ? [] : piece.sha256)) ?? [];
}

/**
 * Overwrites the address in place, so that a running job and a reader keep their offsets. Returns the number of files.
 */
export function forgetInLogs(home: string, person: Person, dryRun: boolean): number {
  const folder = logFolderOf(home);
  const entries = unlessMissing(() => readdirSync(folder, { recursive: true, withFileTypes: true })) ?? [];
  const blankOut = (file: number): boolean => {
    const mentions = person.placesIn(readFileSync(file));
    if (!dryRun) for (const { at, length } of mentions) writeAt(file, at, Buffer.alloc(length, "x"));
    return mentions.length > 0;
  };
  const flags = (dryRun ? constants.O_RDONLY : constants.O_RDWR) | constants.O_NOFOLLOW;
  const segments = entries.filter((entry) => entry.isFile() && SEGMENT_NAME.test(entry.name));
  return segments.filter(({ parentPath, name }) =>
    unlessMissing(() => using(openSync(join(parentPath, name), flags), blankOut)),
  ).length;
}
