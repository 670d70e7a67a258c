// The commands and flags, as completion needs them. They are read from the definitions, so they cannot drift.
import type { Command, Option } from "commander";
import { JOB_STATES } from "../../model/job.js";

/** What completion offers as a flag's value. An empty list offers nothing. */
export type Values = "files" | "folders" | readonly string[];

export interface Flag {
  readonly name: string;
  readonly description: string;
  /** Undefined for a flag that takes no value. */
  readonly values?: Values;
}

export interface Outline {
  readonly name: string;
  readonly description: string;
  readonly flags: Flag[];
  /** The choices for its argument. */
  readonly words: readonly string[];
  readonly commands: Outline[];
}

const BY_PLACEHOLDER: Record<string, Values> = { file: "files", path: "files", dir: "folders", states: JOB_STATES };

export function outlineOf(command: Command): Outline {
  const help = command.createHelp();
  return {
    name: command.name(),
    description: command.description(),
    flags: help.visibleOptions(command).map(flagOf),
    words: command.registeredArguments.flatMap(({ argChoices }) => argChoices ?? []),
    commands: help.visibleCommands(command).map(outlineOf),
  };
}

function flagOf({ long, flags, description, required, argChoices }: Option): Flag {
  const placeholder = /<(\w+)>/.exec(flags)?.[1] ?? "";
  const values = required ? (argChoices ?? BY_PLACEHOLDER[placeholder] ?? []) : undefined;
  return { name: long ?? flags, description, values };
}
