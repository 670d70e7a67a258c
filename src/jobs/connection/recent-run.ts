import type { CompleteDriver } from "../../model/complete-driver.js";
import { LastRuns } from "../../state/last-runs.js";
import { MINUTE } from "../../util/duration.js";

/** A queue that cron or a watching run serves has a run at least this often. */
export const RUN_EXPECTED_WITHIN_MS = 15 * MINUTE;

/** Whether a run has lately used this driver's queue, which shows that a job put there will be seen. */
export async function hasRecentRun(driver: CompleteDriver): Promise<boolean> {
  const runs = (await LastRuns.read(driver)).all;
  return runs.some(({ at }) => at > Date.now() - RUN_EXPECTED_WITHIN_MS);
}
