import type { Command } from "commander";
import { defineCommand, queueFlags } from "../command.js";

export function doctorCommand(program: Command): void {
  defineCommand(program, "doctor", "check the whole set-up, and say how to fix it; sends no mail", ["jobq doctor"])
    .option("--json", "print the findings as JSON")
    .action(async (flags: { json?: boolean }, command: Command) => {
      const { reportFindings } = await import("../reports/doctor.js");
      await reportFindings(queueFlags(command), flags);
    });
}
