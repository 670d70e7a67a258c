import type { AwaitedJob } from "../../queue/control/wait.js";
import type { JobQueue } from "../../queue/job-queue.js";
import { plural } from "../../util/text.js";
import { EXIT } from "../exit.js";
import { complain, printJson } from "../output/streams.js";
import { complainOfUnknownJob } from "./unknown-job.js";

export interface WaitFlags {
  timeout?: string;
  queue?: string;
  json?: boolean;
}

const MOST_NAMED = 5;

export async function wait(queue: JobQueue, typed: string[], flags: WaitFlags): Promise<void> {
  const ids = await queue.resolveIds(typed, { queue: flags.queue, finished: true });
  const result = await queue.waitForJobs(ids, { queue: flags.queue, timeout: flags.timeout });
  if (flags.json) printJson(result);
  if (result.outcome === "timedOut") {
    const open = result.jobs.filter(({ state }) => state !== "done");
    const named = open.slice(0, MOST_NAMED).map((job) => `${nameOf(job)} is ${job.state}`);
    complain(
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
  if (job.state === "unknown") complainOfUnknownJob(queue, job.id, flags);
  else if (job.state === "removed") complain(`${nameOf(job)} was removed before it was done`);
  else if (job.state === "failed") complain(`${nameOf(job)} failed: ${job.error}`, `See: jobq show ${job.stepId}`);
}

function nameOf({ id, stepId }: AwaitedJob): string {
  return id === stepId ? id : `${stepId}, a later step of ${id},`;
}
