// The files of one queue, in the shape of SQLite's write-ahead log. Rewriting jobs.json for each change would make
// a drain quadratic, so a change is appended to the journal, and a checkpoint moves many of them into jobs.json at once.
//
// - jobs.json with the journal replayed over it is the queue, at every instant and after any crash.
// - A checkpoint writes jobs.json, then the ledger, then a new journal, each synced before the next.
// - Whoever changes anything holds the lock.
// - A jobs.json that held jobs is never taken for empty because it is blank or missing.
// - An edit of jobs.json is taken in, by one commit, before anything else is done with the queue.
// - An index only repeats what another file holds, and may be deleted at any time.
import { accessSync, constants } from "node:fs";
import { dirname } from "node:path";
import type { JobRecord } from "../../model/job.js";
import { SECOND } from "../../util/duration.js";
import { unlessCode } from "../../util/errors.js";
import { plural, shellWord } from "../../util/text.js";
import { type Access, accessOf } from "./access.js";
import { type FolderIdentity, identityOf, reportIfTorn } from "./copies.js";
import { isOutOfRoom, syncFolder, unlessDiskFails, unlessMissing } from "./disk.js";
import { type DescribeRemoval, Edits, isEdited } from "./edits/edits.js";
import { Journal } from "./journal.js";
import { FileLedger } from "./ledger/ledger.js";
import { hasHeldJobs } from "./old-data.js";
import type { Change } from "./records.js";
import { beingRewritten, UnreadableSnapshot } from "./snapshot/content.js";
import { LARGE_SNAPSHOT, SnapshotFile } from "./snapshot/file.js";
import { QueueState } from "./state.js";

/** How often a checkpoint starts over because jobs.json was edited under it. */
const CHECKPOINT_TRIES = 3;
/** The table of a long-lived process is read afresh once it has this many rows of jobs that came and went. */
const MAX_STALE_ROWS = 50_000;
/** A write under way can pass through valid JSON, so an edit that removes jobs is believed only at this age. */
const QUIET_TIME_MS = SECOND / 2;

/** What the files need of the lock. `confirm` throws if it was lost. */
interface HeldLock {
  confirm(): void;
  reportProgress(): void;
}

export class QueueFiles {
  readonly snapshot: SnapshotFile;
  readonly journal: Journal;
  readonly ledger: FileLedger;
  readonly edits: Edits;
  /** Undefined until the queue is read, and again once it may differ from the disk. */
  state: QueueState | undefined;
  readonly #lock: HeldLock;
  #folder: FolderIdentity | undefined;

  constructor(path: string, lock: HeldLock, describeRemoval?: DescribeRemoval) {
    const onProgress = (): void => lock.reportProgress();
    this.#lock = lock;
    this.snapshot = new SnapshotFile(path, onProgress);
    this.journal = new Journal(`${path}.journal`);
    this.ledger = new FileLedger(`${path}.ledger`, this.access, onProgress);
    this.edits = new Edits(path, this.journal, this.ledger, onProgress, describeRemoval);
  }

  readonly access = (): Access => accessOf(this.snapshot.path);

  /** The folder that the files were read from. */
  get folder(): FolderIdentity {
    this.#folder ??= identityOf(dirname(this.snapshot.path));
    return this.#folder;
  }

  get size(): number {
    return ((this.state?.snapshot ?? this.snapshot.stat())?.size ?? 0) + this.journal.size;
  }

  /** The state, if nothing has changed on disk since it was read. Needs no lock. */
  get current(): QueueState | undefined {
    const { state } = this;
    return state && this.journal.check() === "unchanged" && this.snapshot.holds(state.snapshot) ? state : undefined;
  }

