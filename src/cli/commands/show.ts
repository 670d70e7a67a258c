import { type Command, Option } from "commander";
import { defineCommand, withQueue } from "../command.js";
import type { ShowFlags } from "../reports/job.js";

export function showCommand(program: Command): void {
  defineCommand(program, "show", "show one job, waiting or finished", ["jobq show job_65a1b2c3d4e5f6.12345678"])
    .argument("<id>", "the job's id")
    .option("--queue <names>", "look only in these queues")
    .addOption(new Option("--eml", "print a mail's message itself").conflicts("json"))
    .option("--json", "print it as JSON")
    .action(async (id: string, flags: ShowFlags, command: Command) => {
      const { reportJob } = await import("../reports/job.js");
      await withQueue(command, (queue) => reportJob(queue, id, flags));
    });
}
