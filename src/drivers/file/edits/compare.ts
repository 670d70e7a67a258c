// What an edit of jobs.json did, found by comparing the file with its baseline. The journal is replayed over both, so a
// checkpoint that was killed after it replaced the file compares as an edit that did nothing.
import { asReturned, isReturned, type JobRecord, newJobId } from "../../../model/job.js";
import { groupBy } from "../../../util/group.js";
import { HashLookup, hashOf } from "../index/columns.js";
import { DERIVED_ID, GONE, GUARDED, LEASED } from "../index/job-table.js";
import { type JobMark, markText } from "../ledger/departures.js";
import { liveness } from "../owner.js";
import { type Change, runStateOf } from "../records.js";
import { Snapshot } from "../snapshot/snapshot.js";
import { QueueState } from "../state.js";
import type { Baseline } from "./baseline.js";

interface Sources {
  /** The edited file, with the journal replayed over it. */
  readonly state: QueueState;
  /** Without it, only the number of jobs that the file held is known. */
  readonly baseline: Baseline | undefined;
  replayJournal(apply: (change: Change) => void): void;
  /** Those of the marks whose jobs jobq finished or removed, as `markText` gives them. */
  departedAmong(marks: readonly JobMark[]): ReadonlySet<string>;
  /** The jobs that earlier edits removed. */
  removedEarlier(): readonly JobRecord[];
}

export interface EditEffect {
  /** The jobs that the edit removed, as far as the baseline has them, and how many it removed in all. */
  readonly removed: readonly JobRecord[];
  readonly removedCount: number;
  /** These put right what an edit must not do. */
  readonly changes: readonly Change[];
  /** The entries of the baseline whose jobs the journal drops. It can no longer show that over the edited file. */
  readonly departed: readonly JobMark[];
}

export function effectOfEdit(sources: Sources): EditEffect {
  return new Comparison(sources).effect();
}

class Comparison {
  readonly #sources: Sources;
  readonly #file: Snapshot;
  readonly #lookup = new HashLookup();
  /** The queue before the edit, as far as the baseline has its entries. */
  readonly #before: QueueState;
  /** The ids that the journal adds and drops. An edit cannot reach these jobs. */
  readonly #added = new Set<string>();
  readonly #dropped = new Set<string>();
  /** Rows of the edited file: those that hold a job of the baseline, and those that hold another job under its id. */
  readonly #matched = new Set<number>();
  readonly #reused = new Set<number>();
  readonly #changes: Change[] = [];

  constructor(sources: Sources) {
    this.#sources = sources;
    this.#file = sources.state.snapshot;
    this.#before = new QueueState(sources.baseline?.entries ?? new Snapshot(undefined));
    sources.replayJournal((change) => {
      this.#before.apply(change);
      if (change[0] === "add") this.#added.add(change[1].id);
      if (change[0] === "drop") this.#dropped.add(change[1]);
    });
  }

