// History and kept keys, as JSON Lines in a folder of their own, so that neither `add` nor an idle run reads them.
// A checkpoint appends here before it resets the journal. After a crash between the two it appends the same lines again,
// so readers pass over repeats, and over the torn line that the crash may have left.

import {
  constants,
  existsSync,
  fdatasyncSync,
  fstatSync,
  openSync,
  readdirSync,
  readFileSync,
  unlinkSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { DamagedQueueError } from "../../model/errors.js";
import type { HistoryEntry, KeptKey } from "../../model/history.js";
import { DAY } from "../../util/duration.js";
import { groupBy } from "../../util/group.js";
import { isoTime } from "../../util/time.js";
import { type Access, grant, provideFolder, using } from "./access.js";
import { inPieces, readAt, replaceFile, syncFolder, unlessMissing, writeAt } from "./disk.js";

const HEADER = '{"jobqLedger":1}\n';
const KEYS = "keys.jsonl";
const HISTORY = /^history-(\d{4}-\d\d-\d\d)\.jsonl$/;
const NEWLINE = 0x0a;

export class FileLedger {
  readonly #folder: string;
  #keys: Map<string, KeptKey> | undefined;

  constructor(folder: string) {
    this.#folder = folder;
  }

  append(history: readonly HistoryEntry[], keys: readonly KeptKey[], access: Access): void {
    if (history.length === 0 && keys.length === 0) return;
    provideFolder(this.#folder, access);
    syncFolder(dirname(this.#folder));
    let isNewDay = false;
    for (const [day, entries] of groupBy(history, ({ finishedAt }) => Math.floor(finishedAt / DAY))) {
      if (this.#appendLines(`history-${isoTime(day * DAY).slice(0, 10)}.jsonl`, entries, access)) isNewDay = true;
    }
    if (keys.length > 0) this.#appendLines(KEYS, keys, access);
    for (const key of keys) this.#keys?.set(key.name, key);
    if (isNewDay) this.#dropLapsedKeys(access);
  }

  keptKey(name: string): KeptKey | undefined {
    return this.#allKeys().get(name);
  }

  /** Call when another process may have appended. */
  forgetKeys(): void {
    this.#keys = undefined;
  }

  /** Newest first, from the days that end after `since`. */
  *history(since: number): Generator<HistoryEntry> {
    for (const { name, endsAt } of this.#days().reverse())
      if (endsAt > since) yield* this.#lastToFirst<HistoryEntry>(name);
  }

  /** Deletes the days that ended before `cutoff`. */
  trim(cutoff: number): void {
    for (const { name, endsAt } of this.#days())
      if (endsAt <= cutoff) unlessMissing(() => unlinkSync(join(this.#folder, name)));
  }

  #days(): { name: string; endsAt: number }[] {
    return (unlessMissing(() => readdirSync(this.#folder)) ?? []).sort().flatMap((name) => {
      const day = HISTORY.exec(name)?.[1];
      return day === undefined ? [] : [{ name, endsAt: Date.parse(day) + DAY }];
    });
  }

  #allKeys(): Map<string, KeptKey> {
    if (this.#keys === undefined) {
      const keys = new Map<string, KeptKey>();
      for (const key of this.#lastToFirst<KeptKey>(KEYS)) if (!keys.has(key.name)) keys.set(key.name, key);
      this.#keys = keys;
    }
    return this.#keys;
  }

  #dropLapsedKeys(access: Access): void {
    const now = Date.now();
    const live = [...this.#allKeys().values()].filter((key) => key.until > now);
    if (live.length < this.#allKeys().size)
      replaceFile(join(this.#folder, KEYS), access, [HEADER, ...inPieces(asLines(live))]);
    this.forgetKeys();
  }

  /** Returns whether the file is new. */
  #appendLines(name: string, items: readonly object[], access: Access): boolean {
    const path = join(this.#folder, name);
    const isNew = !existsSync(path);
    if (isNew) replaceFile(path, access, [HEADER]);
    using(openSync(path, constants.O_RDWR | constants.O_NOFOLLOW), (file) => {
      grant(file, access);
      let end = fstatSync(file).size;
      if (end === 0) end += writeAt(file, end, Buffer.from(HEADER));
      if (readAt(file, end - 1, 1)[0] !== NEWLINE) end += writeAt(file, end, Buffer.from("\n"));
      for (const piece of inPieces(asLines(items))) end += writeAt(file, end, Buffer.from(piece));
      fdatasyncSync(file);
    });
    // Whoever created the file may have died before syncing the folder.
    if (!isNew) syncFolder(this.#folder);
    return isNew;
  }

  *#lastToFirst<Item>(name: string): Generator<Item> {
    const path = join(this.#folder, name);
    const bytes = unlessMissing(() => readFileSync(path));
    if (!bytes?.length) return;
    if (bytes.toString("latin1", 0, HEADER.length) !== HEADER) {
      throw new DamagedQueueError(
        `cannot read ${path}: it is damaged, or a newer jobq wrote it`,
        "No job is affected. Upgrade jobq, or move the file aside to go on without what it records.",
      );
    }
    for (let end = bytes.length; end > HEADER.length; ) {
      const start = bytes.lastIndexOf(NEWLINE, end - 2) + 1;
      const item = parseUnlessTorn<Item>(bytes.toString("utf8", start, end));
      if (item !== undefined) yield item;
      end = start;
    }
  }
}

function* asLines(items: readonly object[]): Generator<string> {
  for (const item of items) yield `${JSON.stringify(item)}\n`;
}

function parseUnlessTorn<Item>(line: string): Item | undefined {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}
