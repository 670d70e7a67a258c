import type { Command } from "commander";
import type { RemoveResult } from "../../jobs/change/remove-retry.js";
import type { JobQuery } from "../../jobs/find/find.js";
import { JOB_STATES } from "../../model/job.js";
import type { JobQueue } from "../../queue/job-queue.js";
import { UsageError } from "../../util/errors.js";
import { plural, shellWord } from "../../util/text.js";
import { commaListFlag, defineCommand, durationFlag, withQueue } from "../command.js";
import { EXIT } from "../exit.js";
import { filtersIn, hasFilter, withFilterFlags } from "../filter-flags.js";
import { chooseJob, reportIfNoMailing } from "../lookup.js";
import { timeAndAge } from "../output/format.js";
import { print, printJson, warn } from "../output/streams.js";
import { printJobs } from "./list.js";

interface EditFlags extends JobQuery {
  all?: boolean;
  dryRun?: boolean;
  json?: boolean;
}

export function removeCommand(program: Command): void {
  const command = defineCommand(program, "remove", "delete jobs", [
    "jobq remove job_65a1b2c3d4e5f6.12345678",
    "jobq remove --state failed --older-than 30d",
    "jobq remove --to ada@example.com --dry-run",
  ]).argument("[id...]", "the jobs to delete; the end of an id will do");
  withFilterFlags(command, JOB_STATES, "were added")
    .option("--older-than <duration>", "the same as --until with a duration", durationFlag)
    .option("--all", "every job")
    .option("--dry-run", "show the jobs, and change nothing")
    .option("--json", "print the ids as JSON")
    .action(remove);
}

async function remove(ids: string[], flags: EditFlags, command: Command): Promise<void> {
  const { olderThan, mailing, key, all, dryRun } = flags;
  const named = namesJobs("remove", ids, flags);
  await withQueue(command, async (queue) => {
    const whole = named ? await queue.resolveIds(ids, { queue: flags.queue }) : undefined;
    const filters = filtersIn(flags);
    const result = await queue.removeJobs({ ...filters, olderThan, all, dryRun, ids: whole });
    if (key !== undefined && result.changed.length + result.running.length + (result.shared?.length ?? 0) === 0) {
      warn(`no stored job has the key ${JSON.stringify(key)}`);
      process.exitCode = EXIT.failed;
    }
    if (result.changed.length === 0) await reportIfNoMailing(queue, flags);
    const isStop = mailing !== undefined && olderThan === undefined && Object.keys(filters).length === 1;
    await reportEdit(queue, "removed", result, { ...flags, named: named || key !== undefined, isStop });
  });
}

export function retryCommand(program: Command): void {
  const command = defineCommand(program, "retry", "make failed or waiting jobs due now, and lift any hold", [
    "jobq retry job_65a1b2c3d4e5f6.12345678",
    "jobq retry --to ada@example.com --since 1d",
    "jobq retry --all",
  ]).argument("[id...]", "the jobs to make due; the end of an id will do");
  withFilterFlags(command, ["failed", "delayed"], "were added")
    .option("--all", "every job that failed or is waiting out a backoff; a filter picks from those")
    .option("--dry-run", "show the jobs, and change nothing")
    .option("--json", "print the ids as JSON")
    .action(retry);
}

async function retry(ids: string[], flags: EditFlags, command: Command): Promise<void> {
  const named = namesJobs("retry", ids, flags);
  const { dryRun } = flags;
  await withQueue(command, async (queue) => {
    const where = { queue: flags.queue };
    // A key alone names one job, as an id does.
    const isByKey = flags.key !== undefined && !hasFilter({ ...flags, key: undefined, queue: undefined });
    if (named || isByKey) {
      const whole = named
        ? await queue.resolveIds(ids, where)
        : [(await chooseJob(queue, undefined, flags)) ?? []].flat();
      if (whole.length === 0) return;
      const result = await queue.retryJobs(whole, { ...where, dryRun });
      return reportEdit(queue, "retried", result, { ...flags, named: true });
    }
    const { reachedWaiting, ...result } = await queue.retryAll({ ...filtersIn(flags), dryRun });
    if (reachedWaiting && result.changed.length === 0) await reportIfNoMailing(queue, flags);
    await reportEdit(queue, "retried", result, { ...flags, named });
    if (!reachedWaiting)
      warn(`${queue.info.driver} cannot bring forward jobs that are waiting out a backoff`, "They run when it ends.");
  });
}

