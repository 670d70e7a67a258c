import type { Command } from "commander";
import { chooseJob } from "../choose-job.js";
import { defineCommand, withQueue } from "../command.js";
import type { KillFlags } from "../reports/kill.js";

export function killCommand(program: Command): void {
  defineCommand(program, "kill", "stop a running job, and leave it failed", ["jobq kill job_65a1b2c3d4e5f6.12345678"])
    .argument("[id]", "the job's id, or the end of it")
    .option("--key <key>", "the job with this key, in place of an id")
    .option("--queue <names>", "look only in these queues")
    .option("--json", "print the outcome as JSON")
    .action(async (typed: string | undefined, flags: KillFlags & { key?: string }, command: Command) => {
      const { kill } = await import("../reports/kill.js");
      await withQueue(command, async (queue) => {
        const id = await chooseJob(queue, typed, { key: flags.key, queue: flags.queue });
        if (id !== undefined) await kill(queue, id, flags);
      });
    });
}
