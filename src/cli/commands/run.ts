import { type Command, Option } from "commander";
import { chosenQueue } from "../../config/chosen-queue.js";
import { isJobqError } from "../../model/errors.js";
import type { JobQueue } from "../../queue/job-queue.js";
import type { JobEvent } from "../../queue/run/events.js";
import type { RunOptions } from "../../queue/run/execute.js";
import { plural } from "../../util/text.js";
import type { RunResult } from "../../worker/run.js";
import { countFlag, defineCommand, durationFlag, queueFlags, withQueue } from "../command.js";
import { EXIT } from "../exit.js";
import { explainPause, holdJson } from "../output/conditions.js";
import { painter } from "../output/format.js";
import { ProgressLine } from "../output/progress.js";
import { RunLog, warnOfSavedMail } from "../output/run-log.js";
import { complain, isTerminal, print, printJson } from "../output/streams.js";
import { explainWait, REPLACED, stopOnSignals } from "../signals.js";

const MOST_NAMED = 3;

export interface RunFlags extends RunOptions {
  queue?: string;
  unlessRunning?: boolean;
  quiet?: boolean;
  json?: boolean;
}

export function runCommand(program: Command): void {
  defineCommand(program, "run", "run the jobs that are due, then exit", [
    "jobq run",
    "jobq run --queue high,default --concurrency 4 --max-time 50s",
    "jobq run --watch",
  ])
    .option("--queue <names>", "only these queues, in order of priority: high,default")
    .option("--concurrency <n>", "jobs at a time (default: 1, and up to 8 for a mailing)", countFlag)
    .option("--max-jobs <n>", "stop after this many jobs", countFlag)
    .option("--max-time <duration>", "start no job after this long", durationFlag)
    .option("--watch", "keep running, and take new jobs as they come")
    .addOption(
      new Option("--unless-running", "as --watch, but exit at once if the queue has a watching run").implies({
        watch: true,
      }),
    )
    .option("--allow-overlap", "also take work that another run is on")
    .option("--quiet", "print only failures and holds")
    .option("--json", "print the counts as JSON, in place of the log")
    .action(async (flags: RunFlags, command: Command) => {
      if (!flags.watch) return withQueue(command, (queue) => run(queue, flags, stopOnSignals()));
      const { watch } = await import("../watch/watch.js");
      const chosen = chosenQueue(queueFlags(command));
      await watch(
        chosen,
        flags,
        (use) => withQueue(command, use),
        (queue, signal) => run(queue, flags, signal),
      );
    });
}

async function run(queue: JobQueue, flags: RunFlags, signal: AbortSignal): Promise<void> {
  const quiet = Boolean(flags.quiet || flags.json);
  const interactive = !quiet && isTerminal("stdout");
  const due =
    interactive && !flags.watch
      ? (await queue.counts({ queue: flags.queue })).reduce((sum, { pending }) => sum + pending, 0)
      : 0;
  const progress = new ProgressLine("Running", Math.min(due, flags.maxJobs ?? due));
  const log = new RunLog(queue, await painter(), progress, quiet);
  if (quiet) warnOfSavedMail(queue);
  queue.on("stopping", (jobs) => signal.reason === REPLACED || explainStopping(jobs));
  let hasWrongSettings = false;
  queue.on("warning", (error) => {
    hasWrongSettings ||= isJobqError(error, "SETTINGS");
  });
  const { concurrency, maxJobs, maxTime, watch, allowOverlap } = flags;
  const result = await queue
    .executeJobs({ queue: flags.queue, concurrency, maxJobs, maxTime, watch, allowOverlap, signal })
    .finally(() => progress.finish());

  // Being told to stop is how a watching run is meant to end, and a service manager should see that as success.
  process.exitCode = flags.watch && signal.aborted ? EXIT.ok : exitCodeOf(result, hasWrongSettings);
  if (flags.json) printJson({ ...result, holds: result.holds.map(holdJson) });
  else if (result.done + result.retried + result.failed > 0) log.summary(result);
  else if (interactive && result.holds.length === 0) await explainIdleness(queue, flags, due);
}

function explainStopping(jobs: readonly JobEvent[]): void {
  if (jobs.length === 0) return;
  const names = jobs.slice(0, MOST_NAMED).map(({ id, taskName }) => `${id} ${taskName}`);
  explainWait(`${plural(jobs.length, "job")} to finish (${names.join(", ")}${jobs.length > MOST_NAMED ? ", …" : ""})`);
}

function exitCodeOf({ holds, failed }: RunResult, hasWrongSettings: boolean): number {
  if (hasWrongSettings || holds.some(({ cause }) => cause === "settings")) return EXIT.settings;
  if (holds.length > 0) return EXIT.unavailable;
  return failed > 0 ? EXIT.failed : EXIT.ok;
}

async function explainIdleness(queue: JobQueue, flags: RunFlags, due: number): Promise<void> {
  const { pauses } = await queue.conditions({ queue: flags.queue });
  print("No jobs to process");
  for (const pause of pauses) explainPause(pause);
  if (due > 0 && pauses.length === 0)
    complain("the jobs that are due belong to another run, or wait for their rate limit");
}
