import { existsSync, watch } from "node:fs";
import { basename, dirname } from "node:path";
import type { Watch } from "../../model/driver.js";
import { Listening } from "../listening.js";
import { locateQueue } from "./disk.js";

/** A lock that is busy or stale puts off a wake-up for no more than this. */
const MAX_WAKE_DELAY_MS = 100;

/** Hears every write to jobs.json or its journal. The folder is watched, since both files are replaced by renames. */
export function watchQueueFiles(path: string, wake: () => void): Watch {
  return new Listening(async (closed, heard, broke) => {
    const file = locateQueue(path);
    const [folder, lock] = [dirname(file), `${file}.lock`];
    const names = [basename(file), `${basename(file)}.journal`];
    let delay: NodeJS.Timeout | undefined;
    const announce = (): void => {
      clearTimeout(delay);
      delay = undefined;
      heard();
    };
    // A worker that is woken while the writer still has the lock backs off, and oversleeps the release.
    const announceOnceUnlocked = (): void => {
      if (existsSync(lock)) delay ??= setTimeout(announce, MAX_WAKE_DELAY_MS).unref();
      else announce();
    };
    watch(folder, { persistent: false, signal: closed }, (_, name) => {
      if (name === null || names.includes(name) || (delay && name === basename(lock))) announceOnceUnlocked();
      // An event in the folder's own name says that it was moved or deleted.
      else if (name === basename(folder)) broke();
    }).on("error", broke);
  }, wake);
}
