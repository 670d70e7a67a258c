import { setImmediate as nextTurn, setTimeout as pause } from "node:timers/promises";

/** In milliseconds. Short, because a job that leaves a timer or connection open on purpose waits this long. */
const MAX_WAIT = 100;

/** Counts timers, open handles and unfinished I/O. */
export function countPendingWork(): number {
  return process.getActiveResourcesInfo().length;
}

/** Gives work that a job started and did not await a moment to finish, or to throw while that job can still fail. */
export async function waitForPendingWork(pendingBefore: number): Promise<void> {
  const deadline = performance.now() + MAX_WAIT;
  const jobLeftWork = countPendingWork() > pendingBefore;
  // Node reports an unhandled rejection only once the current turn of the event loop is over.
  await nextTurn();
  while (jobLeftWork && countPendingWork() > pendingBefore && performance.now() < deadline) await pause(1);
}
