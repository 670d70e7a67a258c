import { type Command, Option } from "commander";
import { defineCommand, withQueue } from "../command.js";
import type { MailingsFlags } from "../reports/mailings.js";

export function mailingsCommand(program: Command): void {
  defineCommand(program, "mailings", "show each mailing's progress, or what became of its mails", [
    "jobq mailings",
    "jobq mailings april",
    "jobq mailings april --csv > report.csv",
  ])
    .argument("[name]", "the mailing to report on")
    .addOption(new Option("--csv", "print the report for a spreadsheet").conflicts("json"))
    .option("--queue <names>", "look only in these queues")
    .option("--json", "print JSON")
    .action(async (name: string | undefined, flags: MailingsFlags, command: Command) => {
      const { reportMailings } = await import("../reports/mailings.js");
      await withQueue(command, (queue) => reportMailings(queue, name, flags));
    });
}
