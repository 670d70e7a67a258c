import type { CompleteDriver } from "../../model/complete-driver.js";
import { Notes } from "../../state/notes.js";
import { MINUTE } from "../../util/duration.js";

/** A queue that cron or a watching run serves has a run at least this often. */
export const RUN_EXPECTED_WITHIN_MS = 15 * MINUTE;

/** Whether a run has lately used this driver's queue, which shows that a job put there will be seen. */
export async function hasRecentRun(driver: CompleteDriver): Promise<boolean> {
  const runs = (await Notes.read(driver)).all("lastRun");
  return [...runs.values()].some(({ at }) => at > Date.now() - RUN_EXPECTED_WITHIN_MS);
}
