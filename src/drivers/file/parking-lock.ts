// A worker whose commits take longer than its jobs has the lock most of the time, so waiters would seldom find it free.
// Such a worker parks the lock between commits: it keeps its place, and any waiter can have the lock by asking. That is
// also cheaper than two renames. Parking ends when the event loop turns, for the sake of waiters that cannot ask.
//
// Only a lock on a local file system is parked. NFS and FUSE keep a file that is unlinked while it is open under
// another name in its folder, which would leave the lock taken.

import { monotonic } from "../../util/duration.js";
import { isOnLocalFileSystem } from "./disk.js";
import { Lock, MAX_BACKOFF_MS } from "./lock.js";
import { newOwner } from "./owner.js";
import { HolderFlags } from "./parking-flags.js";

/** A holder that was asked stands aside for as long as its last commit took, and at least this long. */
const MIN_YIELD_MS = 2;

export class ParkingLock extends Lock {
  /** Kept for as long as the holder has the same file. */
  #flags: HolderFlags | undefined;
  #canPark: boolean | undefined;
  #isParked = false;
  #endOfParking: NodeJS.Immediate | undefined;
  #mustYield = false;
  /** When the lock was last taken and last put down, and how long it was in use in between. */
  #resumedAt = 0;
  #pausedAt = Number.NEGATIVE_INFINITY;
  #lastUse = 0;

  override tryTake(): boolean {
    const isTaken = this.#isParked ? this.#resume() : !this.#mustYield && super.tryTake();
    this.#resumedAt = monotonic();
    return isTaken;
  }

  override async take(): Promise<void> {
    if (this.#isParked && this.tryTake()) return;
    if (this.#mustYield) await this.wait(Math.min(Math.max(this.#lastUse, MIN_YIELD_MS), MAX_BACKOFF_MS));
    this.#mustYield = false;
    return super.take();
  }

  override release(soonAgain = false): void {
    const lastPause = this.#resumedAt - this.#pausedAt;
    this.#pausedAt = monotonic();
    this.#lastUse = this.#pausedAt - this.#resumedAt;
    const isMostlyInUse = soonAgain && this.#lastUse > lastPause;
    if (!(isMostlyInUse && this.#park())) super.release(soonAgain);
  }

  /** Leaves nothing behind, whether the lock is parked or free. */
  close(): void {
    this.#endParking();
    this.#closeFlags();
    this.discardStandby();
  }

  protected override makeStandby(): void {
    this.#closeFlags();
    super.makeStandby();
  }

  #park(): boolean {
    this.#canPark ??= isOnLocalFileSystem(this.fileOf(this.owner));
    if (this.#canPark) this.#flags ??= HolderFlags.open(this.fileOf(this.owner), this.options.access);
    this.#isParked = this.#flags?.park() ?? false;
    if (this.#isParked) this.#endOfParking ??= setImmediate(this.#endParking);
    return this.#isParked;
  }

  /** Returns whether the lock is held again. If not, it is given up. */
  #resume(): boolean {
    const isHeld = this.#flags?.resume() === true && this.isMine();
    if (!isHeld) {
      super.release(false);
      this.owner = newOwner();
      this.#mustYield = true;
    }
    this.#isParked = false;
    return isHeld;
  }

  readonly #endParking = (): void => {
    this.#endOfParking = undefined;
    try {
      if (this.#isParked && this.#resume()) super.release(true);
    } catch {
      // The next take meets the same fault, and reports it.
    }
  };

  #closeFlags(): void {
    this.#flags?.close();
    this.#flags = undefined;
  }
}
