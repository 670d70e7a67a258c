import type { Command } from "commander";
import { countFlag, defineCommand, durationFlag, withQueue } from "../command.js";
import type { HistoryFlags } from "../reports/history.js";

export function historyCommand(program: Command): void {
  defineCommand(program, "history", "show the finished jobs, newest first", [
    "jobq history --since 1d",
    "jobq history --to ada@example.com",
  ])
    .option("--to <address>", "only mail to this recipient")
    .option("--since <duration>", "only jobs that finished within this long: 2h, 7d", durationFlag)
    .option("--mailing <name>", "only this mailing")
    .option("--queue <names>", "only these queues")
    .option("--limit <n>", "only the newest n (default: 50 on a terminal, otherwise all)", countFlag)
    .option("--json", "print a JSON array")
    .action(async (flags: HistoryFlags, command: Command) => {
      const { reportHistory } = await import("../reports/history.js");
      await withQueue(command, (queue) => reportHistory(queue, flags));
    });
}
