import { type Command, Option } from "commander";
import type { PushResult } from "../../model/driver.js";
import { UsageError } from "../../model/errors.js";
import { type JobRecord, splitTaskName } from "../../model/job.js";
import type { AddResult } from "../../queue/add/draft.js";
import type { MergeResult } from "../../queue/add/merge.js";
import type { JobQueue } from "../../queue/job-queue.js";
import type { Connection } from "../../queue/wiring/connection.js";
import { ownQueuesOf } from "../../queue/wiring/queues.js";
import { plural, printable } from "../../util/text.js";
import { parseTime } from "../../util/time.js";
import { type AddFlags, MAIL_LIST_FLAGS, MAIL_TEXT_FLAGS, MERGE_FLAGS } from "../add/flags.js";
import { preview } from "../add/preview.js";
import { draftFromFlags, draftFromRaw } from "../add/single.js";
import { countFlag, defineCommand, durationFlag, repeatedFlag, withQueue } from "../command.js";
import { complain, printJson, printLines } from "../output/streams.js";

const WHOLE_JOB = ["task", "data", "csv", ...MAIL_LIST_FLAGS, ...MAIL_TEXT_FLAGS];
const MOST_WARNINGS = 5;

const loadMerge = () => import("../add/merge.js");

export function addCommand(program: Command): void {
  defineCommand(program, "add", "queue a job, and print its id", [
    'jobq add --task "Send Email" --to ada@example.com --subject Hi --message "<p>Hello</p>"',
    'df -h | jobq add --task "Send Email" --to ops@example.com --subject Disks --text-file -',
    `jobq add --task "Generate Report" --data '{"month": "2027-03"}' --at "2027-04-01 06:00"`,
    `jobq add --task "Send Email" --csv people.csv --subject 'Hi {{first_name}}' --message-file hi.html`,
    "jobq add --batch backup.json",
  ])
    .optionsGroup("What to queue:")
    .option("--task <name>", 'the task to run, such as "Send Email"')
    .option("--data <json>", "its data: JSON, @FILE, or - for stdin")
    .addOption(new Option("--raw <json>", 'a {"job", "data"} payload: JSON, @FILE or -').conflicts(WHOLE_JOB))
    .addOption(
      new Option("--batch <file>", "many jobs, as a JSON array or JSON Lines; all or none").conflicts([
        ...WHOLE_JOB,
        "raw",
        "key",
      ]),
    )
    .addOption(new Option("--csv <file>", "one job for each row; a mail's flags become templates").conflicts("data"))
    .optionsGroup("Mail:")
    .option("--to <address>", "a recipient; repeat it, or separate with commas", repeatedFlag)
    .option("--email <address>", "the same as --to", repeatedFlag)
    .option("--subject <text>", "the subject")
    .addOption(new Option("--message <html>", "the body, as HTML or plain text").conflicts("messageFile"))
    .option("--message-file <file>", "the same, from a file or -")
    .addOption(
      new Option("--text <text>", "the plain-text body (default: derived from the HTML)").conflicts("textFile"),
    )
    .option("--text-file <file>", "the same, from a file or -")
    .option("--from <address>", "the sender (default: SMTP_FROM)")
    .option("--cc <address>", "a recipient of a copy", repeatedFlag)
    .option("--bcc <address>", "a recipient whom the others do not see", repeatedFlag)
    .option("--reply-to <address>", "where replies go", repeatedFlag)
    .option("--bounce-to <address>", "where bounces go (default: SMTP_BOUNCE_TO, or the sender)")
    .option("--header <line>", 'an extra header: "Name: value"', repeatedFlag)
    .option("--attach <file>", "a file to attach; it is copied into the job", repeatedFlag)
    .option("--inline <file>", 'an image for <img src="cid:FILE-NAME">', repeatedFlag)
    .optionsGroup("With --csv:")
    .option("--test-to <address>", "a trial: send the first row's mail to this address alone")
    .option("--rows <numbers>", "only these rows, as the spreadsheet numbers them: 2-4,17")
    .option("--where <condition>", `only rows that meet a Liquid condition: 'paid == "no"'`)
    .option("--exclude <file>", "leave out the addresses in this list or CSV file", repeatedFlag)
    .option("--skip-invalid", "leave out rows with a missing or bad address")
    .option("--encoding <name>", "of the file, such as windows-1252 (default: utf-8)")
    .optionsGroup("When and how:")
    .option("--queue <name>", "the queue to put it in")
    .addOption(
      new Option("--delay <duration>", "run no sooner than this: 90s, 10m, 2h, 7d")
        .argParser(durationFlag)
        .conflicts("at"),
    )
    .option(
      "--at <time>",
      'run no sooner than "2027-04-03 09:00"; local unless it has a zone',
      (text) => new Date(parseTime(text, "--at")),
    )
    .option("--expires <duration>", "fail it if it has not started this long after it is due", durationFlag)
    .option("--then <task>", "a task to run once this is done, with the same data; repeat it", repeatedFlag)
    .option("--attempts <n>", "attempts before it is failed", countFlag)
    .option("--key <key>", "queue nothing if a job with this key is stored or was done in the last 7 days")
    .option("--mailing <name>", "label the jobs, for jobq mailings (with --csv, default: the file and the time)")
    .optionsGroup("Options:")
    .option("--dry-run", "check and show the job, and queue nothing")
    .addOption(new Option("--eml", "with --dry-run, print the mail's message itself").conflicts("json"))
    .option("--json", "print the result as JSON")
    .action((flags: AddFlags, command: Command) => withQueue(command, (queue) => add(queue, flags)));
}

