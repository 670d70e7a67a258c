// Up to 0.3.0, an app stored no record of itself on a server. It can be found only by the note that each plain run left
// about its urgent queue.

import { URGENT_QUEUE } from "../../model/queues.js";

/** A broker's ledger adds a prefix to the note's name. */
const URGENT_RUN_NOTE = new RegExp(`^([^/:]*/)?lastRun:(.+)\\.${URGENT_QUEUE}$`, "s");

/** The main queues of the apps that have run on a server, whichever release they used. */
export function appsThatRan(notes: ReadonlyMap<string, string>): string[] {
  return [...notes.keys()].flatMap((name) => {
    const [, prefix = "", main] = URGENT_RUN_NOTE.exec(name) ?? [];
    return main === undefined ? [] : prefix + main;
  });
}
