import { type Command, Option } from "commander";
import { chooseJob } from "../choose-job.js";
import { defineCommand, withQueue } from "../command.js";
import type { ShowFlags } from "../reports/job.js";

export function showCommand(program: Command): void {
  defineCommand(program, "show", "show one job, waiting or finished", ["jobq show job_65a1b2c3d4e5f6.12345678"])
    .argument("[id]", "the job's id, or the end of it")
    .option("--key <key>", "the job with this key, in place of an id")
    .option("--queue <names>", "look only in these queues")
    .addOption(new Option("--eml", "print a mail's message itself").conflicts("json"))
    .option("--json", "print it as JSON")
    .action(async (typed: string | undefined, flags: ShowFlags & { key?: string }, command: Command) => {
      const { reportJob } = await import("../reports/job.js");
      await withQueue(command, async (queue) => {
        const id = await chooseJob(queue, typed, { key: flags.key, queue: flags.queue, finished: true });
        if (id !== undefined) await reportJob(queue, id, flags);
      });
    });
}
