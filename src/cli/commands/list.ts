import type { Command } from "commander";
import { formatEntry } from "../../codec/entry.js";
import { EMAIL_TASK } from "../../mail/index.js";
import { stepNumberOf } from "../../model/chain.js";
import { dueAt, JOB_STATES, type JobState, lastError } from "../../model/job.js";
import type { JobQueue } from "../../queue/job-queue.js";
import type { JobQuery } from "../../queue/jobs/find.js";
import { HoldFinder } from "../../queue/status/hold-finder.js";
import type { ForecastJob } from "../../queue/status/rate-waits.js";
import { commandLine } from "../../tasks/command/ad-hoc.js";
import { formatDuration } from "../../util/duration.js";
import { plural } from "../../util/text.js";
import { countFlag, defineCommand, withQueue } from "../command.js";
import { explainHold, explainPause, withOutlook } from "../output/conditions.js";
import { COLOUR_OF, painter } from "../output/format.js";
import { print, printJsonArray, printLines, terminalWidth } from "../output/streams.js";
import { type Column, tablePages } from "../output/table.js";

interface ListFlags extends JobQuery {
  json?: boolean;
}

/** A job's line of the table. It keeps none of the data, so a long queue takes little memory. */
type ListLine = Record<
  "id" | "task" | "to" | "subject" | "command" | "queue" | "attempts" | "due" | "error",
  string
> & {
  state: JobState;
};

const COLUMNS: Column<ListLine>[] = [
  { title: "ID", cell: (row) => row.id, whole: true },
  { title: "TASK", cell: (row) => row.task, obvious: EMAIL_TASK },
  { title: "RECIPIENT", cell: (row) => row.to, wraps: true },
  { title: "QUEUE", cell: (row) => row.queue },
  { title: "STATE", cell: (row) => row.state, colour: (row) => COLOUR_OF[row.state], whole: true },
  { title: "TRIES", cell: (row) => row.attempts, obvious: "0" },
  { title: "DUE", cell: (row) => row.due },
  { title: "SUBJECT", cell: (row) => row.subject, below: "alone" },
  { title: "COMMAND", cell: (row) => row.command, below: "alone" },
  { title: "LAST ERROR", cell: (row) => row.error, below: true },
];

export function listCommand(program: Command): void {
  defineCommand(program, "list", "show the stored jobs, in the order in which they will run", [
    "jobq list",
    "jobq list --state failed",
    "jobq list --json > backup.json",
  ])
    .option("--state <states>", `only these: ${JOB_STATES.join(", ")}`, (text) => text.split(","))
    .option("--task <name>", "only this task")
    .option("--key <key>", "only the job with this key")
    .option("--to <address>", "only mail to this recipient")
    .option("--mailing <name>", "only this mailing")
    .option("--queue <names>", "only these queues")
    .option("--limit <n>", "only the first n", countFlag)
    .option("--json", "print a JSON array, which add --batch restores")
    .action((flags: ListFlags, command: Command) => withQueue(command, (queue) => list(queue, flags)));
}

export async function list(queue: JobQueue, flags: ListFlags): Promise<void> {
  const holds = await HoldFinder.read(queue.connection);
  async function* jobs(): AsyncGenerator<ForecastJob> {
    for await (const listed of queue.records({ ...flags, skipAttachments: !flags.json })) {
      if (listed.state !== "failed") holds.holding(listed.job);
      yield listed;
    }
  }
  if (flags.json) await printJsonArray(jobs(), (listed) => formatEntry(listed.job, listed.state, listed));
  else await printTable(queue, jobs(), flags);

  const { pauses } = await queue.conditions({ queue: flags.queue });
  for (const hold of holds.met) explainHold(hold);
  for (const pause of pauses) explainPause(pause);
}

async function printTable(queue: JobQueue, jobs: AsyncIterable<ForecastJob>, flags: ListFlags): Promise<void> {
  let shown = 0;
  async function* rows(): AsyncGenerator<ListLine> {
    for await (const listed of jobs) {
      shown++;
      yield rowOf(listed, queue);
    }
  }
  const columns = COLUMNS.map((column) => (column.title === "QUEUE" ? { ...column, usual: queue.info.queue } : column));
  await printLines(tablePages(columns, rows(), await painter(), terminalWidth("stdout")));
  const { state, task, mailing, key, to, queue: queues } = flags;
  if (shown === 0)
    return print(state || task || mailing || key || to || queues ? "No jobs match" : "No jobs in the queue");
  const total =
    shown === flags.limit
      ? Math.max(shown, await queue.countJobs({ state, task, mailing, key, to, queue: queues }))
      : shown;
  print(`Total: ${plural(total, "job")}${shown < total ? ` (the first ${shown} shown)` : ""}`);
}

function dueInWords({ job, state, rateLimitedUntil }: ForecastJob): string {
  const wait = formatDuration(Math.max(0, (rateLimitedUntil ?? dueAt(job)) - Date.now()));
  if (rateLimitedUntil !== undefined) return `in ~${wait} (rate limit)`;
  return state === "delayed" ? `in ${wait}` : state === "pending" ? "now" : "-";
}

function rowOf(listed: ForecastJob, queue: JobQueue): ListLine {
  const { job, state } = listed;
  const command = queue.commandOf(job);
  return {
    id: job.id,
    task: `${job.taskName || "-"}${job.chain ? ` (step ${stepNumberOf(job)})` : ""}`,
    to: queue.recipientsOf(job)?.join(", ") ?? "",
    subject: queue.subjectOf(job) ?? "",
    command: command ? commandLine(command) : "",
    queue: job.queue,
    state,
    attempts: String(job.attempts),
    due: dueInWords(listed),
    error: withOutlook(lastError(job) ?? "", { givesUpAt: listed.givesUpAt }),
  };
}
