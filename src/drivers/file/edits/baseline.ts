// An editor that saves in place destroys the text that jobs.json had. So jobq keeps a baseline: what it needs of the
// version that the journal follows, in files that are named by that version's checksum.
//
// A baseline is saved before the journal names it, and the one before is deleted afterwards, so a kill always leaves
// the right one. A small one is not synced, which would slow every `add`. If a power cut takes it, the next command
// saves it again.
import { futimesSync, lutimesSync, openSync, readdirSync, statSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { SECOND } from "../../../util/duration.js";
import { isJobqError } from "../../../util/errors.js";
import { using } from "../../../util/files.js";
import { type Access, grant, provideFolder, writersAccessOf } from "../access.js";
import { replaceFile, unlessDiskFails, unlessMissing, writeAt } from "../disk.js";
import { IndexFile } from "../index/columns.js";
import { DERIVED_ID, GUARDED } from "../index/job-table.js";
import { FileVersion } from "../snapshot/content.js";
import { LARGE_SNAPSHOT } from "../snapshot/file.js";
import { Snapshot, SnapshotFormatter } from "../snapshot/snapshot.js";

const EMPTY_COLUMNS = { idHash: new Uint32Array(), createdAt: new Float64Array(), flags: new Uint8Array() };
const STAMP = "baseline";

export interface Baseline {
  /** All entries of a small file. Of a large one, only those that `needsEntry`. */
  readonly entries: Snapshot;
  /** A row for every entry. */
  readonly rows: number;
  readonly columns: typeof EMPTY_COLUMNS;
}

export function baselineFolderOf(queue: string): string {
  return `${queue}.baseline`;
}

export class Baselines {
  readonly #queue: string;
  readonly #folder: string;
  readonly #onProgress: () => void;

  constructor(queue: string, onProgress: () => void) {
    this.#queue = queue;
    this.#folder = baselineFolderOf(queue);
    this.#onProgress = onProgress;
  }

  /** Does nothing if it is saved already. The queue goes on without a baseline that cannot be saved. */
  save(snapshot: Snapshot): void {
    if (snapshot.jobs === 0) return;
    const isLarge = snapshot.size > LARGE_SNAPSHOT;
    const { entries, table } = this.#filesOf(snapshot.facts.checksum);
    unlessDiskFails(() => {
      if (isLarge ? table.matches(STAMP) : statSync(entries, { throwIfNoEntry: false })?.size === snapshot.size) return;
      const access = writersAccessOf(this.#queue);
      provideFolder(this.#folder, access);
      if (isLarge) this.#saveLarge(snapshot, access);
      else saveCopy(entries, snapshot, access);
    });
  }

  /** Undefined if it is missing or damaged. The caller releases the content of its entries. */
  load(checksum: number): Baseline | undefined {
    const files = this.#filesOf(checksum);
    const entries = readEntries(files.entries, this.#onProgress);
    if (entries === undefined) return undefined;
    if (entries.facts.checksum === checksum) return { entries, rows: entries.jobs, columns: entries.table.columns };
    const table = files.table.load(STAMP);
    if (table?.details === entries.facts.checksum) return { entries, rows: table.rows, columns: table.columns };
    entries.content?.release();
    return undefined;
  }

  /** Deletes every baseline but this version's. */
  keepOnly(checksum: number | undefined): void {
    unlessDiskFails(() => {
      for (const name of readdirSync(this.#folder))
        if (!name.startsWith(`${checksum}.`)) unlinkSync(join(this.#folder, name));
    });
  }

  #saveLarge(snapshot: Snapshot, access: Access): void {
    const { entries, table } = this.#filesOf(snapshot.facts.checksum);
    let details = 0;
    replaceFile(entries, access, (write) => {
      const formatter = new SnapshotFormatter(write);
      for (let row = 0; row < snapshot.jobs; row++) if (needsEntry(snapshot, row)) formatter.add(snapshot.bytesAt(row));
      details = formatter.end();
    });
    lutimesSync(entries, timeOf(snapshot), timeOf(snapshot));
    const { idHash, createdAt, flags } = snapshot.table.columns;
    table.save(STAMP, { rows: snapshot.jobs, columns: { idHash, createdAt, flags }, details }, access);
  }

  /** Only a large version has a table. Its details are the checksum of the entries beside it. */
  #filesOf(checksum: number): { entries: string; table: IndexFile<typeof EMPTY_COLUMNS, number> } {
    const path = join(this.#folder, String(checksum));
    return { entries: `${path}.json`, table: new IndexFile(`${path}.table`, EMPTY_COLUMNS) };
  }
}

/** Whether a mark is not enough: the entry has something to guard, or no `createdAt` to be known by. */
function needsEntry(snapshot: Snapshot, row: number): boolean {
  if (snapshot.table.has(row, DERIVED_ID)) return false;
  return snapshot.table.has(row, GUARDED) || !(snapshot.facts.isFormatted || snapshot.hasOwnTime(row));
}

/** In seconds. An entry with no id or time of its own gets both from its file's time, in whole milliseconds. */
function timeOf({ stats }: Snapshot): number {
  return (Math.floor(stats?.mtimeMs ?? 0) + 0.5) / SECOND;
}

function saveCopy(path: string, snapshot: Snapshot, access: Access): void {
  const bytes = (snapshot.content as FileVersion).read(0, snapshot.size);
  unlessMissing(() => unlinkSync(path));
  using(openSync(path, "wx", 0o600), (file) => {
    grant(file, access);
    writeAt(file, 0, bytes);
    futimesSync(file, timeOf(snapshot), timeOf(snapshot));
  });
}

/** Reads a file in the form of jobs.json. Undefined if that fails. Otherwise the caller releases the content. */
export function readEntries(path: string, onProgress: () => void): Snapshot | undefined {
  const content = unlessDiskFails(() => new FileVersion(path, onProgress));
  try {
    return content && new Snapshot(content);
  } catch (error) {
    content?.release();
    if (isJobqError(error)) return undefined;
    throw error;
  }
}