  effect(): EditEffect {
    const missing = this.#matchById();
    const running = missing.filter((job) => this.#isRunning(job));
    const newRows = this.#newRows();
    const removed = this.#matchByContent(
      missing.filter((job) => !running.includes(job)),
      newRows,
    ).filter((job) => !isReturned(job));
    this.#admit(newRows.filter((row) => !this.#matched.has(row)));
    // As with `jobq remove`, a running job is left alone, so that its outcome is recorded.
    for (const job of running)
      this.#changes.push(["add", job], ["lease", job.id, this.#before.leases.get(job.id)?.lease ?? null]);
    const dropped = new Set([...this.#dropped].map(hashOf));
    const departed = this.#baselineMarks().filter(([idHash]) => dropped.has(idHash));
    return { removed, removedCount: removed.length + this.#countOtherRemovals(), changes: this.#changes, departed };
  }

  /** Returns the stored jobs that the file no longer has under their ids. */
  #matchById(): JobRecord[] {
    const { snapshot: entries } = this.#before;
    const missing: JobRecord[] = [];
    const rowsByMark = new Map<string, number>();
    for (let row = 0; entries.jobs > 0 && row < this.#file.jobs; row++)
      rowsByMark.set(markText(this.#file.table.markOf(row)), row);
    for (let oldRow = 0; oldRow < entries.jobs; oldRow++) {
      // Most entries are still there and have nothing to guard, which shows without reading them.
      const sameRow = rowsByMark.get(markText(entries.table.markOf(oldRow)));
      if (sameRow !== undefined && !entries.table.has(oldRow, GONE | GUARDED)) {
        this.#matched.add(sameRow);
        continue;
      }
      const old = entries.jobAt(oldRow);
      const stored = jobOf(this.#before, old.id);
      const row = this.#rowInFile(old.id);
      if (row !== undefined && isSameJob(old, entries.hasOwnTime(oldRow), stored, this.#file.jobAt(row))) {
        this.#matched.add(row);
        if (stored) this.#guard(old.id, stored);
        continue;
      }
      if (row !== undefined) this.#reused.add(row);
      if (stored && !this.#added.has(old.id)) missing.push(stored);
    }
    return missing;
  }

  /** An entry with no id gets another with each edit, so it is known by its task and data. Returns the other jobs. */
  #matchByContent(missing: readonly JobRecord[], newRows: readonly number[]): readonly JobRecord[] {
    if (missing.length === 0) return missing;
    const contentOf = ({ taskName, data }: JobRecord): string => `${taskName}\n${data}`;
    const unnamed = newRows.filter((row) => this.#file.table.has(row, DERIVED_ID));
    const rowsByContent = groupBy(unnamed, (row) => contentOf(this.#file.jobAt(row)));
    return missing.filter((job) => {
      const row = rowsByContent.get(contentOf(job))?.shift();
      if (row === undefined) return true;
      this.#matched.add(row);
      this.#guard(this.#file.jobAt(row).id, job);
      return false;
    });
  }

  /** The rows that the edit brought in. */
  #newRows(): number[] {
    const known = new Set(this.#baselineMarks().map(markText));
    const isNew = (row: number): boolean =>
      !this.#matched.has(row) &&
      !known.has(markText(this.#file.table.markOf(row))) &&
      (this.#added.size === 0 || !this.#added.has(this.#file.jobAt(row).id));
    return Array.from({ length: this.#file.jobs }, (_, row) => row).filter(
      (row) => this.#reused.has(row) || isNew(row),
    );
  }

  /** A new entry runs, unless it is a job that has left the queue. One without `createdAt` is always a new job. */
  #admit(rows: readonly number[]): void {
    if (rows.length === 0) return;
    const { state, departedAmong, removedEarlier } = this.#sources;
    const { table } = this.#file;
    const dated = new Set(rows.filter((row) => this.#file.hasOwnTime(row)));
    const departed = departedAmong([...dated].map((row) => table.markOf(row)));
    const undone = new Map(removedEarlier().map((job) => [markText([hashOf(job.id), job.createdAt]), job]));
    for (const row of rows) {
      const mark = dated.has(row) ? markText(table.markOf(row)) : "";
      const [hasDeparted, earlier] = [departed.has(mark), undone.get(mark)];
      if (!hasDeparted && !earlier && !this.#reused.has(row)) continue;
      const entry = this.#file.jobAt(row);
      const job = hasDeparted ? asReturned(entry, Date.now()) : entry;
      const isUntouched = state.rowOf(job.id) === row && state.isAsInSnapshot(row) && !table.has(row, LEASED);
      // What the journal says under a reused id is about the job that had the id before.
      if (this.#reused.has(row) && !isUntouched)
        this.#changes.push(["add", this.#keepsItsId(job.id) ? { ...job, id: newJobId() } : job]);
      else if (hasDeparted) this.#changes.push(["update", job.id, runStateOf(job)]);
      else if (earlier) this.#guard(job.id, earlier);
    }
  }

  /** Gives a stored job back what no edit may take from it, since someone would get a second copy of its mail. */
  #guard(id: string, known: JobRecord): void {
    if (known.progress === undefined && !isReturned(known)) return;
    const edited = jobOf(this.#sources.state, id);
    if (edited === undefined) return;
    const runState = runStateOf(isReturned(known) ? known : { ...edited, progress: known.progress });
    if (JSON.stringify(runState) !== JSON.stringify(runStateOf(edited))) this.#changes.push(["update", id, runState]);
  }

  /** Of the jobs whose entries the baseline lacks. */
  #countOtherRemovals(): number {
    const { state, baseline } = this.#sources;
    const file = this.#file;
    if (!baseline) return Math.max(0, (state.recordedJobs ?? 0) - file.jobs - this.#dropped.size);
    const { entries, rows, columns } = baseline;
    if (entries.jobs === rows) return 0;
    const accountedFor = new Set([
      ...file.table.columns.idHash.subarray(0, file.jobs),
      ...entries.table.columns.idHash.subarray(0, entries.jobs),
      ...[...this.#added, ...this.#dropped].map(hashOf),
    ]);
    let [named, unnamed] = [0, 0];
    for (let row = 0; row < rows; row++) {
      if ((columns.flags[row] as number) & DERIVED_ID) unnamed++;
      else if (!accountedFor.has(columns.idHash[row] as number)) named++;
    }
    const known = unnamed > 0 ? new Set(columns.idHash.subarray(0, rows)) : undefined;
    for (let row = 0; known && row < file.jobs; row++)
      if (file.table.has(row, DERIVED_ID) || !known.has(file.table.columns.idHash[row] as number)) unnamed--;
    return named + Math.max(0, unnamed);
  }

  #baselineMarks(): JobMark[] {
    const { baseline } = this.#sources;
    if (!baseline) return [];
    const { idHash, createdAt } = baseline.columns;
    return Array.from({ length: baseline.rows }, (_, row) => [idHash[row] as number, createdAt[row] as number]);
  }

  #rowInFile(id: string): number | undefined {
    const file = this.#file;
    return this.#lookup.findLast(file.table.columns.idHash, file.jobs, id, (row) => file.jobAt(row).id === id);
  }

  #isRunning({ id }: JobRecord): boolean {
    const leased = this.#before.leases.get(id);
    if (!leased) return false;
    const owner = liveness(leased.lease.owner);
    return owner === "unknown" ? leased.lease.until > Date.now() : owner === "alive";
  }

  /** Whether the job that had this id before the edit stays in the queue. */
  #keepsItsId(id: string): boolean {
    const stored = jobOf(this.#before, id);
    return stored !== undefined && (this.#added.has(id) || this.#isRunning(stored));
  }
}

/**
 * Programs reuse ids such as "1", so the id alone does not tell. `stored` is the job of the `old` entry as it is now,
 * unless it has left the queue. An entry that has no `createdAt` yet can be told from another only by its data.
 */
function isSameJob(old: JobRecord, isDated: boolean, stored: JobRecord | undefined, entry: JobRecord): boolean {
  if (stored) return !isDated || entry.createdAt === old.createdAt || entry.data === stored.data;
  return isDated ? entry.createdAt === old.createdAt : entry.data === old.data;
}

function jobOf(state: QueueState, id: string): JobRecord | undefined {
  const row = state.rowOf(id);
  return row === undefined ? undefined : state.jobAt(row);
}
