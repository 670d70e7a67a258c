import type { Command } from "commander";
import { defineCommand, durationFlag, withQueue } from "../command.js";
import type { WaitFlags } from "../reports/wait.js";

export function waitCommand(program: Command): void {
  defineCommand(program, "wait", "wait until jobs and their chains are done, or one fails", [
    "jobq wait job_65a1b2c3d4e5f6.12345678",
    'jobq wait --timeout 2h "$(jobq add --task Backup --then Verify)" && echo verified',
  ])
    .argument("<id...>", "the jobs' ids, or the ends of them")
    .option("--timeout <duration>", "give up after this long, with exit code 75", durationFlag)
    .option("--queue <names>", "look only in these queues")
    .option("--json", "print each job's state as JSON")
    .action(async (ids: string[], flags: WaitFlags, command: Command) => {
      const { wait } = await import("../reports/wait.js");
      await withQueue(command, (queue) => wait(queue, ids, flags));
    });
}
