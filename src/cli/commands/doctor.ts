import type { Command } from "commander";
import type { Finding } from "../../admin/doctor/finding.js";
import { JobQueue } from "../../queue/job-queue.js";
import { plural, printable } from "../../util/text.js";
import { defineCommand, type QueueFlags, queueFlags } from "../command.js";
import { EXIT } from "../exit.js";
import { type Colour, painter } from "../output/format.js";
import { print, printJson } from "../output/streams.js";

const COLOURS: Record<Finding["state"], Colour> = { ok: "green", warning: "yellow", failed: "red", skipped: "dim" };
const INDENT = 9;

export function doctorCommand(program: Command): void {
  defineCommand(program, "doctor", "check the whole set-up, and say how to fix it; sends no mail", ["jobq doctor"])
    .option("--json", "print the findings as JSON")
    .action((flags: { json?: boolean }, command: Command) => reportFindings(queueFlags(command), flags));
}

async function reportFindings(choice: QueueFlags, { json }: { json?: boolean }): Promise<void> {
  const paint = await painter();
  const checks: Finding[] = [];
  // Each finding is printed as it comes, since a relay that does not answer takes a while.
  for await (const finding of JobQueue.diagnose(choice)) {
    checks.push(finding);
    if (json) continue;
    const { check, state, detail, cure } = finding;
    print(`${paint(COLOURS[state], state.padEnd(INDENT))}${paint("bold", printable(check))}: ${printable(detail)}`);
    if (cure) print(" ".repeat(INDENT) + printable(cure));
  }
  const failed = checks.filter(({ state }) => state === "failed").length;
  if (failed > 0) process.exitCode = EXIT.failed;
  if (json) printJson({ ok: failed === 0, checks });
  else print(`\n${failed > 0 ? plural(failed, "check") : "No check"} failed`);
}
