// The filters of `list`, `history`, `retry` and `remove`.
import type { Command } from "commander";
import { commaListFlag, splitListFlag } from "./command.js";

const NAMES = ["to", "subject", "task", "state", "key", "mailing", "schedule", "since", "until", "queue"] as const;

type FilterName = (typeof NAMES)[number];

/** `event` tells the help which time `--since` and `--until` compare, such as "were added". */
export function withFilterFlags(command: Command, states: readonly string[], event: string): Command {
  return command
    .optionsGroup("Which jobs:")
    .option("--to <address>", "only mail to this recipient")
    .option("--subject <text>", "only mail with this in its subject")
    .option("--task <name>", "only this task")
    .option("--state <states>", `only these: ${states.join(", ")}`, splitListFlag)
    .option("--key <key>", "only the job with this key")
    .option("--mailing <name>", "only this mailing")
    .option("--schedule <name>", "only the jobs of this schedule")
    .option("--queue <names>", "only these queues", commaListFlag)
    .option("--since <when>", `only jobs that ${event} on or after 2027-04-03, or within 2h or 7d`)
    .option("--until <when>", `only jobs that ${event} on or before that day, or longer ago`)
    .optionsGroup("Options:");
}

/** Only the filters among the flags, and only those that were given. */
export function filtersIn<Flags extends Partial<Record<FilterName, unknown>>>(flags: Flags): Pick<Flags, FilterName> {
  const given = NAMES.filter((name) => flags[name] !== undefined);
  return Object.fromEntries(given.map((name) => [name, flags[name]])) as Pick<Flags, FilterName>;
}

export function hasFilter(flags: Partial<Record<FilterName, unknown>>): boolean {
  return NAMES.some((name) => flags[name] !== undefined);
}
