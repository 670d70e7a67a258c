import type { CompleteDriver } from "../model/complete-driver.js";
import { Notices } from "../monitor/notices/state.js";
import { SchedulePlans } from "../schedules/state.js";
import { Notes } from "../state/notes.js";

/**
 * Tells the schedules and the notices that jobs which they added were removed. Only a broker needs this, because there
 * a failed job that was removed looks just like a job that was retried and now waits.
 */
export async function markRemoved(driver: CompleteDriver, addedIds: readonly string[]): Promise<void> {
  if (addedIds.length === 0 || driver.capabilities.listsWaitingJobs) return;
  const notes = await Notes.read(driver);
  await new SchedulePlans(notes).markRemoved(addedIds);
  await new Notices(notes).markRemoved(addedIds);
}