  /** Catches up with other processes, if that takes no more than the journal's new commits. Returns whether it did. */
  catchUp(): boolean {
    const journal = this.journal.check();
    if (this.#replayNewCommits(journal)) return true;
    this.#setState(undefined);
    this.ledger.keys.close();
    // Replacing a file takes no right to the file itself, so a read-only jobs.json has to be honoured here.
    unlessMissing(() => accessSync(this.snapshot.path, constants.R_OK | constants.W_OK));
    if (journal === "replaced") this.journal.open("write");
    return false;
  }

  /** Gets ready to append without reading the queue. False if the files are not known to be whole. */
  skipToEnd(): boolean {
    return this.snapshot.isIndexed() && this.journal.skipToEnd();
  }

  /** False only if no stored job has this key and the journal keeps no such key. Does not replay the journal. */
  mayKnowKey(key: string): boolean {
    if (this.journal.mentions(JSON.stringify(key))) return true;
    const snapshot = this.snapshot.read("write");
    try {
      return new QueueState(snapshot).holderOf(key) !== undefined;
    } finally {
      snapshot.content?.release();
    }
  }

  load(): QueueState {
    const state = this.#read("write");
    this.reviewReplaced();
    return state;
  }

  /**
   * The queue as it is now, without the lock. It may hold a commit that its writer then takes back, so never base a
   * write on it.
   */
  follow(): QueueState {
    try {
      if (this.#replayNewCommits(this.journal.check())) return this.state as QueueState;
    } catch {
      // A commit that was taken back looks like damage. Real damage is met again in a read from the start.
    }
    return this.#readBetweenCheckpoints();
  }

  append(changes: readonly Change[], moreToCome = false): void {
    this.#lock.confirm();
    this.journal.append(changes, this.access, moreToCome);
  }

  /**
   * Notes in the journal what jobs.json holds, when it is new, rewritten or copied. A failure to write it is ignored.
   */
  recordSnapshot({ mayCreateJournal }: { mayCreateJournal: boolean }): void {
    const { state } = this;
    if (state === undefined) return;
    const last = state.recordedVersion;
    const isOutdated = last ? isEdited(state) || last.folderInode !== this.folder.inode : state.snapshot.jobs > 0;
    if (!isOutdated && state.snapshot.jobs === (state.recordedJobs ?? 0)) return;
    if (!mayCreateJournal && this.journal.size === 0 && state.snapshot.size <= LARGE_SNAPSHOT) return;
    this.#recordIfPossible(state);
  }

  /** Merges what other programs wrote into a jobs.json that had just been replaced. */
  reviewReplaced(): void {
    this.#forgetOnFailure(() => this.snapshot.replaced.review((jobs) => this.#merge(jobs)));
  }

  /** Commits added jobs by writing jobs.json. The journal must be fresh from a checkpoint, so that its replay undoes none. */
  rewrite(changes: readonly Change[]): void {
    try {
      this.#writeSnapshot();
    } catch {
      // Whichever jobs.json is there now, the journal replayed over it has the jobs.
      this.append(changes);
      this.forget();
    }
    this.recordSnapshot({ mayCreateJournal: true });
  }

  checkpoint(): void {
    for (let tries = 1; ; tries++) {
      try {
        this.#forgetOnFailure(() => this.#checkpoint(this.state as QueueState));
        return;
      } catch (error) {
        if (!(error instanceof UnreadableSnapshot) || tries === CHECKPOINT_TRIES) throw error;
        this.#read("write");
      }
    }
  }

  forget(): void {
    this.#setState(undefined);
    this.journal.close();
    this.ledger.keys.close();
  }

  /** False if the state cannot be brought up to date that way, since it is unread or a file was replaced. */
  #replayNewCommits(journal: ReturnType<Journal["check"]>): boolean {
    const { state } = this;
    if (!state || journal === "replaced" || !this.snapshot.holds(state.snapshot)) return false;
    // Only a reader without the lock has such a state, and the new commits may take in the same edit.
    if (journal === "grown" && isEdited(state)) return false;
    if (journal === "grown") this.journal.replay(state.apply);
    return true;
  }

  #readBetweenCheckpoints(): QueueState {
    for (;;) {
      const state = this.#read("read");
      if (this.journal.check() !== "replaced" && this.snapshot.holds(state.snapshot)) return state;
    }
  }

