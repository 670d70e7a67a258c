import { type Command, Option } from "commander";
import { queueInWords } from "../../jobs/conditions/conditions.js";
import type { JobQueue } from "../../queue/job-queue.js";
import { UnsupportedError } from "../../util/errors.js";
import { printable } from "../../util/text.js";
import { defineCommand, repeatedFlag, withQueue } from "../command.js";
import { explainPause, pauseJson } from "../output/conditions.js";
import { print, printJson, warn } from "../output/streams.js";

interface PauseFlags {
  /** Each is one name, or several with commas between them. */
  queue?: string[];
  schedule?: string;
  json?: boolean;
}

export function pauseCommand(program: Command): void {
  define(program, "pause", "start no more jobs until resume; adding still works");
}

export function resumeCommand(program: Command): void {
  define(program, "resume", "let jobs run again after a pause");
}

function define(program: Command, verb: "pause" | "resume", description: string): void {
  defineCommand(program, verb, description, [
    `jobq ${verb}`,
    `jobq ${verb} --queue bulk`,
    `jobq ${verb} --schedule nightly`,
  ])
    .option("--queue <names>", "only these queues; repeat it, or separate with commas", repeatedFlag)
    .addOption(
      new Option("--schedule <name>", "only this schedule, which adds no job while it is paused").conflicts("queue"),
    )
    .option("--json", "print the pauses that now stand as JSON")
    .action((flags: PauseFlags, command: Command) => withQueue(command, (queue) => changePauses(queue, verb, flags)));
}

async function changePauses(queue: JobQueue, verb: "pause" | "resume", flags: PauseFlags): Promise<void> {
  const { name, storesJobs } = queue.info;
  if (!storesJobs)
    throw new UnsupportedError(`the connection "${name}" stores no jobs, so there is nothing to ${verb}`);
  if (flags.schedule !== undefined) return changeSchedule(queue, verb, flags.schedule, flags.json === true);
  const { queues, pauses } = await queue[verb]({ queue: flags.queue?.join() });
  if (flags.json) return printJson({ pauses: pauses.map(pauseJson) });
  const named = printable(queues.map(queueInWords).join(" and "));
  if (verb === "pause") {
    print(`Paused ${named}. Jobs in flight will finish, and adding still works.`);
    if (flags.queue !== undefined) await warnOfEmpty(queue, queues);
    return;
  }
  if (queues.length > 0) print(`Resumed ${named}`);
  else if (pauses.length === 0) print("Nothing was paused");
  for (const pause of pauses) explainPause(pause, queue.connection);
}

async function changeSchedule(queue: JobQueue, verb: "pause" | "resume", name: string, json: boolean): Promise<void> {
  const changed = await queue[`${verb}Schedule`](name);
  if (json) return printJson({ schedule: name, paused: verb === "pause", changed });
  const schedule = `the schedule "${printable(name)}"`;
  if (verb === "pause") print(`Paused ${schedule}. It adds no job, but one that it has already added still runs.`);
  else print(changed ? `Resumed ${schedule}, from its next time` : `Nothing was changed: ${schedule} is not paused`);
}

/** Warns of a queue with no jobs, since a mistyped name would leave the real queue running. */
async function warnOfEmpty(queue: JobQueue, names: readonly string[]): Promise<void> {
  const counts = await queue.counts({ queue: names.map((name) => queue.exactName(name)) });
  for (const name of names.filter((name) => !counts.some((count) => count.queue === name)))
    warn(`warning: the queue "${name}" holds no jobs`, "jobq status shows the queues that do.");
}
