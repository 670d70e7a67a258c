// How a parked lock changes hands. The holder's file in the lock has two flags: its first byte is the holder's, and its
// second is the waiters'.
//
// - A holder that comes back writes BUSY, then looks for ASKED. If it is there, the holder gives up its name for good.
// - A waiter writes ASKED, then looks for PARKED. If it is there, the waiter may unlink the holder's file.
//
// Each side writes before it reads, as in Dekker's algorithm, so they never both go ahead. And since the name is never
// used again, a waiter's unlink does no harm however late it comes. Both sides must share one kernel's view of the file.

import { closeSync, constants, lstatSync, openSync, readSync, writeSync } from "node:fs";
import { using } from "../../util/files.js";
import { type Access, grant } from "./access.js";
import { unlessDiskFails } from "./disk.js";

const HOLDERS_FLAG = 0;
const WAITERS_FLAG = 1;
const PARKED = Buffer.from("p");
const BUSY = Buffer.from("b");
const ASKED = Buffer.from("a");

const flag = Buffer.alloc(1);

/** The holder's side. */
export class HolderFlags {
  readonly #file: number;

  /** Undefined if the holder's file cannot be opened. */
  static open(path: string, access: () => Access): HolderFlags | undefined {
    const flags = unlessDiskFails(() => new HolderFlags(openFlags(path)));
    if (!flags) return undefined;
    try {
      // Whoever may write the queue must be able to ask for its lock.
      grant(flags.#file, access());
      return flags;
    } catch {
      flags.close();
      return undefined;
    }
  }

  private constructor(file: number) {
    this.#file = file;
  }

  /** False if the flag cannot be written, and so the lock is not parked. */
  park(): boolean {
    return unlessDiskFails(() => writeFlag(this.#file, HOLDERS_FLAG, PARKED)) ?? false;
  }

  /** False if a waiter may have taken the lock, or may yet. */
  resume(): boolean {
    const file = this.#file;
    return (
      unlessDiskFails(() => writeFlag(file, HOLDERS_FLAG, BUSY) && readFlag(file, WAITERS_FLAG) === undefined) ?? false
    );
  }

  /** Never throws: a descriptor is gone even if closing it fails, and must not be closed again. */
  close(): void {
    unlessDiskFails(() => closeSync(this.#file));
  }
}

/**
 * - `parked`: the holder's file may be unlinked now.
 * - `next`: this waiter is the first to ask, and a holder that parks will make way for it when the commit ends.
 * - `wait`: there is nothing else to do.
 */
type Answer = "parked" | "next" | "wait";

/** The waiter's side. */
export function askForLock(holdersFile: string): Answer {
  const ask = (file: number): Answer => {
    const isFirst = readFlag(file, WAITERS_FLAG) === undefined;
    if (!writeFlag(file, WAITERS_FLAG, ASKED)) return "wait";
    if (readFlag(file, HOLDERS_FLAG) === PARKED[0]) return "parked";
    return isFirst ? "next" : "wait";
  };
  const hasEverParked = (): boolean => lstatSync(holdersFile).size > 0;
  return unlessDiskFails(() => (hasEverParked() ? using(openFlags(holdersFile), ask) : "wait")) ?? "wait";
}

function openFlags(path: string): number {
  return openSync(path, constants.O_RDWR | constants.O_NOFOLLOW);
}

function writeFlag(file: number, position: number, value: Buffer): boolean {
  return writeSync(file, value, 0, 1, position) === 1;
}

function readFlag(file: number, position: number): number | undefined {
  return readSync(file, flag, 0, 1, position) === 1 ? flag[0] : undefined;
}