  #read(mode: "read" | "write"): QueueState {
    return this.#forgetOnFailure(() => {
      this.#folder = undefined;
      this.journal.open(mode);
      const state = new QueueState(this.snapshot.read(mode));
      this.#setState(state);
      this.journal.replay(state.apply);
      checkForLoss(this.snapshot.path, state, this.journal);
      reportIfTorn(this.snapshot.path, state, this.folder);
      if (isEdited(state)) this.#takeInEdit(state, mode);
      else if (mode === "write" && state.recordedVersion) this.edits.baselines.save(state.snapshot);
      return state;
    });
  }

  /** A reader without the lock sees the same jobs as the next writer will, and stores nothing. */
  #takeInEdit(state: QueueState, mode: "read" | "write"): void {
    const changes = this.edits.takeIn(state, mode);
    if (mode === "write" && changes.length === 0) this.#recordIfPossible(state);
    else if (mode === "write") this.#record(state, (record) => this.append([...changes, record]));
    for (const change of changes) state.apply(change);
  }

  /** Makes the state's jobs.json the version that the journal follows. `commit` writes the record that says so. */
  #record(state: QueueState, commit: (record: Change) => void): void {
    const { baselines } = this.edits;
    const record = this.#snapshotRecord(state);
    baselines.save(state.snapshot);
    try {
      commit(record);
    } catch (error) {
      if (!isOutOfRoom(error)) throw error;
      // The queue needs the room more than the new baseline does.
      baselines.keepOnly(state.recordedVersion?.checksum);
      commit(record);
    }
    baselines.keepOnly(state.snapshot.facts.checksum);
    state.apply(record);
  }

  #recordIfPossible(state: QueueState): void {
    const record = this.#snapshotRecord(state);
    unlessDiskFails(() => this.#record(state, () => this.append([record])));
    state.apply(record);
  }

  #forgetOnFailure<Result>(work: () => Result): Result {
    try {
      return work();
    } catch (error) {
      this.forget();
      throw error;
    }
  }

  #merge(jobs: JobRecord[]): boolean {
    const state = this.state as QueueState;
    const isNew = ({ id }: JobRecord): boolean => state.rowOf(id) === undefined;
    const changes = jobs.filter(isNew).map((job): Change => ["add", job]);
    if (changes.length > 0) this.append(changes);
    for (const change of changes) state.apply(change);
    return jobs.every(({ id, data }) => state.jobAt(state.rowOf(id) as number).data === data);
  }

  #checkpoint(old: QueueState): void {
    this.#lock.confirm();
    // Do this first, because on a nearly full disk the other steps may need the space.
    this.journal.dropPreallocation();
    if (old.differsFromSnapshot || old.snapshot.facts.hasDerivedIds) this.#writeSnapshot();
    // The changes cancel out only over this jobs.json, and whoever renamed it into place may have failed to sync that.
    else if (old.hasJobChanges) syncFolder(dirname(this.snapshot.path));
    // Append only after jobs.json is written. Otherwise each checkpoint that found no room for jobs.json would append
    // the same lines again.
    this.ledger.append(old.history, [...old.keptKeys.values()]);
    // Without its departure, a job that an edit brings back runs again. Even so, a full disk must not stop the
    // checkpoint that frees it.
    unlessCode(["ENOSPC", "EDQUOT"], () => this.ledger.appendDepartures(old.departures));
    const state = this.state as QueueState;
    this.#record(state, (record) =>
      this.journal.restart([record, ...state.carriedOver()], this.access(), () => this.#lock.confirm()),
    );
    state.hasJobChanges = false;
    state.history.length = 0;
    state.departures.length = 0;
    state.keptKeys.clear();
    if (state.table.rows - state.jobs > MAX_STALE_ROWS) this.#read("write");
  }

  #writeSnapshot(): void {
    const old = this.state as QueueState;
    const state = new QueueState(this.snapshot.write(old, () => this.#lock.confirm()));
    this.#setState(state);
    for (const change of old.carriedOver()) state.apply(change);
    state.recordedJobs = old.recordedJobs;
    state.recordedVersion = old.recordedVersion;
  }

  #snapshotRecord({ snapshot, recordedVersion: last }: QueueState): Change {
    const { checksum } = snapshot.facts;
    const earlierChecksum = last?.checksum === checksum ? last.earlierChecksum : last?.checksum;
    const modifiedAt = snapshot.stats?.mtimeMs ?? 0;
    return ["snapshot", snapshot.jobs, { checksum, modifiedAt, earlierChecksum, folderInode: this.folder.inode }];
  }

  #setState(state: QueueState | undefined): void {
    this.state?.snapshot.content?.release();
    this.state = state;
  }
}

/** Throws if jobs.json, though it parses, has lost jobs in a way that no edit explains. */
function checkForLoss(path: string, state: QueueState, journal: Journal): void {
  const { snapshot, recordedJobs } = state;
  const modifiedAt = snapshot.stats?.mtimeMs;
  if (snapshot.isBlank && (recordedJobs === undefined ? hasHeldJobs(path, state, journal) : recordedJobs > 0)) {
    const held = recordedJobs ? `held ${plural(recordedJobs, "job")}` : "may have held jobs";
    throw new UnreadableSnapshot(
      path,
      `it ${held}, and is now ${snapshot.stats ? "blank" : "missing"}`,
      `Nothing was changed. Restore it from a backup or, to go on without those jobs, confirm with: echo '[]' > ${shellWord(path)}`,
      modifiedAt,
    );
  }
  const isFresh = Math.abs(Date.now() - (modifiedAt ?? 0)) < QUIET_TIME_MS;
  if (isFresh && snapshot.jobs < (recordedJobs ?? 0)) throw beingRewritten(path);
}
