import type { Command } from "commander";
import type { AwaitedJob } from "../../jobs/control/wait.js";
import type { JobQueue } from "../../queue/job-queue.js";
import { plural } from "../../util/text.js";
import { commaListFlag, defineCommand, durationFlag, withQueue } from "../command.js";
import { EXIT } from "../exit.js";
import { reportUnknownJob } from "../lookup.js";
import { printJson, warn } from "../output/streams.js";

interface WaitFlags {
  timeout?: string;
  queue?: string;
  json?: boolean;
}

const MAX_JOBS_NAMED = 5;

export function waitCommand(program: Command): void {
  defineCommand(program, "wait", "wait until jobs and their chains are done, or one fails", [
    "jobq wait job_65a1b2c3d4e5f6.12345678",
    'jobq wait --timeout 2h "$(jobq add --task Backup --then Verify)" && echo verified',
  ])
    .argument("<id...>", "the jobs' ids, or the ends of them")
    .option("--timeout <duration>", "give up after this long, with exit code 75", durationFlag)
    .option("--queue <names>", "look only in these queues", commaListFlag)
    .option("--json", "print each job's state as JSON")
    .action((ids: string[], flags: WaitFlags, command: Command) =>
      withQueue(command, (queue) => wait(queue, ids, flags)),
    );
}

async function wait(queue: JobQueue, typed: string[], flags: WaitFlags): Promise<void> {
  const ids = await queue.resolveIds(typed, { queue: flags.queue, finished: true });
  const result = await queue.waitForJobs(ids, { queue: flags.queue, timeout: flags.timeout });
  if (flags.json) printJson(result);
  if (result.outcome === "timedOut") {
    const open = result.jobs.filter(({ state }) => state !== "done");
    const named = open.slice(0, MAX_JOBS_NAMED).map((job) => `${nameOf(job)} is ${job.state}`);
    warn(
      `gave up after ${flags.timeout}, with ${plural(open.length, "job")} not done: ${named.join("; ")}`,
      "The jobs go on. If none is running, jobq status says why.",
    );
    process.exitCode = EXIT.timedOut;
  } else if (result.outcome === "failed") {
    for (const job of result.jobs) explain(queue, job, flags);
    process.exitCode = EXIT.failed;
  }
}

function explain(queue: JobQueue, job: AwaitedJob, flags: WaitFlags): void {
  if (job.state === "unknown") reportUnknownJob(queue, job.id, flags);
  else if (job.state === "removed") warn(`${nameOf(job)} was removed before it was done`);
  else if (job.state === "failed") warn(`${nameOf(job)} failed: ${job.error}`, `See: jobq show ${job.stepId}`);
}

function nameOf({ id, stepId }: AwaitedJob): string {
  return id === stepId ? id : `${stepId}, a later step of ${id},`;
}
