import type { Command } from "commander";
import type { JobQueue } from "../../queue/job-queue.js";
import type { Schedule } from "../../queue/schedules/overview.js";
import { isoTime } from "../../util/time.js";
import { defineCommand, withQueue } from "../command.js";
import { EXIT } from "../exit.js";
import { COLOUR_OF, fieldLines, isoOrNull, type LabelledValue, painter, timeAndAge } from "../output/format.js";
import { complain, print, printJson, printLines } from "../output/streams.js";

interface SchedulesFlags {
  run?: string;
  json?: boolean;
}

export function schedulesCommand(program: Command): void {
  defineCommand(program, "schedules", "show each schedule, with its last result and next time", [
    "jobq schedules",
    "jobq schedules --run nightly",
  ])
    .option("--run <name>", "add this schedule's job now, and print its id")
    .option("--json", "print it as JSON")
    .action(({ run, json }: SchedulesFlags, command: Command) =>
      withQueue(command, async (queue) => {
        if (run === undefined) return reportSchedules(queue, json === true);
        const id = await queue.runSchedule(run);
        return json ? printJson({ id, added: true }) : print(id);
      }),
    );
}

async function reportSchedules(queue: JobQueue, json: boolean): Promise<void> {
  const schedules = await queue.schedules();
  const paint = await painter();
  const sound = schedules.filter(({ error }) => !error);
  if (json) printJson(schedules.map(scheduleJson));
  else if (schedules.length === 0)
    print(`No schedules. Add them under "schedules" in ${queue.connection.settings.configPath}`);
  else
    await printLines(sound.flatMap((one, index) => [...(index > 0 ? [""] : []), ...fieldLines(fieldsOf(one), paint)]));
  for (const { error } of schedules) if (error) complain(error.message, error.advice);
  if (sound.length < schedules.length) process.exitCode = EXIT.settings;
}

function fieldsOf(schedule: Schedule): LabelledValue[] {
  const { name, cron, description, timezone, tasks = [], elsewhere, nextAt, skippedAt } = schedule;
  const plan: LabelledValue[] = [
    ["Schedule", name],
    ["When", `${description} (${[cron, timezone].filter(Boolean).join(", ")})`],
    ["Runs", tasks.join(", then ")],
  ];
  if (elsewhere !== undefined) return [...plan, ["On", `"${elsewhere}", which has its times`]];
  const isDue = nextAt !== undefined && nextAt <= Date.now();
  return [
    ...plan,
    ...lastResult(schedule),
    ["Skipped", skippedAt === undefined ? undefined : timeAndAge(skippedAt), "yellow"],
    [
      "Next",
      nextAt === undefined ? "never" : `${isDue ? "due since " : ""}${timeAndAge(nextAt)}`,
      isDue ? "yellow" : undefined,
    ],
  ];
}

function lastResult({ last }: Schedule): LabelledValue[] {
  if (!last) return [["Last", "never"]];
  const { state = "no longer known", id = last.id, taskName, error } = last.chain?.current ?? {};
  const step = state !== "done" && (last.chain?.steps.length ?? 0) > 1 ? ` at ${taskName}` : "";
  return [
    ["Last", `${timeAndAge(last.addedAt)}: ${state}${step} (${id})`, COLOUR_OF[state]],
    ["", error],
  ];
}

function scheduleJson({ error, nextAt, skippedAt, last, ...schedule }: Schedule): object {
  if (error) return { ...schedule, error: error.message };
  const steps = last?.chain?.steps.map(({ finishedAt, ...step }) => ({ ...step, finishedAt: isoOrNull(finishedAt) }));
  const state = last?.chain?.current.state ?? null;
  return {
    ...schedule,
    nextAt: isoOrNull(nextAt),
    skippedAt: isoOrNull(skippedAt),
    last: last ? { id: last.id, addedAt: isoTime(last.addedAt), state, steps } : null,
  };
}
