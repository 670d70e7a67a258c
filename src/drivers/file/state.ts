import type { HistoryEntry, KeptKey } from "../../model/history.js";
import type { JobRecord } from "../../model/job.js";
import type { Owner } from "./owner.js";

/** The fields that change after a job is added. An update leaves the rest alone, so a hand edit of them survives. */
export type RunState = Pick<
  JobRecord,
  "attempts" | "availableAt" | "retryAt" | "failedAt" | "errors" | "output" | "progress"
>;

/** A claim. Its attempt is written into the job only when it ends, so a claim that is given back leaves no trace. */
export interface FileLease {
  readonly owner: Owner;
  /** Tells one claim of an owner from the next. */
  readonly serial: number;
  /** Matters only for an owner that cannot be checked. */
  readonly until: number;
  /** Which of the owner's runs made the claim, and the queues that it takes. */
  readonly run?: number;
  readonly queues?: readonly string[];
}

/** Each names its target and gives absolute values, so replaying a journal again after its checkpoint changes nothing. */
export type Change =
  | readonly [kind: "add", job: JobRecord]
  | readonly [kind: "update", id: string, runState: RunState]
  | readonly [kind: "toBack", id: string]
  | readonly [kind: "drop", id: string]
  | readonly [kind: "lease", id: string, lease: FileLease | null]
  | readonly [kind: "note", name: string, text: string | null]
  | readonly [kind: "history", entry: HistoryEntry]
  | readonly [kind: "key", key: KeptKey];

/** A job and its position in line. Every change makes a new one, so an index can spot stale ones by identity. */
export interface Slot {
  readonly job: JobRecord;
  readonly position: number;
  readonly lease: FileLease | undefined;
}

export function runStateOf({ attempts, availableAt, retryAt, failedAt, errors, output, progress }: RunState): RunState {
  return { attempts, availableAt, retryAt, failedAt, errors, output, progress };
}

/** The queue in memory: jobs.json with the journal replayed over it. */
export class QueueState {
  /** In order of position. */
  readonly slots = new Map<string, Slot>();
  readonly leased = new Set<string>();
  /** The key of each stored job that has one, and that job's id. */
  readonly keys = new Map<string, string>();
  readonly notes = new Map<string, string>();
  /** Unusable entries that were failed as the file was read, and that no run has reported yet. */
  readonly unreported = new Set<string>();
  /** These two wait for a checkpoint to move them to the ledger. */
  readonly history: HistoryEntry[] = [];
  readonly keptKeys = new Map<string, KeptKey>();
  /** Whether jobs.json is out of date. */
  jobsChanged = false;
  /** Told of each slot that is not leased. */
  onUnleased: ((slot: Slot) => void) | undefined;
  #nextPosition = 0;

  /** Puts a job at the back. */
  insert(job: JobRecord): void {
    this.#delete(job.id);
    if (job.key !== undefined) this.keys.set(job.key, job.id);
    this.#set({ job, position: this.#nextPosition++, lease: undefined });
  }

  readonly apply = (change: Change): void => {
    switch (change[0]) {
      case "add":
        this.insert(change[1]);
        break;
      case "update":
        this.unreported.delete(change[1]);
        this.#alter(change[1], (slot) => ({ ...slot, job: { ...slot.job, ...runStateOf(change[2]) } }));
        break;
      case "toBack":
        this.#alter(change[1], (slot) => {
          this.slots.delete(change[1]);
          return { ...slot, position: this.#nextPosition++ };
        });
        break;
      case "drop":
        this.#delete(change[1]);
        break;
      case "lease":
        this.#alter(change[1], ({ job, position }) => ({ job, position, lease: change[2] ?? undefined }));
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
    }
    this.jobsChanged = true;
  };

  /** What a checkpoint must carry into the next journal, because neither jobs.json nor the ledger holds it. */
  carriedOver(): Change[] {
    return [
      ...[...this.notes].map(([name, text]): Change => ["note", name, text]),
      ...[...this.leased].map((id): Change => ["lease", id, this.slots.get(id)?.lease ?? null]),
    ];
  }

  #alter(id: string, alter: (slot: Slot) => Slot): void {
    const slot = this.slots.get(id);
    if (slot !== undefined) this.#set(alter(slot));
  }

  #set(slot: Slot): void {
    this.slots.set(slot.job.id, slot);
    if (slot.lease !== undefined) {
      this.leased.add(slot.job.id);
    } else {
      this.leased.delete(slot.job.id);
      this.onUnleased?.(slot);
    }
  }

  #delete(id: string): void {
    const slot = this.slots.get(id);
    if (slot === undefined) return;
    if (slot.job.key !== undefined && this.keys.get(slot.job.key) === id) this.keys.delete(slot.job.key);
    this.slots.delete(id);
    this.leased.delete(id);
  }
}
