import { existsSync, type Stats, statSync, unlinkSync } from "node:fs";
import { MEGABYTE } from "../../../model/limits.js";
import { isJobqError } from "../../../util/errors.js";
import { accessOf } from "../access.js";
import { replaceFile, unlessDiskFails, unlessMissing } from "../disk.js";
import { DERIVED_ID, GONE, type JobIndexFile, JobTable, jobIndexAt, LEASED } from "../index/job-table.js";
import type { QueueState } from "../state.js";
import { beingRewritten, FileVersion, isSameVersion, UnreadableSnapshot } from "./content.js";
import { ReplacedFiles } from "./replaced.js";
import { entryOf, Snapshot, SnapshotFormatter } from "./snapshot.js";

/** A jobs.json above this size has an index beside it. */
export const LARGE_SNAPSHOT = MEGABYTE;

/** jobs.json and its index. jobq only ever replaces the file whole, but people and other programs may edit it. */
export class SnapshotFile {
  readonly path: string;
  readonly replaced: ReplacedFiles;
  /**
   * Set while other adds wait in line. The file is then left for the last of them to rewrite, and has an index however
   * small it is, so that they need not each parse it.
   */
  isInBurst = false;
  readonly #index: JobIndexFile;
  readonly #onProgress: () => void;
  /** Remembered, so that waiting for a repair does not parse the same bytes again and again. */
  #damage: { stamp: string; error: UnreadableSnapshot } | undefined;

  constructor(path: string, onProgress: () => void) {
    this.path = path;
    this.replaced = new ReplacedFiles(path, onProgress);
    this.#index = jobIndexAt(`${path}.index`);
    this.#onProgress = onProgress;
  }

  stat(): Stats | undefined {
    return statSync(this.path, { throwIfNoEntry: false });
  }

  holds(snapshot: Snapshot): boolean {
    return isSameVersion(this.stat(), snapshot.stats);
  }

  /** Whether the file is the very one that was indexed. Then it is known to be whole without a read. */
  isIndexed(): boolean {
    const stats = this.stat();
    return stats !== undefined && this.#usesIndex(stats) && this.#index.matches(stampOf(stats));
  }

  /** The caller releases the snapshot's content. In `write` mode, an index that is out of date is saved afresh. */
  read(mode: "read" | "write"): Snapshot {
    const content = unlessMissing(() => new FileVersion(this.path, this.#onProgress));
    if (content === undefined) return new Snapshot(undefined);
    const stamp = stampOf(content.stats);
    try {
      if (this.#damage?.stamp === stamp) throw this.#damage.error;
      const index = this.#usesIndex(content.stats) ? this.#index.load(stamp) : undefined;
      if (index) {
        const { lanes, ...facts } = index.details;
        return new Snapshot(content, { table: new JobTable(index.rows, index.columns, lanes), facts });
      }
      const snapshot = new Snapshot(content);
      if (mode === "write") this.#updateIndex(snapshot);
      return snapshot;
    } catch (error) {
      content.release();
      if (!isJobqError(error, "BAD_INPUT")) throw error;
      const cure =
        error.advice ?? "Mend it there, or restore it from a backup. To give up its jobs, replace it with [].";
      const advice = `The file was not changed. ${cure}`;
      this.#damage = { stamp, error: new UnreadableSnapshot(this.path, error.message, advice, content.stats.mtimeMs) };
      throw this.#damage.error;
    }
  }

  /** Replaces the file with the jobs of `state`, unless it has been edited since it was read. */
  write(state: QueueState, confirmLock: () => void): Snapshot {
    const { snapshot: old, table: oldTable } = state;
    const access = accessOf(this.path);
    const table = JobTable.withSpaceFor(state.jobs);
    let checksum = 0;
    const fill = (write: (bytes: Buffer) => void): void => {
      const formatter = new SnapshotFormatter((block) => {
        write(block);
        this.#onProgress();
      });
      for (let oldRow = 0; oldRow < oldTable.rows; oldRow++) {
        if (oldTable.has(oldRow, GONE)) continue;
        const canCopy = old.facts.isFormatted && state.isAsInSnapshot(oldRow);
        const { offset, length } = formatter.add(canCopy ? old.bytesAt(oldRow) : entryOf(state.jobAt(oldRow)));
        const row = table.copy(oldTable, oldRow);
        table.locate(row, offset, length);
        table.mark(row, DERIVED_ID | LEASED, false);
      }
      checksum = formatter.end();
    };
    const written = replaceFile(this.path, access, fill, () => {
      confirmLock();
      const link = this.replaced.keep(old, access);
      if (this.holds(old)) return;
      if (link !== undefined) unlinkSync(link);
      throw beingRewritten(this.path);
    });
    const content = new FileVersion(this.path, this.#onProgress);
    try {
      if (!isSameVersion(content.stats, written)) throw beingRewritten(this.path);
      const snapshot = new Snapshot(content, { table, facts: { isFormatted: true, hasDerivedIds: false, checksum } });
      this.#updateIndex(snapshot);
      return snapshot;
    } catch (error) {
      content.release();
      throw error;
    }
  }

  #usesIndex({ size }: Stats): boolean {
    return size > LARGE_SNAPSHOT || this.isInBurst;
  }

  /** A blank file gets no index, because only the journal can tell whether it has lost jobs. */
  #updateIndex({ stats, table, facts, isBlank }: Snapshot): void {
    if (stats && this.#usesIndex(stats) && !isBlank)
      this.#index.save(stampOf(stats), table.toIndex(facts), accessOf(this.path));
    else if (existsSync(this.#index.path)) unlessDiskFails(() => unlinkSync(this.#index.path));
  }
}

/** Includes the change time, because no program can set that back. `cp -p` does set back the modification time. */
function stampOf({ ino, size, mtimeMs, ctimeMs }: Stats): string {
  return `${ino} ${size} ${mtimeMs} ${ctimeMs}`;
}
