import { hostname } from "node:os";
import { pidExists } from "../../drivers/file/owner.js";
import { CLOCK_TOLERANCE } from "../../model/clock.js";
import type { CompleteDriver } from "../../model/complete-driver.js";
import { newJobId } from "../../model/job-id.js";
import type { Note } from "../../model/note.js";
import { Notes } from "../../state/notes.js";
import { Pauses } from "../../state/pauses.js";
import { MINUTE } from "../../util/duration.js";
import { UnavailableError, UsageError } from "../../util/errors.js";
import { type MoveNote, type MoveRoute, moveNote, waysOut } from "./move-note.js";

/** A move that has been silent for this long is taken for dead. */
const STALE_AFTER_MS = 2 * MINUTE;

/** Lets one move at a time work on a source. It is kept in the move note, along with the progress of the move. */
export class MoveLock {
  readonly #source: CompleteDriver;
  #note: MoveNote;
  #isLost = false;
  readonly #stored: Note<MoveNote>;
  /** When the move that this one continues was last heard of. */
  readonly interruptedAt: number | undefined;

  private constructor(source: CompleteDriver, note: MoveNote, stored: Note<MoveNote>) {
    this.#source = source;
    this.#note = note;
    this.#stored = stored;
    this.interruptedAt = stored.value === undefined ? undefined : Math.min(note.writtenAt, Date.now());
  }

  /** Claims the source for one move, or for the rest of an interrupted one. */
  static async acquire(source: CompleteDriver, route: MoveRoute): Promise<MoveLock> {
    const fresh = { ...route, token: newJobId(), since: Date.now(), writtenAt: 0, paused: [], inDoubt: new Map() };
    const lock = (await MoveLock.find(source)) ?? new MoveLock(source, fresh, moveNote(new Notes(source)));
    const { to, queues, isAdding } = lock.note;
    if (to !== route.to || !queues.every((queue) => route.queues.includes(queue))) lock.refuseIfInDoubt();
    const owner = { host: hostname(), pid: process.pid };
    await lock.write({ ...route, token: fresh.token, owner, isAdding: isAdding && to === route.to });
    return lock;
  }

  /** The lock of an interrupted move. Rejects if a move is still at work. */
  static async find(source: CompleteDriver): Promise<MoveLock | undefined> {
    const stored = moveNote(await Notes.read(source));
    const note = stored.value;
    if (note && isAlive(note)) throw otherMoveError();
    return note && new MoveLock(source, note, stored);
  }

  get note(): Readonly<MoveNote> {
    return this.#note;
  }

  refuseIfInDoubt(): void {
    if (this.#note.inDoubt.size === 0) return;
    throw new UsageError(
      `a move to "${this.#note.to}" was interrupted, so some jobs may be on both connections`,
      `Nothing was changed. ${waysOut(this.#note)}`,
    );
  }

  /** True when `driver` is the source under another name. */
  async isVisibleTo(driver: CompleteDriver): Promise<boolean> {
    return moveNote(await Notes.read(driver)).value?.token === this.#note.token;
  }

  async pause(): Promise<void> {
    const pauses = await Pauses.read(this.#source);
    const running = this.#note.queues.filter((queue) => pauses.since(queue) === undefined);
    await this.write({ paused: [...new Set([...this.#note.paused, ...running])] });
    await pauses.pauseForMove(running);
  }

  async release(): Promise<void> {
    await this.write({ inDoubt: new Map() });
    await (await Pauses.read(this.#source)).resume(this.#note.paused);
    await this.#stored.swap(undefined);
  }

  async write(changes: Partial<MoveNote>): Promise<void> {
    const note = { ...this.#note, ...changes, writtenAt: Date.now() };
    // A swap that fails reads the other move's note, which a later write must not replace either.
    this.#isLost ||= !(await this.#stored.swap(note));
    if (this.#isLost) throw otherMoveError();
    this.#note = note;
  }
}

function isAlive({ owner, writtenAt }: MoveNote): boolean {
  if (!owner || Date.now() - writtenAt > STALE_AFTER_MS || writtenAt > Date.now() + CLOCK_TOLERANCE) return false;
  return owner.host !== hostname() || pidExists(owner.pid);
}

function otherMoveError(): UnavailableError {
  return new UnavailableError(
    "another move is at work on this connection",
    "Every job is kept. Wait for it to end, or for two minutes if it died on another machine.",
  );
}
