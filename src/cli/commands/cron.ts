import { type Command, Option } from "commander";
import { defineCommand, durationFlag, queueFlags } from "../command.js";
import type { CronFlags } from "../cron.js";

export function cronCommand(program: Command): void {
  defineCommand(program, "cron", "print, install or remove the crontab line that runs the queue", [
    "jobq cron",
    "jobq cron --install --every 5m",
    "jobq cron --install --watch",
    "jobq cron --remove",
  ])
    .option("--install", "put the line in this user's crontab, in place of an earlier one")
    .addOption(new Option("--remove", "take it out again").conflicts(["install", "every", "watch"]))
    .option("--watch", "keep one watching run alive, so that a job starts as soon as it is added")
    .option("--every <duration>", "how often: minutes that divide an hour, or hours a day", durationFlag, "1m")
    .option("--json", "print the result as JSON")
    .action(async (flags: CronFlags, command: Command) => {
      const { cron } = await import("../cron.js");
      await cron(queueFlags(command), flags);
    });
}
