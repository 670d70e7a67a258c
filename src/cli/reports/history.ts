import type { HistoryEntry } from "../../model/history.js";
import { lastError } from "../../model/job.js";
import type { HistoryQuery, JobQueue } from "../../queue/job-queue.js";
import { isoTime } from "../../util/time.js";
import { COLOUR_OF, painter } from "../output/colour.js";
import { print, printJsonArray, printLines, terminalWidth } from "../output/streams.js";
import { type Column, tableLines } from "../output/table.js";
import { localTime } from "./format.js";
import { Recipient } from "./recipient.js";

export interface HistoryFlags extends HistoryQuery {
  json?: boolean;
}

const SHOWN_ON_TERMINAL = 50;

/** `reached` says that the job failed, but not for the recipient who was asked about. */
type Line = HistoryEntry & { reached?: boolean };

const COLUMNS: Column<Line>[] = [
  { title: "FINISHED", cell: (entry) => localTime(entry.finishedAt).slice(0, -3), whole: true },
  {
    title: "STATE",
    cell: (entry) => (entry.reached ? "delivered" : entry.state),
    colour: (entry) => COLOUR_OF[entry.reached ? "done" : entry.state],
    whole: true,
  },
  { title: "RECIPIENT", cell: (entry) => entry.recipients?.join(", ") ?? "" },
  { title: "TASK", cell: (entry) => entry.taskName || "-" },
  { title: "ID", cell: (entry) => entry.id, below: true },
  { title: "RESULT", cell: (entry) => (entry.state === "done" ? entry.reply : lastError(entry)) ?? "", below: true },
  { title: "MESSAGE-ID", cell: (entry) => entry.messageId ?? "", below: true },
];

export async function reportHistory(queue: JobQueue, { json, ...given }: HistoryFlags): Promise<void> {
  const flags = { queue: given.queue, to: given.to, since: given.since, limit: given.limit };
  const recipient = flags.to ? await Recipient.lookUp(queue, flags.to, flags.queue) : undefined;
  if (json) await printJsonArray(queue.history(flags), (entry) => `  ${JSON.stringify(historyJson(entry))}`);
  else await printTable(queue, flags, recipient);
  recipient?.tellOfUnfinished();
}

async function printTable(queue: JobQueue, flags: HistoryFlags, recipient: Recipient | undefined): Promise<void> {
  const width = terminalWidth("stdout");
  const limit = flags.limit ?? (width === undefined ? Infinity : SHOWN_ON_TERMINAL);
  const entries: Line[] = [];
  for await (const entry of queue.history({ ...flags, limit: limit + 1 }))
    entries.push({ ...entry, reached: recipient?.wasReachedBy(entry) });
  if (entries.length === 0)
    return print(flags.to || flags.since || flags.queue ? "No finished jobs match" : "No finished jobs");
  await printLines(tableLines(COLUMNS, entries.slice(0, limit), await painter(), width));
  if (entries.length > limit && flags.limit === undefined) print(`The newest ${limit}; --limit shows more`);
}

export function historyJson(entry: HistoryEntry): object {
  return {
    ...entry,
    createdAt: isoTime(entry.createdAt),
    finishedAt: isoTime(entry.finishedAt),
    errors: entry.errors?.map(({ at, message }) => ({ at: isoTime(at), message })),
  };
}
