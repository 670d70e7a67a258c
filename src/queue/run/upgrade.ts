import { stampOf, statOf } from "../../config/file-stamps.js";
import { stableLauncher } from "../../cron/launcher.js";
import { SECOND } from "../../util/duration.js";
import type { Clock } from "../../worker/clock.js";
import { Repeater, type Service } from "../../worker/service.js";

const UPGRADE_CHECK_MS = SECOND;

/** Calls `upgraded` each time that jobq or Node has been replaced on disk. */
export function upgradeWatch(clock: Clock, upgraded: () => void): Service {
  const files = programFiles();
  let running = stampOf(files);
  let last = running;
  return new Repeater(clock, UPGRADE_CHECK_MS, () => {
    const stamp = stampOf(files);
    // An install deletes the files and then writes them, so wait until two checks in a row agree.
    if (stamp !== running && stamp === last && files.every(statOf)) {
      running = stamp;
      upgraded();
    }
    last = stamp;
  });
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
