// What every command's definition shares.

import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { type Command, InvalidArgumentError } from "commander";
import { type ChosenQueue, chosenQueue, type QueueChoice, suggest } from "../config/chosen-queue.js";
import { isChosenBySettings } from "../jobs/add/unattended.js";
import type { JobQueue } from "../queue/job-queue.js";
import { QueueManager } from "../queue/queue-manager.js";
import { readDuration } from "../util/duration.js";
import { warn } from "./output/streams.js";

export type QueueFlags = QueueChoice;

/** Adds a command that takes the flags which choose a queue. Its `--help` ends with the examples. */
export function defineCommand(program: Command, name: string, description: string, examples: string[]): Command {
  const command = program.command(name).description(description);
  return withQueueFlags(command).addHelpText("after", `\nExamples:\n${examples.map((line) => `  ${line}`).join("\n")}`);
}

export function withQueueFlags(command: Command): Command {
  return command
    .optionsGroup("Which queue:")
    .option("--home <dir>", "the folder with config.json, .env and jobs.json (default: ~/.jobq)")
    .option("--file <path>", "a queue file to use instead of the home's")
    .option("--connection <name>", "a connection from config.json")
    .optionsGroup("Options:");
}

/** The flags that choose a queue, whether they came before the command's name or after it. */
export function queueFlags(command: Command): QueueFlags {
  const { home, file, connection } = { ...command.parent?.opts<QueueFlags>(), ...command.opts<QueueFlags>() };
  return { home, file, connection };
}

/** Runs `use` on the queue that the flags choose, and closes it. */
export async function withQueue(
  command: Command,
  use: (queue: JobQueue, manager: QueueManager) => Promise<void>,
): Promise<void> {
  const { home, file, connection } = queueFlags(command);
  const manager = new QueueManager({ home, file, default: connection });
  try {
    const queue = manager.connection();
    const announceNewQueue = watchForNewQueue(queue, () => chosenQueue({ home, file, connection }));
    await use(queue, manager);
    await announceNewQueue();
  } finally {
    await manager.close();
  }
}

export function countFlag(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number, 1 or more.");
}

export function durationFlag(text: string): string {
  if (readDuration(text) !== undefined) return text;
  throw new InvalidArgumentError("It must be a duration such as 90s, 10m, 2h or 7d.");
}

/** Lets a flag be repeated, and gives its values as a list. Any other flag that takes a value can be given only once. */
export function repeatedFlag(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

/**
 * A mistyped `--home` or `--file`, or another user's HOME, quietly leads to a queue that no cron line runs.
 * Call this before a command, and the function that it returns once the command has succeeded.
 */
function watchForNewQueue(queue: JobQueue, chosen: () => ChosenQueue): () => Promise<void> {
  const { capabilities, settings } = queue.connection;
  const { file } = capabilities;
  const missing =
    file === undefined || existsSync(file) ? [] : [file, dirname(file)].filter((path) => !existsSync(path));
  return async () => {
    if (!missing.some((path) => existsSync(path))) return;
    if (isChosenBySettings(settings)) return;
    const check = "If you meant another queue, check --home, --file and HOME.";
    if ((await queue.conditions()).lastRunAt === undefined) {
      const cure = `${check} To run this one: ${suggest("cron --install", chosen())}`;
      warn(`made a new queue at ${file}, and nothing runs it yet`, cure);
    } else if (missing.some((path) => path !== file)) {
      warn(`made a new queue at ${file}`, check);
    }
  };
}

/** Marks a flag that is given once, with commas between its values. The library splits them. */
export function commaListFlag(text: string): string {
  return text;
}

/** The same, where the library takes the values as a list. */
export function splitListFlag(text: string): string[] {
  return text.split(",");
}
