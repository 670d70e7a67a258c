// The files of one queue, in the shape of SQLite's write-ahead log. Rewriting jobs.json for each change would make
// a drain quadratic, so a change is appended to the journal, and a checkpoint moves many of them into jobs.json at once.
//
// - jobs.json with the journal replayed over it is the queue, at every instant and after any crash.
// - A checkpoint writes the ledger, then jobs.json, then a new journal, each synced before the next.
// - Whoever changes anything holds the lock.
import { accessSync, constants } from "node:fs";
import { MEGABYTE } from "../../model/limits.js";
import { type Access, accessOf } from "./access.js";
import { unlessMissing } from "./disk.js";
import { Journal } from "./journal.js";
import { FileLedger } from "./ledger.js";
import { Snapshot } from "./snapshot.js";
import type { Change, QueueState } from "./state.js";

/** Above this size, adding to a queue does not read it. */
const LARGE_QUEUE = MEGABYTE;

class EditedDuringCheckpoint extends Error {}

export class QueueFiles {
  readonly snapshot: Snapshot;
  readonly journal: Journal;
  readonly ledger: FileLedger;
  /** Undefined until the queue is read, and again once it may differ from the disk. */
  state: QueueState | undefined;

  constructor(path: string) {
    this.snapshot = new Snapshot(path);
    this.journal = new Journal(`${path}.journal`);
    this.ledger = new FileLedger(`${path}.ledger`);
  }

  readonly access = (): Access => accessOf(this.snapshot.path);

  get size(): number {
    return (this.state ? this.snapshot.size : this.snapshot.sizeOnDisk()) + this.journal.size;
  }

  /** The state, if nothing has changed on disk since it was read. Needs no lock. */
  get current(): QueueState | undefined {
    return this.state && this.journal.check() === "unchanged" && !this.snapshot.changedSinceRead()
      ? this.state
      : undefined;
  }

  /** Catches up with other processes and with hand edits. With `onlyToAppend`, a large queue is left unread. */
  refresh(onlyToAppend: boolean): void {
    const journal = this.journal.check();
    if (this.state && journal !== "replaced" && !this.snapshot.changedSinceRead()) {
      if (journal === "grown") this.journal.replay(this.state.apply);
      return;
    }
    this.state = undefined;
    // Replacing a file takes no right to the file itself, so a read-only jobs.json has to be honoured here.
    unlessMissing(() => accessSync(this.snapshot.path, constants.R_OK | constants.W_OK));
    if (onlyToAppend) {
      if (journal === "replaced") this.journal.open("write");
      if (this.size > LARGE_QUEUE && this.journal.skipToEnd()) return;
    }
    this.#load("write");
  }

  /** For a user who cannot take the lock, or a disk too full for it: reads again until no checkpoint came in between. */
  readWithoutLock(): QueueState {
    try {
      for (;;) {
        const state = this.#load("read");
        if (this.journal.check() !== "replaced" && !this.snapshot.changedSinceRead()) return state;
      }
    } finally {
      this.forget();
    }
  }

  append(changes: readonly Change[], moreToCome = false): void {
    this.journal.append(changes, this.access, moreToCome);
  }

  /** Commits added jobs by writing jobs.json. The journal must be fresh from a checkpoint, so that its replay undoes none. */
  rewrite(changes: readonly Change[], confirmLock: () => void): void {
    try {
      this.#writeSnapshot(this.state as QueueState, this.access(), confirmLock);
      (this.state as QueueState).jobsChanged = false;
    } catch {
      // Whichever jobs.json is there now, the journal replayed over it has the jobs.
      confirmLock();
      this.append(changes);
      this.forget();
    }
  }

  /** `confirmLock` throws if the lock was lost. */
  checkpoint(confirmLock: () => void): void {
    for (;;) {
      try {
        this.#checkpoint(this.state as QueueState, confirmLock);
        return;
      } catch (error) {
        this.forget();
        if (!(error instanceof EditedDuringCheckpoint)) throw error;
        this.#load("write");
      }
    }
  }

  forget(): void {
    this.state = undefined;
    this.journal.close();
  }

  #load(mode: "read" | "write"): QueueState {
    this.ledger.forgetKeys();
    this.journal.open(mode);
    const state = this.snapshot.read();
    this.journal.replay(state.apply);
    this.state = state;
    return state;
  }

  #checkpoint(state: QueueState, confirmLock: () => void): void {
    const access = this.access();
    confirmLock();
    // First, since on a disk that is nearly full the rest may need the space.
    this.journal.dropPreallocation();
    this.ledger.append(state.history, [...state.keptKeys.values()], access);
    if (state.jobsChanged || this.snapshot.hasUnwrittenIds) this.#writeSnapshot(state, access, confirmLock);
    this.journal.restart(state.carriedOver(), access, confirmLock);
    state.jobsChanged = false;
    state.history.length = 0;
    state.keptKeys.clear();
  }

  #writeSnapshot(state: QueueState, access: Access, confirmLock: () => void): void {
    this.snapshot.write(state, access, () => {
      confirmLock();
      if (this.snapshot.changedSinceRead()) throw new EditedDuringCheckpoint();
    });
  }
}
