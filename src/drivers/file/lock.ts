// A lock is a folder that holds one file, named after its owner.
//
// It is taken by renaming such a folder onto the lock's path, which succeeds only while that is absent or empty.
// A dead owner's lock is broken by unlinking that owner's file, which can never remove a newer owner's.
// Libraries that take a lock with mkdir and break it by age let two processes in when several meet one stale lock,
// and flock needs native code.

import {
  closeSync,
  existsSync,
  openSync,
  readdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  statSync,
  unlinkSync,
  utimesSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { monotonic, SECOND } from "../../util/duration.js";
import { StorageError, systemCode, unlessThrows } from "../../util/errors.js";
import { type Access, provideFolder } from "./access.js";
import { identityOf, isFromOtherFolder } from "./copies.js";
import { unlessMissing } from "./disk.js";
import { describeOwner, isOnThisKernel, type Liveness, liveness, newOwner, type Owner } from "./owner.js";
import { askForLock } from "./parking-flags.js";

/** How long a live holder may make no progress before a waiter gives up. */
const STALL_TIMEOUT_MS = 30 * SECOND;
/** How long an owner that cannot be checked may keep the lock with no progress. */
const LEASE_MS = 20 * SECOND;
/** Waiters back off to this long between tries, so that a crowd of them leaves the holder its CPU. */
export const MAX_BACKOFF_MS = 250;
const MARK_IN_NAME = /(?:_(\w*))?@/;

interface LockOptions {
  readonly access: () => Access;
  /** Called before a dead owner's lock is broken, while nobody else can hold it. */
  readonly beforeBreaking?: () => void;
}

export class Lock {
  /** Its nonce ends with the mark of the folder. A `ParkingLock` takes a new name each time that it is asked for. */
  owner: Owner = newOwner();
  protected readonly options: LockOptions;
  readonly #path: string;
  #hasStandby = false;
  #takenAt = 0;
  /** Infinite while the lock is not held. */
  #progressAt = Infinity;
  #hadToWait = false;

  constructor(path: string, options: LockOptions) {
    this.#path = path;
    this.options = options;
  }

  /** Takes the lock if it is free this instant. */
  tryTake(): boolean {
    if (!this.#hasStandby) this.makeStandby();
    try {
      renameSync(this.#standbyOf(this.owner), this.#path);
    } catch (error) {
      const code = systemCode(error);
      if (code === "ENOTEMPTY" || code === "EEXIST") return false;
      this.discardStandby();
      // The standby folder was removed while it was idle.
      if (code === "ENOENT") return this.tryTake();
      throw error;
    }
    this.#hasStandby = false;
    this.#takenAt = this.#progressAt = monotonic();
    return true;
  }

  /** Waits for as long as the lock changes hands or its holder makes progress. Takes it from a dead or parked holder. */
  async take(): Promise<void> {
    let watched = { hold: "", since: monotonic() };
    for (let delay = 1; !this.tryTake(); delay = Math.min(delay * 1.5, MAX_BACKOFF_MS)) {
      const holder = this.holder();
      if (holder === undefined) continue;
      // Each rename and each report of progress stamps the folder. Stamps are only compared, so the clock may be wrong.
      const hold = `${holder} ${statSync(this.#path, { throwIfNoEntry: false })?.ctimeMs}`;
      const hasMoved = hold !== watched.hold;
      if (hasMoved) watched = { hold, since: monotonic() };
      const state = hasMoved ? "alive" : this.livenessOf(holder);
      const isGone = state === "dead" || (state === "unknown" && monotonic() - watched.since > LEASE_MS);
      const answer = isOnThisKernel(holder) ? askForLock(this.fileOf(holder)) : "wait";
      // The holder makes way only briefly, so a waiter that had backed off would miss its turn.
      if (answer === "next") delay = 1;
      // A lock in this owner's own name is left over from a release that failed.
      if (isGone || holder === this.owner) this.evict(holder);
      else if (answer === "parked") this.#unlink(holder);
      else if (monotonic() - watched.since > STALL_TIMEOUT_MS) this.#giveUp(holder);
      else await this.wait(delay * (0.5 + Math.random()));
    }
  }

  /** Call often during long work, so that waiters go on waiting. */
  reportProgress(): void {
    if (monotonic() - this.#progressAt < SECOND) return;
    this.#progressAt = monotonic();
    // If the lock is lost, `confirm` says so before the next write.
    unlessThrows(() => utimesSync(this.#path, new Date(), new Date()));
  }

  holder(): Owner | undefined {
    return unlessMissing(() => readdirSync(this.#path))?.[0];
  }

  /** The holder of a lock that was copied holds only the original, so here it counts as dead. */
  livenessOf(holder: Owner): Liveness {
    const state = liveness(holder);
    const mark = MARK_IN_NAME.exec(holder)?.[1];
    return state === "alive" && isFromOtherFolder(mark, identityOf(dirname(this.#path))) ? "dead" : state;
  }

  evict(holder: Owner): void {
    this.options.beforeBreaking?.();
    this.#unlink(holder);
  }

  /** Call before each write: a process that was stopped for long may have been evicted by one that cannot see it. */
  confirm(): void {
    if (this.isMine()) return;
    throw new StorageError(
      `another process took ${this.#path} while this one was stalled`,
      "The change was not stored. Try again.",
      { transient: true },
    );
  }

  /** With `soonAgain`, the folder is kept beside the lock, so that the next take is a single rename. */
  release(soonAgain = false): void {
    this.#progressAt = Infinity;
    this.#hadToWait = false;
    if (!this.isMine()) return;
    try {
      if (soonAgain) {
        renameSync(this.#path, this.#standbyOf(this.owner));
        this.#hasStandby = true;
        return;
      }
    } catch {
      // A full disk can refuse a rename, but not an unlink.
    }
    this.#unlink(this.owner);
    // The next owner may have moved in already.
    unlessThrows(() => rmdirSync(this.#path));
  }

  discardStandby(): void {
    this.#hasStandby = false;
    if (existsSync(this.#standbyOf(this.owner))) rmSync(this.#standbyOf(this.owner), { recursive: true, force: true });
  }

  /** Whether the holder had to wait for the lock, and another process is waiting now. */
  get isContended(): boolean {
    return this.#hadToWait && this.#standbyOwners().some((owner) => this.livenessOf(owner) === "alive");
  }

  /** Removes the standby folders that killed processes left behind. */
  removeLeftovers(): void {
    // In a burst every waiter has such a folder, and checking them all would hold up the rest.
    if (this.#hadToWait) return;
    for (const owner of this.#standbyOwners()) {
      if (this.livenessOf(owner) !== "dead") continue;
      try {
        unlessMissing(() => unlinkSync(join(this.#standbyOf(owner), owner)));
        rmdirSync(this.#standbyOf(owner));
      } catch {
        // A leftover folder does no harm, and may be another user's.
      }
    }
  }

  protected makeStandby(): void {
    this.owner = this.owner.replace(MARK_IN_NAME, `_${identityOf(dirname(this.#path)).mark}@`);
    try {
      provideFolder(this.#standbyOf(this.owner), this.options.access());
      closeSync(openSync(join(this.#standbyOf(this.owner), this.owner), "wx", 0o600));
      this.#hasStandby = true;
    } catch (error) {
      this.discardStandby();
      throw error;
    }
  }

  protected fileOf(holder: Owner): string {
    return join(this.#path, holder);
  }

  protected wait(milliseconds: number): Promise<void> {
    this.#hadToWait = true;
    return new Promise((wake) => setTimeout(wake, milliseconds));
  }

  protected isMine(): boolean {
    return monotonic() - this.#takenAt < LEASE_MS / 2 || existsSync(this.fileOf(this.owner));
  }

  #standbyOwners(): Owner[] {
    const prefix = `${basename(this.#path)}.`;
    return readdirSync(dirname(this.#path)).flatMap((name) =>
      name.startsWith(prefix) ? name.slice(prefix.length) : [],
    );
  }

  #standbyOf(owner: Owner): string {
    return `${this.#path}.${owner}`;
  }

  /** If the lock has changed hands meanwhile, this misses instead of evicting the new owner. */
  #unlink(holder: Owner): void {
    unlessMissing(() => unlinkSync(this.fileOf(holder)));
  }

  #giveUp(holder: Owner): never {
    this.discardStandby();
    throw new StorageError(
      `gave up waiting for ${this.#path}: ${describeOwner(holder)} holds it, and has made no progress for ${STALL_TIMEOUT_MS / SECOND}s`,
      "Nothing was changed. If that process is stopped or stuck, continue it or end it, then try again.",
      { transient: true },
    );
  }
}
