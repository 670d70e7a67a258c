import type { Command } from "commander";
import type { HistoryEntry } from "../../model/history.js";
import { lastError } from "../../model/job.js";
import type { JobQueue } from "../../queue/job-queue.js";
import type { HistoryQuery } from "../../queue/jobs/history.js";
import type { RecipientMail } from "../../queue/jobs/look-up.js";
import { plural } from "../../util/text.js";
import { isoTime } from "../../util/time.js";
import { countFlag, defineCommand, durationFlag, withQueue } from "../command.js";
import { COLOUR_OF, localTime, painter } from "../output/format.js";
import { complain, print, printJsonArray, printLines, terminalWidth } from "../output/streams.js";
import { type Column, tablePages } from "../output/table.js";

interface HistoryFlags extends HistoryQuery {
  json?: boolean;
}

const SHOWN_ON_TERMINAL = 50;

type Line = HistoryEntry & { deliveredAnyway?: boolean };

const COLUMNS: Column<Line>[] = [
  { title: "FINISHED", cell: (entry) => localTime(entry.finishedAt).slice(0, -3), whole: true },
  {
    title: "STATE",
    cell: (entry) => (entry.deliveredAnyway ? "delivered" : entry.state),
    colour: (entry) => COLOUR_OF[entry.deliveredAnyway ? "done" : entry.state],
    whole: true,
  },
  { title: "RECIPIENT", cell: (entry) => entry.recipients?.join(", ") ?? "" },
  { title: "TASK", cell: (entry) => entry.taskName || "-" },
  { title: "ID", cell: (entry) => entry.id, below: true },
  { title: "RESULT", cell: (entry) => (entry.state === "done" ? entry.reply : lastError(entry)) ?? "", below: true },
  { title: "COMMAND", cell: (entry) => entry.command ?? "", below: true },
  { title: "MESSAGE-ID", cell: (entry) => entry.messageId ?? "", below: true },
];

export function historyCommand(program: Command): void {
  defineCommand(program, "history", "show the finished jobs, newest first", [
    "jobq history --since 1d",
    "jobq history --to ada@example.com",
  ])
    .option("--to <address>", "only mail to this recipient")
    .option("--since <duration>", "only jobs that finished within this long: 2h, 7d", durationFlag)
    .option("--mailing <name>", "only this mailing")
    .option("--queue <names>", "only these queues")
    .option("--limit <n>", "only the newest n (default: 50 on a terminal, otherwise all)", countFlag)
    .option("--json", "print a JSON array")
    .action((flags: HistoryFlags, command: Command) => withQueue(command, (queue) => reportHistory(queue, flags)));
}

async function reportHistory(queue: JobQueue, flags: HistoryFlags): Promise<void> {
  const width = terminalWidth("stdout");
  const isCapped = !flags.json && flags.limit === undefined && width !== undefined;
  // One entry more than is shown tells whether there are more.
  const query = {
    queue: flags.queue,
    mailing: flags.mailing,
    since: flags.since,
    limit: isCapped ? SHOWN_ON_TERMINAL + 1 : flags.limit,
  };
  const mail = flags.to ? await queue.mailTo(flags.to, query) : undefined;
  const entries = mail?.finished ?? queue.history({ ...query, to: flags.to });
  if (flags.json) await printJsonArray(entries, (entry) => `  ${JSON.stringify(historyJson(entry))}`);
  else await printTable(entries, flags, isCapped ? SHOWN_ON_TERMINAL : Infinity);
  if (mail) reportUnfinished(mail);
}

async function printTable(history: AsyncIterable<Line>, flags: HistoryFlags, limit: number): Promise<void> {
  let found = 0;
  async function* shown(): AsyncGenerator<Line> {
    for await (const entry of history) if (++found <= limit) yield entry;
  }
  await printLines(tablePages(COLUMNS, shown(), await painter(), terminalWidth("stdout")));
  if (found === 0)
    print(flags.to || flags.since || flags.mailing || flags.queue ? "No finished jobs match" : "No finished jobs");
  if (found > limit) print(`The newest ${limit}; --limit shows more`);
}

function reportUnfinished({ address, unfinished }: RecipientMail): void {
  const tell = (ids: string[], what: string): void => {
    if (ids.length > 0) complain(`${plural(ids.length, "stored job")} ${what}`, `See: jobq show ${ids[0]}`);
  };
  tell(unfinished.waiting, `yet to be delivered to ${address}`);
  tell(unfinished.delivered, `delivered to ${address}, and still waiting for other recipients`);
  tell(unfinished.refused, `refused for ${address} so far, and not yet finished`);
}

export function historyJson({ deliveredAnyway: _, ...entry }: Line): object {
  return {
    ...entry,
    createdAt: isoTime(entry.createdAt),
    finishedAt: isoTime(entry.finishedAt),
    errors: entry.errors?.map(({ at, message }) => ({ at: isoTime(at), message })),
  };
}
