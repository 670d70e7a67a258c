// commander keeps only the last value of a repeated flag, so jobq refuses to repeat a flag unless it collects its values.
import type { Command, Option } from "commander";
import { UsageError } from "../util/errors.js";
import { commaListFlag, repeatedFlag, splitListFlag } from "./command.js";

/** Call this once the commands are defined. A flag before the command's name and the same flag after it count as two. */
export function refuseRepeatedFlags(program: Command): void {
  const given = new Set<string>();
  let repeated: Option | undefined;
  for (const command of [program, ...program.commands]) {
    for (const option of command.options) {
      if (option.isBoolean() || option.parseArg === repeatedFlag) continue;
      const name = option.name();
      command.on(`option:${name}`, () => {
        if (given.has(name)) repeated ??= option;
        given.add(name);
      });
    }
  }
  program.hook("preAction", (_, command) => {
    // A wrapper script and its caller both pass flags to sendmail, where the last one counts.
    if (!repeated || command.name() === "sendmail") return;
    const takesList = repeated.parseArg === commaListFlag || repeated.parseArg === splitListFlag;
    throw new UsageError(
      `${repeated.long} was given more than once`,
      `Nothing was changed. Give it once${takesList ? ", with commas between the values" : ""}.`,
    );
  });
}
