// History and kept keys, as JSON Lines in a folder of their own, so that neither `add` nor an idle run reads them.
// A checkpoint appends here before it resets the journal. After a crash between the two it appends the same lines again,
// so readers pass over repeats, and over the torn line that the crash may have left.
import { existsSync, readdirSync, statSync, unlinkSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Amend, HistoryFilter } from "../../../model/driver.js";
import type { HistoryEntry } from "../../../model/history.js";
import { DAY } from "../../../util/duration.js";
import { groupBy } from "../../../util/group.js";
import { isoTime } from "../../../util/time.js";
import { type Access, provideFolder } from "../access.js";
import { syncFolder, unlessMissing } from "../disk.js";
import type { JobMark } from "../index/columns.js";
import { BlockFile } from "./blocks.js";
import { appendDepartures, departuresIn, markText } from "./departures.js";
import { KeyFile, type StoredKey } from "./keys.js";
import { appendLines, LineFile, replaceLines } from "./lines.js";

const DAY_FILE = /^(history|departed)-(\d{4}-\d\d-\d\d)\.jsonl$/;
/** Departures are kept for as long as the history, and at least this long. */
const MIN_KEEP_DEPARTURES_MS = 7 * DAY;
/** A queue that seems to have been idle for up to this long may instead have a clock that jumped ahead. */
const MAX_CLOCK_JUMP_MS = 60 * DAY;

export class FileLedger {
  readonly keys: KeyFile;
  readonly blocks: BlockFile;
  readonly #folder: string;
  readonly #access: () => Access;
  readonly #onProgress: () => void;

  constructor(folder: string, access: () => Access, onProgress: () => void) {
    this.keys = new KeyFile(join(folder, "keys.jsonl"), access, onProgress);
    this.blocks = new BlockFile(join(folder, "blocks.jsonl"), access, onProgress);
    this.#folder = folder;
    this.#access = access;
    this.#onProgress = onProgress;
  }

  append(history: readonly HistoryEntry[], keys: readonly StoredKey[]): void {
    if (history.length === 0 && keys.length === 0) return;
    const access = this.#access();
    provideFolder(this.#folder, access);
    syncFolder(dirname(this.#folder));
    let isNewDay = false;
    for (const [day, entries] of groupBy(history, ({ finishedAt }) => Math.floor(finishedAt / DAY))) {
      const name = `history-${isoTime(day * DAY).slice(0, 10)}.jsonl`;
      if (appendLines(join(this.#folder, name), entries, access)) isNewDay = true;
    }
    if (keys.length > 0) this.keys.append(keys);
    if (isNewDay) this.keys.dropLapsed(this.#confirmedTime());
  }

  appendDepartures(marks: readonly JobMark[]): void {
    if (marks.length === 0) return;
    const access = this.#access();
    if (!existsSync(this.#folder)) {
      provideFolder(this.#folder, access);
      syncFolder(dirname(this.#folder));
    }
    appendDepartures(join(this.#folder, `departed-${isoTime(Date.now()).slice(0, 10)}.jsonl`), marks, access);
  }

  /** Those of the marks whose jobs have left the queue, as `markText` gives them. */
  departedAmong(marks: readonly JobMark[]): Set<string> {
    const [hashes, departed] = [new Set(marks.map(([idHash]) => idHash)), new Set<string>()];
    if (marks.length === 0) return departed;
    // A job cannot leave before it was created, so for newly appended jobs only the latest days are read.
    const since = marks.reduce((first, [, createdAt]) => Math.min(first, createdAt), Date.now()) - DAY;
    for (const { path } of this.#days("departed").filter(({ endsAt }) => endsAt > since)) {
      for (const mark of departuresIn(path)) if (hashes.has(mark[0])) departed.add(markText(mark));
      this.#onProgress();
    }
    return departed;
  }

  /** Newest first, in batches. It may give entries that the filter has no use for. */
  *history(filter: HistoryFilter): Generator<HistoryEntry[]> {
    for (const { lines } of this.#openDays(filter)) yield* lines.backwards(hintOf(filter));
  }

  /** Rewrites each day that has an entry to amend. The caller holds the lock. */
  amend(filter: HistoryFilter, amend: Amend): void {
    const onProgress = this.#onProgress;
    const hasAny = (lines: LineFile<HistoryEntry>): boolean => {
      for (const entries of lines.backwards(hintOf(filter))) {
        onProgress();
        if (entries.some((entry) => amend(entry))) return true;
      }
      return false;
    };
    function* amended(lines: LineFile<HistoryEntry>): Generator<HistoryEntry> {
      for (const { item } of lines.forwards()) {
        onProgress();
        yield amend(item) ?? item;
      }
    }
    for (const { path, lines } of this.#openDays(filter)) {
      if (!hasAny(lines)) continue;
      const { atime, mtime } = statSync(path);
      replaceLines(path, amended(lines), this.#access());
      // `#confirmedTime` takes this for the time at which a job last finished.
      utimesSync(path, atime, mtime);
    }
  }

  /** Deletes the days that ended more than `keep` milliseconds ago. */
  trim(keep: number): void {
    const now = this.#confirmedTime();
    const old = [
      ...this.#days().filter(({ endsAt }) => endsAt <= now - keep),
      ...this.#days("departed").filter(({ endsAt }) => endsAt <= now - Math.max(keep, MIN_KEEP_DEPARTURES_MS)),
    ];
    for (const { path } of old) unlessMissing(() => unlinkSync(path));
  }

  /**
   * The time to delete by, since a deletion outlasts the wrong clock that caused it. After a gap in the history,
   * the clock is believed once jobs have finished by it on an earlier day too.
   */
  #confirmedTime(): number {
    const now = Date.now();
    const earlierDay = this.#days().findLast(({ endsAt }) => endsAt <= now);
    const lastWrite = earlierDay && statSync(earlierDay.path, { throwIfNoEntry: false })?.mtimeMs;
    return lastWrite === undefined || now - lastWrite > MAX_CLOCK_JUMP_MS ? now : Math.min(now, lastWrite + DAY);
  }

  /** Newest first. Each is open until the next is asked for. */
  *#openDays({ since = 0 }: HistoryFilter): Generator<{ path: string; lines: LineFile<HistoryEntry> }> {
    for (const { path, endsAt } of this.#days().reverse()) {
      const lines = endsAt > since ? LineFile.open<HistoryEntry>(path) : undefined;
      try {
        if (lines) yield { path, lines };
      } finally {
        lines?.close();
      }
    }
  }

  #days(kind: "history" | "departed" = "history"): { path: string; endsAt: number }[] {
    return (unlessMissing(() => readdirSync(this.#folder)) ?? []).sort().flatMap((name) => {
      const [, itsKind, day = ""] = DAY_FILE.exec(name) ?? [];
      return itsKind !== kind ? [] : [{ path: join(this.#folder, name), endsAt: Date.parse(day) + DAY }];
    });
  }
}

function hintOf({ id, containing }: HistoryFilter): string | undefined {
  return id !== undefined && /^[ -~]+$/.test(id) ? JSON.stringify(id) : containing;
}
