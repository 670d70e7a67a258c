import type { Command } from "commander";
import { UsageError } from "../../model/errors.js";
import { defineCommand, withQueue } from "../command.js";
import { reportEdit } from "../output/edits.js";
import { complain } from "../output/streams.js";
import { complainIfNoMailing } from "../reports/unknown-mailing.js";

interface RetryFlags {
  all?: boolean;
  mailing?: string;
  queue?: string;
  json?: boolean;
}

export function retryCommand(program: Command): void {
  defineCommand(program, "retry", "make failed or waiting jobs due now, and lift any hold", [
    "jobq retry job_65a1b2c3d4e5f6.12345678",
    "jobq retry --all",
  ])
    .argument("[id...]", "the jobs to make due; the end of an id will do")
    .option("--all", "every job that failed or is waiting out a backoff")
    .option("--mailing <name>", "the same, in this mailing only")
    .option("--queue <names>", "look only in these queues")
    .option("--json", "print the ids as JSON")
    .action(retry);
}

async function retry(ids: string[], flags: RetryFlags, command: Command): Promise<void> {
  const named = ids.length > 0;
  if (named === Boolean(flags.all || flags.mailing))
    throw new UsageError("retry takes either ids, or --all or --mailing", "Nothing was changed.");
  await withQueue(command, async (queue) => {
    const where = { queue: flags.queue };
    if (named)
      return reportEdit("retried", await queue.retryJobs(await queue.resolveIds(ids, where), where), {
        ...flags,
        named,
      });
    const { reachedWaiting, ...result } = await queue.retryAll({ ...where, mailing: flags.mailing });
    if (reachedWaiting && result.changed.length === 0) await complainIfNoMailing(queue, flags);
    reportEdit("retried", result, { ...flags, named });
    if (!reachedWaiting)
      complain(
        `${queue.info.driver} cannot bring forward jobs that are waiting out a backoff`,
        "They run when it ends.",
      );
  });
}
