import { SECOND } from "../../util/duration.js";
import { stableLauncher } from "../cron/launcher.js";
import { stampOf, statOf } from "./stamp.js";

const CHECK_INTERVAL = SECOND;

/** Calls `upgraded` each time that jobq or Node has been replaced on disk. Returns the function that stops watching. */
export function watchForUpgrade(upgraded: () => void): () => void {
  const files = programFiles();
  let running = stampOf(files);
  let last = running;
  const timer = setInterval(() => {
    const stamp = stampOf(files);
    // An install deletes the files and then writes them, so a change counts once it has lasted from one check to the next.
    if (stamp !== running && stamp === last && files.every(statOf)) {
      running = stamp;
      upgraded();
    }
    last = stamp;
  }, CHECK_INTERVAL).unref();
  return () => clearInterval(timer);
}

/** The running code, and the links that an upgrade may point elsewhere. */
function programFiles(): string[] {
  try {
    return [import.meta.filename, ...Object.values(stableLauncher())];
  } catch {
    // A program that has bundled jobq has no command beside it.
    return [];
  }
}
