import type { Command } from "commander";
import { plural, printable, shellWord } from "../../util/text.js";
import { defineCommand, withQueue } from "../command.js";
import { print, printJson, warn } from "../output/streams.js";

export function backupCommand(program: Command): void {
  defineCommand(program, "backup", "copy the whole home to a folder, paused, while jobs run", [
    "jobq backup /var/backups/jobq",
    "jobq resume --home /var/backups/jobq",
  ])
    .argument("<dir>", "a new folder, or an earlier backup of this home to replace")
    .option("--json", "print the result as JSON")
    .action((dir: string, { json }: { json?: boolean }, command: Command) =>
      withQueue(command, async (queue) => {
        const result = await queue.backup(dir);
        const { home, jobs, leftOut, setAside } = result;
        if (json) printJson(result);
        else {
          print(printable(`Backed up the home to ${home}${jobs === 0 ? "" : `, with ${plural(jobs, "job")}`}`));
          print(printable(`It is paused. To use it in place of this one: jobq resume --home ${shellWord(home)}`));
        }
        if (setAside) warn(`the earlier backup may be of another home, so it is kept as ${setAside}`);
        for (const what of leftOut) warn(`not in the backup: ${what}`);
      }),
    );
}
