// A job that failed for a refusal which proves not to be its fault is queued again. The history cannot be edited, so a
// note tells its readers which failures no longer count.
import type { Driver, HistoryFilter } from "../model/driver.js";
import type { HistoryEntry } from "../model/history.js";
import { EVERY_QUEUE, SharedState } from "./notes.js";

/** Every run reads the note, so it is kept short. An older failure shows again, beside the job's later result. */
const MOST_KEPT = 50;

/** Queues these jobs again, and returns the ids of those that were still there. */
export async function withdrawFailures(
  driver: Driver,
  state: SharedState,
  jobs: readonly { id: string; queue: string }[],
  now: number,
): Promise<string[]> {
  const queues = [...new Set(jobs.map(({ queue }) => queue))];
  const requeued = await driver.requeue(
    jobs.map(({ id }) => id),
    queues,
  );
  const added = requeued.map((id) => ({ id, at: now }));
  await state.update("withdrawn", EVERY_QUEUE, (earlier = []) => [...earlier, ...added].slice(-MOST_KEPT));
  return requeued;
}

/** The driver's history, without the failures that were withdrawn. */
export async function* standingHistory(driver: Driver, filter: HistoryFilter): AsyncGenerator<HistoryEntry> {
  const withdrawn = (await new SharedState(driver).refresh()).get("withdrawn", EVERY_QUEUE) ?? [];
  for await (const entry of driver.history(filter)) {
    const isWithdrawn =
      entry.state === "failed" && withdrawn.some(({ id, at }) => id === entry.id && entry.finishedAt <= at);
    if (!isWithdrawn) yield entry;
  }
}
