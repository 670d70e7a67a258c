import type { Command } from "commander";
import { JOB_STATES } from "../../model/job.js";
import type { JobQuery } from "../../queue/jobs/find.js";
import type { EditResult } from "../../queue/jobs/remove-retry.js";
import { UsageError } from "../../util/errors.js";
import { plural } from "../../util/text.js";
import { defineCommand, durationFlag, withQueue } from "../command.js";
import { EXIT } from "../exit.js";
import { complainIfNoMailing } from "../lookup.js";
import { complain, print, printJson } from "../output/streams.js";

interface RemoveFlags extends JobQuery {
  all?: boolean;
  json?: boolean;
}

interface RetryFlags {
  all?: boolean;
  mailing?: string;
  queue?: string;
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
    const isStop = mailing !== undefined && (state ?? olderThan ?? task ?? key ?? flags.queue) === undefined;
    reportEdit("removed", result, { json, named: named || key !== undefined, isStop });
  });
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

export function flushCommand(program: Command): void {
  defineCommand(program, "flush", "lift any hold, and make deferred mail due now", [
    "jobq flush",
    "jobq flush && jobq run",
  ])
    .option("--queue <names>", "look for deferred mail only in these queues")
    .option("--json", "print the ids as JSON")
    .action((flags: Pick<RetryFlags, "queue" | "json">, command: Command) =>
      withQueue(command, async (queue) => {
        const { changed, reachedWaiting } = await queue.flush({ queue: flags.queue });
        if (flags.json) printJson({ flushed: changed });
        else if (reachedWaiting) print(`Lifted any hold, and made ${plural(changed.length, "deferred mail")} due`);
        else print("Lifted any hold");
        if (!reachedWaiting)
          complain(`${queue.info.driver} cannot bring deferred mail forward`, "It is tried when its wait ends.");
      }),
    );
}

/** Reports on a `remove` or a `retry`. A job that was left alone is a failure only where the user named it. */
function reportEdit(
  verb: "removed" | "retried",
  result: EditResult & { hopeless?: string[] },
  { json, named, isStop }: { json?: boolean; named: boolean; isStop?: boolean },
): void {
  const { changed, ...untouched } = result;
  const { unknown, running, hopeless = [] } = untouched;
  const explain = (ids: string[], why: string, advice: string): void => {
    if (ids.length > 0) complain(`not ${verb}: ${named ? ids.join(", ") : plural(ids.length, "job")}, ${why}`, advice);
  };
  if (unknown.length > 0)
    complain(`there is no job ${unknown.join(", ")}`, "Nothing was changed. jobq list shows the ids.");
  if (named) explain(running, "which a run has taken", "Try again when the attempt has ended.");
  else if (isStop)
    explain(running, "which a run is sending just now", "Such a mail may still arrive, but is not tried again.");
  else
    explain(running, "which a run has taken, or whose state has just changed", "jobq list shows them as they are now.");
  explain(
    hopeless,
    "which expired or cannot be read",
    "jobq show ID has the data. Add it as a new job, and remove this one.",
  );
  if (named && unknown.length + running.length + hopeless.length > 0) process.exitCode = EXIT.failed;
  if (json) printJson({ [verb]: changed, ...untouched });
  else if (unknown.length === 0)
    print(`${verb === "removed" ? "Removed" : "Retrying"} ${plural(changed.length, "job")}`);
}
