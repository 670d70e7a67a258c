import { HOUR, SECOND } from "../../util/duration.js";
import type { Clock } from "../../worker/clock.js";
import { Repeater, type Service } from "../../worker/service.js";
import type { KeptMail } from "./folder.js";

/** Deletes kept mail that has expired, when a run starts and while it lasts. `keptMail` follows the settings. */
export function keptMailSweeper(clock: Clock, keptMail: () => KeptMail): Service {
  const interval = Math.min(HOUR, Math.max(SECOND, keptMail().sweepPeriod));
  const repeater = new Repeater(clock, interval, () => keptMail().sweepIfDue());
  return {
    start() {
      // No job waits for the sweep.
      void repeater.runNow();
      repeater.start();
    },
    stop: () => repeater.stop(),
  };
}
