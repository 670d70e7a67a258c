import type { Command } from "commander";
import { defineCommand, withQueue } from "../command.js";
import { print, printJson } from "../output/streams.js";

interface SchedulesFlags {
  run?: string;
  json?: boolean;
}

export function schedulesCommand(program: Command): void {
  defineCommand(program, "schedules", "show each schedule, with its last result and next time", [
    "jobq schedules",
    "jobq schedules --run nightly",
  ])
    .option("--run <name>", "add this schedule's job now, and print its id")
    .option("--json", "print it as JSON")
    .action(({ run, json }: SchedulesFlags, command: Command) =>
      withQueue(command, async (queue) => {
        if (run === undefined) return (await import("../reports/schedules.js")).reportSchedules(queue, json === true);
        const id = await queue.runSchedule(run);
        return json ? printJson({ id, added: true }) : print(id);
      }),
    );
}
