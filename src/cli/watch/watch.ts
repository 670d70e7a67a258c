// What `jobq run --watch` adds to the library's watching run: one run for each queue, and a new process when it needs one.
import type { ChosenQueue } from "../../config/chosen-queue.js";
import { WatchLock } from "../../queue/cron/watch-lock.js";
import type { JobQueue } from "../../queue/job-queue.js";
import { LONGEST_TIMER, parseDuration } from "../../util/duration.js";
import type { RunFlags } from "../commands/run.js";
import { complain } from "../output/streams.js";
import { stopOnSignals } from "../signals.js";
import { Succession } from "./succession.js";
import { isSuccessor, succeed } from "./successor.js";

export type WithQueue = (use: (queue: JobQueue) => Promise<void>) => Promise<void>;
export type RunOne = (queue: JobQueue, signal: AbortSignal) => Promise<void>;

export async function watch(chosen: ChosenQueue, flags: RunFlags, withQueue: WithQueue, run: RunOne): Promise<void> {
  if (isSuccessor()) return succeed(withQueue, run, flags.queue);
  const lock = new WatchLock(chosen);
  // This comes before the settings are read, so that wrong ones are not logged again each minute.
  if (flags.unlessRunning && !lock.take()) return;
  const succession = new Succession();
  stopOnSignals().addEventListener("abort", () => succession.stop());
  if (flags.unlessRunning) lock.keep(() => succession.stop());
  else if (flags.queue === undefined) lock.keep(() => lock.take());
  // The time limit is the whole run's, and each successor would count it afresh.
  const timeLimit = flags.maxTime === undefined ? Number.POSITIVE_INFINITY : parseDuration(flags.maxTime, "--max-time");
  if (timeLimit <= LONGEST_TIMER) setTimeout(() => succession.hasSuccessor && succession.stop(), timeLimit).unref();
  try {
    await withQueue((queue) => {
      queue.on("outdated", (cause) => {
        if (flags.maxJobs === undefined) succession.replace(cause);
        else complain("jobq or its connection has changed", "A run with --max-jobs goes on as it was until it ends.");
      });
      return run(queue, succession.signal);
    });
  } finally {
    process.exitCode = (await succession.ended()) ?? process.exitCode;
    lock.release();
  }
}