/** Whether the jobs are chosen by id. `--queue` alone only says where to look, so that a slip cannot empty a queue. */
function namesJobs(verb: string, ids: readonly string[], { all, olderThan, queue: _, ...flags }: EditFlags): boolean {
  const named = ids.length > 0;
  if (named !== Boolean(all || olderThan || hasFilter(flags))) return named;
  throw new UsageError(
    `${verb} takes either ids, or filters such as --to and --state, or --all`,
    "Nothing was changed.",
  );
}

export function flushCommand(program: Command): void {
  defineCommand(program, "flush", "lift any hold, and make deferred mail due now", [
    "jobq flush",
    "jobq flush && jobq run",
  ])
    .option("--queue <names>", "look for deferred mail only in these queues", commaListFlag)
    .option("--json", "print the ids as JSON")
    .action((flags: Pick<EditFlags, "queue" | "json">, command: Command) =>
      withQueue(command, async (queue) => {
        const { changed, reachedWaiting } = await queue.flush({ queue: flags.queue });
        if (flags.json) printJson({ flushed: changed });
        else if (reachedWaiting) print(`Lifted any hold, and made ${plural(changed.length, "deferred mail")} due`);
        else print("Lifted any hold");
        if (!reachedWaiting)
          warn(`${queue.info.driver} cannot bring deferred mail forward`, "It is tried when its wait ends.");
      }),
    );
}

/** Reports on a `remove` or a `retry`. The command fails for a job that it left alone only if the user named that job. */
async function reportEdit(
  queue: JobQueue,
  verb: "removed" | "retried",
  result: RemoveResult & { hopeless?: string[]; returned?: string[] },
  { json, dryRun, named, isStop, ...flags }: EditFlags & { named: boolean; isStop?: boolean },
): Promise<void> {
  const { changed, ...untouched } = result;
  const { unknown, running, hopeless = [], returned = [], shared = [] } = untouched;
  const explain = (ids: string[], why: string, advice: string): void => {
    if (ids.length > 0) warn(`not ${verb}: ${named ? ids.join(", ") : plural(ids.length, "job")}, ${why}`, advice);
  };
  for (const id of unknown) await explainUnknown(queue, id, flags);
  if (shared.length > 0)
    warn(
      `not removed, since they have other recipients too: ${shared.join(", ")}`,
      "Remove one by its id, or change its recipients with jobq edit.",
    );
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
  explain(
    returned,
    "which an edit of the queue's file brought back after it had ended",
    "Remove such a job, or run it again with: jobq retry ID",
  );
  if (named && unknown.length + running.length + hopeless.length > 0) process.exitCode = EXIT.failed;
  if (json) return printJson({ [verb]: changed, ...untouched, dryRun });
  if (unknown.length > 0) return;
  const jobs = plural(changed.length, "job");
  if (!dryRun) return print(`${verb === "removed" ? "Removed" : "Retrying"} ${jobs}`);
  if (changed.length > 0)
    await printJobs(queue, queue.records({ ids: changed, queue: flags.queue, skipAttachments: true }));
  print(`Dry run: ${jobs} would be ${verb}`);
}

async function explainUnknown(queue: JobQueue, id: string, flags: EditFlags): Promise<void> {
  const view = await queue.viewJob(id, { queue: flags.queue });
  if (!view || view.isStored) return warn(`there is no job ${id}`, "Nothing was changed. jobq list shows the ids.");
  if (view.state !== "done") return warn(`${id} has been removed`, "Nothing was changed.");
  const when = timeAndAge(view.job.finishedAt);
  if (!view.delivery.recipients) return warn(`${id} is already done, at ${when}`, "Nothing was changed.");
  warn(`${id} was already sent, at ${when}`, `Nothing was changed. To send it again: jobq resend ${shellWord(id)}`);
}
