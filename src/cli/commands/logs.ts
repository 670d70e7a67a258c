import type { Command } from "commander";
import { chooseJob } from "../choose-job.js";
import { defineCommand, withQueue } from "../command.js";
import type { LogFlags } from "../reports/log.js";

export function logsCommand(program: Command): void {
  defineCommand(program, "logs", "print what a job's command or module wrote", [
    "jobq logs job_65a1b2c3d4e5f6.12345678",
    "jobq logs -f 12345678",
  ])
    .argument("[id]", "the job's id, or the end of it")
    .option("-f, --follow", "keep printing until the job is done or failed")
    .option("--key <key>", "the job with this key, in place of an id")
    .option("--queue <names>", "look only in these queues")
    .action(async (typed: string | undefined, flags: LogFlags & { key?: string }, command: Command) => {
      const { reportLog } = await import("../reports/log.js");
      await withQueue(command, async (queue) => {
        const id = await chooseJob(queue, typed, { key: flags.key, queue: flags.queue, finished: true });
        if (id !== undefined) await reportLog(queue, id, flags);
      });
    });
}
