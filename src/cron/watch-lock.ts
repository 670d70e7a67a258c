import { statSync } from "node:fs";
import { join } from "node:path";
import type { ChosenQueue } from "../config/chosen-queue.js";
import { asStorageError } from "../drivers/file/disk.js";
import type { Lock } from "../drivers/file/lock.js";
import { describeOwner } from "../drivers/file/owner.js";
import { lockInFolder, provideRunsFolder } from "../drivers/file/run-gate.js";
import { MINUTE, SECOND } from "../util/duration.js";
import { markOf } from "./line.js";

const CHECK_INTERVAL_MS = SECOND;
/** A holder whose process cannot be checked, as on a system without /proc, is gone once it is silent for this long. */
const MAX_SILENCE_MS = MINUTE / 2;

/** Held by the watching run of a queue, so that cron starts no second one. */
export class WatchLock {
  readonly #home: string;
  readonly #path: string;
  readonly #lock: Lock;
  #timer: NodeJS.Timeout | undefined;

  constructor(chosen: ChosenQueue) {
    this.#home = chosen.home;
    this.#path = join(chosen.home, "runs", `watch-${markOf(chosen)}.lock`);
    this.#lock = lockInFolder(this.#path);
  }

  /** The process that watches the queue, in words. */
  get watcher(): string | undefined {
    const holder = this.#lock.holder();
    return holder !== undefined && !this.#isGone(holder) ? describeOwner(holder) : undefined;
  }

  /** False if another run has the lock. */
  take(): boolean {
    try {
      const holder = this.#lock.holder();
      if (holder !== undefined && !this.#isGone(holder)) return false;
      if (holder !== undefined) this.#lock.evict(holder);
      provideRunsFolder(this.#home);
      if (this.#lock.tryTake()) return true;
      this.#lock.discardStandby();
      return false;
    } catch (error) {
      throw asStorageError(error, this.#path);
    }
  }

  /** Shows that this process is alive. Calls `missing` at each check that finds that this process has lost the lock. */
  keep(missing: () => void): void {
    this.#timer = setInterval(() => {
      try {
        if (!this.#isHeld) missing();
        // The home is a link that now leads to a copy, with a copy of this lock.
        else if (this.#isGone(this.#lock.owner)) this.take();
        else this.#lock.reportProgress();
      } catch {
        // The lock only avoids a needless second run, so a fault here is no reason to stop the jobs.
      }
    }, CHECK_INTERVAL_MS).unref();
  }

  release(): void {
    clearInterval(this.#timer);
    if (this.#isHeld) this.#lock.release();
  }

  /** Takes the lock from its holder. A run that cron started then finishes its jobs and ends. */
  revoke(): void {
    const holder = this.#lock.holder();
    if (holder !== undefined) this.#lock.evict(holder);
  }

  get #isHeld(): boolean {
    return this.#lock.holder() === this.#lock.owner;
  }

  #isGone(holder: string): boolean {
    const state = this.#lock.livenessOf(holder);
    if (state !== "unknown") return state === "dead";
    return Math.abs(Date.now() - (statSync(this.#path, { throwIfNoEntry: false })?.ctimeMs ?? 0)) > MAX_SILENCE_MS;
  }
}