async function add(queue: JobQueue, flags: AddFlags): Promise<void> {
  if (flags.eml && !flags.dryRun) throw new UsageError("--eml goes with --dry-run", "Nothing was queued.");
  const added = await queueJobs(queue, flags);
  const { jobs, results, ignoredFields = [] } = added;
  if (ignoredFields.length > 0)
    complain(`these fields are kept, but mean nothing to jobq: ${ignoredFields.slice(0, 10).join(", ")}`);
  warnAbout(jobs, flags, queue.connection);
  if (flags.eml) return jobs[0] && (await import("../reports/mail.js")).printEml(queue, jobs[0]);
  if (flags.dryRun) return preview(jobs, flags.json === true);
  explainSkipped(results);
  if (flags.json) printJson(flags.batch === undefined && flags.csv === undefined ? results[0] : results);
  else await printLines(results.map(({ id }) => printable(id)));
  if ("leftOut" in added) await (await loadMerge()).announceMailing(queue, added);
}

async function queueJobs(queue: JobQueue, flags: AddFlags): Promise<AddResult | MergeResult> {
  const { task, raw, batch, csv, mailing, dryRun, delay, at, expires, attempts } = flags;
  const options = { queue: flags.queue, delay, at, expires, attempts, mailing, then: flags.then, dryRun };
  const addOne = async (job: JobRecord): Promise<AddResult> => ({
    jobs: [job],
    results: dryRun ? [] : await queue.store([job]),
  });
  const mergeFlag = csv === undefined && MERGE_FLAGS.find((name) => flags[name] !== undefined);
  if (mergeFlag) throw new UsageError(`--${mergeFlag.replace(/[A-Z]/, "-$&").toLowerCase()} goes with --csv`);
  if (batch !== undefined) return (await import("../add/batch-input.js")).addBatch(queue, batch, options);
  if (raw !== undefined) return addOne(await draftFromRaw(raw, flags, queue.connection));
  if (task === undefined)
    throw new UsageError("add needs --task, --raw or --batch", "Add --help to see the flags and examples.");
  if (csv === undefined) return addOne(await draftFromFlags(task, flags, queue.connection));

  return (await loadMerge()).addMerge(queue, { ...flags, task, csv }, options);
}

function warnAbout(jobs: readonly JobRecord[], flags: AddFlags, connection: Connection): void {
  const { tasks, config, capabilities } = connection;
  if (capabilities.discardsJobs)
    complain(`the connection "${config.name}" discards every job: nothing is stored or run`);
  if (!capabilities.storesJobs) return;
  const names = new Set(
    jobs
      .filter((job) => job.failedAt === undefined)
      .flatMap((job) => [job.taskName, ...(job.chain?.next ?? [])])
      .map((name) => splitTaskName(name).task),
  );
  for (const name of [...names].filter((name) => !tasks.find(name)).slice(0, MOST_WARNINGS)) {
    complain(`warning: ${tasks.whyUnknown(name)}`, "A run that does not know the task keeps its jobs as failed.");
  }
  const expected = flags.queue === undefined ? ownQueuesOf(connection) : undefined;
  const elsewhere = expected
    ? [...new Set(jobs.map(({ queue }) => queue))].filter((queue) => !expected.includes(queue))
    : [];
  if (elsewhere.length > 0) {
    complain(
      "warning: some jobs are not in this connection's queue",
      `Commands see them only with --queue ${elsewhere.join(",")}`,
    );
  }
}

function explainSkipped(results: readonly PushResult[]): void {
  const skipped = results.filter(({ added }) => !added).length;
  if (results.length === 0) complain("the input holds no jobs, so nothing was queued");
  else if (skipped > 0) complain(`${plural(skipped, "job")} not queued again: the key or the id is already known`);
}
