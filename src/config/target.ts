// The queue that the flags and the environment choose, in a form that means the same in a crontab or another shell.
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { shellWord } from "../util/text.js";
import { homeOf, type Overrides } from "./settings.js";

export type QueueChoice = Pick<Overrides, "home" | "file" | "connection">;

/** Paths are absolute. What the home's own files choose is left out, so that a change there takes effect. */
export interface Target extends QueueChoice {
  home: string;
}

export function targetOf(flags: QueueChoice): Target {
  const connection = flags.connection || (flags.file ? undefined : process.env.JOBQ_CONNECTION) || undefined;
  const file = (connection ?? "file") === "file" ? flags.file || process.env.JOBQ_FILE : undefined;
  return { home: homeOf(flags), file: file ? resolve(file) : undefined, connection: file ? undefined : connection };
}

export function flagWords({ home, file, connection }: QueueChoice): string[] {
  return Object.entries({ home, file, connection }).flatMap(([name, value]) => (value ? [`--${name}`, value] : []));
}

/** A command on this queue, for the user to copy. */
export function suggest(command: string, target: Target): string {
  const isUsual = !process.env.JOBQ_HOME && target.home === join(homedir(), ".jobq");
  const words = flagWords({ ...target, home: isUsual ? undefined : target.home });
  return ["jobq", command, ...words.map(shellWord)].join(" ");
}
