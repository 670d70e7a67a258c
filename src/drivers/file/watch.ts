import { watch } from "node:fs";
import { basename, dirname } from "node:path";
import type { Watch } from "../../model/driver.js";
import { Listening } from "../listening.js";
import { locateQueue } from "./location.js";

/** Hears every write to jobs.json or its journal. The folder is watched, since both files are replaced by renames. */
export function watchQueueFiles(path: string, wake: () => void): Watch {
  return new Listening(async (closed, heard, broke) => {
    const file = locateQueue(path);
    const folder = dirname(file);
    const names = [basename(file), `${basename(file)}.journal`];
    watch(folder, { persistent: false, signal: closed }, (_, name) => {
      if (name === null || names.includes(name)) heard();
      // An event in the folder's own name says that it was moved or deleted.
      else if (name === basename(folder)) broke();
    }).on("error", broke);
  }, wake);
}
