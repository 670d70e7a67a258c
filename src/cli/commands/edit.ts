import type { Command } from "commander";
import { withMailFlags, withTimingFlags } from "../add/options.js";
import { defineCommand, repeatedFlag, withQueue } from "../command.js";
import type { EditFlags } from "../reports/edit.js";

export function editCommand(program: Command): void {
  const command = defineCommand(program, "edit", "change a waiting or failed job; it keeps its id", [
    "jobq edit 12345678 --to ada@example.com",
    "jobq edit --key reminder-42 --at 09:00",
  ])
    .argument("[id]", "the job's id, or the end of it")
    .optionsGroup("What to change:")
    .option("--task <name>", "the task to run")
    .option("--data <json>", "all of its data: JSON, @FILE, or - for stdin");
  withTimingFlags(withMailFlags(command))
    .option("--then <task>", 'the tasks to run once it is done, in place of those it has; "" for none', repeatedFlag)
    .option("--mailing <name>", "the mailing that it belongs to")
    .optionsGroup("Options:")
    .option("--key <key>", "the job with this key, in place of an id")
    .option("--json", "print the changed job as JSON")
    .action(async (id: string | undefined, flags: EditFlags, own: Command) => {
      const { edit } = await import("../reports/edit.js");
      await withQueue(own, (queue) => edit(queue, id, flags));
    });
}
