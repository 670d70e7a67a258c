import { upgradeJob } from "../../codec/old-data/jobs.js";
import type { HistoryEntry } from "../../model/history.js";
import type { JobRecord } from "../../model/job.js";
import type { JobMark } from "./index/columns.js";
import { GONE, type JobTable, LEASED, UNREPORTED } from "./index/job-table.js";
import type { StoredKey } from "./ledger/keys.js";
import { type Change, type FileLease, type RunState, runStateOf, type SnapshotVersion } from "./records.js";
import type { Snapshot } from "./snapshot/snapshot.js";

export interface LeasedRow {
  readonly id: string;
  readonly row: number;
  readonly lease: FileLease;
}

export interface Transaction {
  /** For an `append` step it may be missing. Then only the ledger can have the step's key. */
  readonly state: QueueState;
  /** Takes effect on `state` at once. A step that throws after its first change fails its whole commit. */
  change(change: Change): void;
}

/** The jobs as they were at one moment, whatever becomes of the queue. */
interface FrozenJobs {
  jobAt(row: number): JobRecord;
  release(): void;
}

/**
 * The queue: jobs.json with the journal replayed over it. A job is a row of the table, and rows are in queue order.
 * Only what the journal changed is held as objects, so memory follows the journal and not the queue.
 */
export class QueueState {
  readonly snapshot: Snapshot;
  readonly table: JobTable;
  /** By job id. */
  readonly leases = new Map<string, LeasedRow>();
  readonly notes = new Map<string, string>();
  /** These three wait for a checkpoint to move them to the ledger. */
  readonly history: HistoryEntry[] = [];
  readonly keptKeys = new Map<string, StoredKey>();
  readonly departures: JobMark[] = [];
  jobs: number;
  /** How many jobs the journal says that jobs.json held when it was last seen. */
  recordedJobs: number | undefined;
  recordedVersion: SnapshotVersion | undefined;
  /** Whether the journal names a job that neither file holds. */
  namesMissingJobs = false;
  /** Whether the journal changes any job, even if the changes cancel out. */
  hasJobChanges = false;
  /** The size of the entries in jobs.json whose jobs have left the queue. */
  droppedBytes = 0;
  /** Told of each row that is added, or changed and not leased. */
  onUnleased: ((row: number) => void) | undefined;
  readonly #added = new Map<number, JobRecord>();
  readonly #updates = new Map<number, RunState>();
  #isReordered = false;
  /** A job is mostly asked for several times in a row. */
  #lastRead: { row: number; job: JobRecord } | undefined;

  constructor(snapshot: Snapshot) {
    this.snapshot = snapshot;
    this.table = snapshot.table;
    this.jobs = snapshot.jobs;
  }

  get differsFromSnapshot(): boolean {
    return this.#added.size + this.#updates.size + this.droppedBytes > 0 || this.#isReordered;
  }

  isAsInSnapshot(row: number): boolean {
    return !this.#added.has(row) && !this.#updates.has(row);
  }

  readonly jobAt = (row: number): JobRecord =>
    withUpdate(this.#added.get(row) ?? this.#read(row), this.#updates.get(row));

  rowOf(id: string): number | undefined {
    const last = this.#lastRead;
    if (last?.job.id === id && !this.table.has(last.row, GONE)) return last.row;
    return this.leases.get(id)?.row ?? this.table.find("id", id, this.jobAt);
  }

  jobOf(id: string): JobRecord | undefined {
    const row = this.rowOf(id);
    return row === undefined ? undefined : this.jobAt(row);
  }

  /** The id of the stored job that has this key. */
  holderOf(key: string): string | undefined {
    const row = this.table.find("key", key, this.jobAt);
    return row === undefined ? undefined : this.jobAt(row).id;
  }

  freeze(): FrozenJobs {
    const { snapshot } = this;
    const [added, updates] = [new Map(this.#added), new Map(this.#updates)];
    snapshot.content?.retain();
    return {
      jobAt: (row) => withUpdate(added.get(row) ?? this.#read(row), updates.get(row)),
      release: () => snapshot.content?.release(),
    };
  }

  readonly apply = (change: Change): void => {
    switch (change[0]) {
      case "add":
        this.#add(change[1]);
        return;
      case "note":
        if (change[2] === null) this.notes.delete(change[1]);
        else this.notes.set(change[1], change[2]);
        return;
      case "history":
        this.history.push(change[1]);
        return;
      case "key":
        this.keptKeys.set(change[1].name, change[1]);
        return;
      case "snapshot":
        [, this.recordedJobs, this.recordedVersion] = change;
        return;
    }
    const id = change[1];
    const row = this.rowOf(id);
    if (row === undefined) this.namesMissingJobs = true;
    else if (change[0] === "lease") this.#lease(id, row, change[2]);
    else if (change[0] === "update") this.#update(row, runStateOf(change[2]));
    else if (change[0] === "toBack") this.#moveToBack(id, row);
    else if (change[0] === "drop") {
      this.departures.push(this.table.markOf(row));
      this.#drop(id, row);
    }
    if (change[0] !== "lease") this.hasJobChanges = true;
  };

  /** What a checkpoint must carry into the next journal, because neither jobs.json nor the ledger holds it. */
  carriedOver(): Change[] {
    return [
      ...[...this.notes].map(([name, text]): Change => ["note", name, text]),
      ...[...this.leases].map(([id, { lease }]): Change => ["lease", id, lease]),
    ];
  }

  #read(row: number): JobRecord {
    if (this.#lastRead?.row !== row) this.#lastRead = { row, job: this.snapshot.jobAt(row) };
    return this.#lastRead.job;
  }

  #add(job: JobRecord): void {
    const earlier = this.rowOf(job.id);
    if (earlier !== undefined) this.#drop(job.id, earlier);
    const row = this.table.add(job);
    this.#added.set(row, upgradeJob(job));
    this.jobs++;
    this.hasJobChanges = true;
    this.onUnleased?.(row);
  }

  #lease(id: string, row: number, lease: FileLease | null): void {
    this.table.mark(row, LEASED, lease !== null);
    if (lease === null) this.leases.delete(id);
    else this.leases.set(id, { id, row, lease });
    this.#offer(row);
  }

  #update(row: number, runState: RunState): void {
    this.#updates.set(row, runState);
    this.table.schedule(row, runState);
    this.table.mark(row, UNREPORTED, false);
    this.#offer(row);
  }

  #moveToBack(id: string, from: number): void {
    const row = this.table.copy(this.table, from);
    this.table.mark(from, GONE, true);
    if (!moveKey(this.#added, from, row)) this.#isReordered = true;
    moveKey(this.#updates, from, row);
    this.#lease(id, row, this.leases.get(id)?.lease ?? null);
  }

  #drop(id: string, row: number): void {
    this.table.mark(row, GONE, true);
    this.droppedBytes += this.table.columns.length[row] as number;
    this.#added.delete(row);
    this.#updates.delete(row);
    this.leases.delete(id);
    this.jobs--;
  }

  #offer(row: number): void {
    if (!this.table.has(row, LEASED)) this.onUnleased?.(row);
  }
}

function withUpdate(job: JobRecord, update: RunState | undefined): JobRecord {
  return update === undefined ? job : upgradeJob({ ...job, ...update });
}

/** Returns whether the map had the key. */
function moveKey<Value>(map: Map<number, Value>, from: number, to: number): boolean {
  if (map.has(from)) map.set(to, map.get(from) as Value);
  return map.delete(from);
}
