import type { QueueCount } from "../../model/driver.js";
import { JOB_STATES } from "../../model/job.js";
import type { JobQueue } from "../../queue/job-queue.js";
import { queueInWords } from "../../queue/status/conditions.js";
import { describeRetries, type Health, type Hour, type Retries, type Status } from "../../queue/status/status.js";
import { describeStranded } from "../../queue/status/stranded.js";
import { age } from "../../util/duration.js";
import { printable } from "../../util/text.js";
import { isoTime } from "../../util/time.js";
import { EXIT } from "../exit.js";
import { accountFields } from "../output/accounts.js";
import { COLOUR_OF, type Paint, painter } from "../output/colour.js";
import { describeMove, holdJson } from "../output/conditions.js";
import { print, printJson, printLines, terminalWidth } from "../output/streams.js";
import { type Column, tablePages } from "../output/table.js";
import { fieldLines, isoOrNull, type LabelledValue, timeAndAge } from "./format.js";
import { pauseJson } from "./pauses.js";
import { metricLines } from "./prometheus.js";

export interface StatusFlags {
  check?: boolean;
  maxAge: string;
  prometheus?: boolean;
  queue?: string;
  json?: boolean;
}

const BARS = "▁▂▃▄▅▆▇█";

const COLUMNS: Column<QueueCount>[] = [
  { title: "QUEUE", cell: (count) => count.queue },
  ...JOB_STATES.map(
    (state): Column<QueueCount> => ({
      title: state.toUpperCase(),
      cell: (count) => `${count.approximate && state !== "failed" ? "~" : ""}${count[state]}`,
      colour: (count) => (count[state] > 0 ? COLOUR_OF[state] : undefined),
      // The count of running jobs is small, so on a narrow terminal only its title is cut.
      whole: state !== "running",
    }),
  ),
];

export async function reportStatus(queue: JobQueue, flags: StatusFlags): Promise<void> {
  const query = { queue: flags.queue, maxAge: flags.maxAge };
  if (flags.check) return reportCheck(await queue.check(query), flags);
  const status = await queue.status(query);
  const hours = await queue.activity({ queue: flags.queue });
  const { name, driver, file } = queue.info;
  if (flags.prometheus) return printLines(metricLines(name, status, hours));
  const retries = await queue.retries({ queue: flags.queue });
  const accounts = await queue.accounts({ queue: flags.queue });
  if (flags.json)
    return printJson({ connection: name, ...statusJson(status, hours), accounts, retries: retries ?? null });
  const store: LabelledValue = ["Store", file ?? `${name} (${driver})`];
  const paint = await painter();
  await printLines(tablePages(COLUMNS, status.counts, paint, terminalWidth("stdout")));
  await printLines([
    "",
    ...fieldLines([store, ...accountFields(accounts, status.holds), ...fieldsOf(status, retries)], paint),
    "",
    ...chartLines(hours, paint),
  ]);
}

/** Prints nothing when all is well, so that cron sends a mail only when there is a problem. */
function reportCheck(health: Health, { json }: StatusFlags): void {
  if (!health.ok) process.exitCode = EXIT.failed;
  if (json) printJson(health);
  else if (!health.ok) print(printable(health.problems.join("; ")));
}

function statusJson(
  { counts, stranded, lastRunAt, pauses, holds, rateWaits, problems }: Status,
  hours: Hour[],
): object {
  return {
    ok: problems.length === 0,
    problems,
    queues: counts.map((count) => ({ ...count, oldestDueAt: isoOrNull(count.oldestDueAt) })),
    stranded: stranded.map(({ queue }) => queue),
    lastRunAt: isoOrNull(lastRunAt),
    pauses: pauses.map(pauseJson),
    holds: holds.map(holdJson),
    rateWaits: rateWaits.map((wait) => ({ ...wait, until: isoTime(wait.until) })),
    hours: hours.map((hour) => ({ ...hour, startsAt: isoTime(hour.startsAt) })),
  };
}

function fieldsOf(
  { counts, stranded, lastRunAt, pauses, holds, rateWaits, problems }: Status,
  retries: Retries | undefined,
): LabelledValue[] {
  const oldest = Math.min(...counts.map(({ oldestDueAt = Infinity }) => oldestDueAt));
  const otherwise = counts.some(({ pending }) => pending > 0) ? "not known on this connection" : "none";
  return [
    ["Oldest due", oldest === Infinity ? otherwise : `has waited ${age(oldest)}`],
    ["Last run", lastRunAt === undefined ? "never" : timeAndAge(lastRunAt)],
    ...pauses.flatMap((pause): LabelledValue[] => [
      ["Paused", `${queueInWords(pause.queue)}, for ${age(pause.since)} so far`, "yellow"],
      ["", pause.move && describeMove(pause.move)],
    ]),
    ...holds.flatMap(({ task, since, reason, advice, until = 0 }): LabelledValue[] => [
      ["Held", `${task}, for ${age(since)} so far: ${reason}`, "yellow"],
      ["", advice],
      ["Next try", until > Date.now() ? `${timeAndAge(until)}, or at once after: jobq retry --all` : undefined],
    ]),
    ...stranded.map((count): LabelledValue => ["Stranded", describeStranded(count), "yellow"]),
    ...rateWaits.map(
      ({ task, queue, until }): LabelledValue => [
        "Rate limit",
        `${task} in "${queue}" waits until ${timeAndAge(until)}`,
        "yellow",
      ],
    ),
    ["Retrying", retries && describeRetries(retries), "yellow"],
    ...problems.map((problem): LabelledValue => ["Problem", problem, "red"]),
  ];
}

/** A bar for each hour. Each row has its own scale, so that one failure shows beside a thousand sent. */
function chartLines(hours: Hour[], paint: Paint): string[] {
  const rows = (["done", "failed"] as const).map((state) => {
    const counts = hours.map((hour) => hour[state]);
    const peak = Math.max(...counts);
    const bar = (count: number): string => BARS.charAt(Math.ceil((count / peak) * BARS.length) - 1);
    const bars = counts.map((count) => (count === 0 ? paint("dim", "·") : paint(COLOUR_OF[state], bar(count))));
    return `${state.padEnd(8)}${bars.join("")}  ${counts.reduce((sum, count) => sum + count)}`;
  });
  return [...rows, paint("dim", `${" ".repeat(8)}24h ago${"now".padStart(hours.length - 7)}`)];
}
