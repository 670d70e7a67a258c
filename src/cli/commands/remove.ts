import type { Command } from "commander";
import { UsageError } from "../../model/errors.js";
import { JOB_STATES } from "../../model/job.js";
import type { JobQuery } from "../../queue/jobs/find.js";
import { defineCommand, durationFlag, withQueue } from "../command.js";
import { EXIT } from "../exit.js";
import { reportEdit } from "../output/edits.js";
import { complain } from "../output/streams.js";
import { complainIfNoMailing } from "../reports/unknown-mailing.js";

interface RemoveFlags extends JobQuery {
  all?: boolean;
  json?: boolean;
}

export function removeCommand(program: Command): void {
  defineCommand(program, "remove", "delete jobs", [
    "jobq remove job_65a1b2c3d4e5f6.12345678",
    "jobq remove --state failed --older-than 30d",
    "jobq remove --all --queue bulk",
  ])
    .argument("[id...]", "the jobs to delete; the end of an id will do")
    .option("--key <key>", "the job with this key")
    .option("--state <states>", `every job in these states: ${JOB_STATES.join(", ")}`, (text) => text.split(","))
    .option("--older-than <duration>", "every job that was added longer ago", durationFlag)
    .option("--task <name>", "every job of this task")
    .option("--mailing <name>", "every job of this mailing, which stops it")
    .option("--all", "every job")
    .option("--queue <names>", "look only in these queues")
    .option("--json", "print the ids as JSON")
    .action(remove);
}

async function remove(ids: string[], { json, ...flags }: RemoveFlags, command: Command): Promise<void> {
  const { state, olderThan, task, mailing, key, all } = flags;
  const named = ids.length > 0;
  if (named === Boolean(all || state || olderThan || task || mailing || key)) {
    throw new UsageError(
      "remove takes either ids, or --key, --state, --older-than, --task, --mailing or --all",
      "Nothing was removed.",
    );
  }
  await withQueue(command, async (queue) => {
    const where = { queue: flags.queue };
    const whole = named ? await queue.resolveIds(ids, where) : undefined;
    const result = await queue.removeJobs({ ...where, state, olderThan, task, mailing, key, all, ids: whole });
    if (key !== undefined && result.changed.length + result.running.length === 0) {
      complain(`no stored job has the key ${JSON.stringify(key)}`);
      process.exitCode = EXIT.failed;
    }
    if (result.changed.length === 0) await complainIfNoMailing(queue, flags);
    reportEdit("removed", result, { json, named: named || key !== undefined });
  });
}
