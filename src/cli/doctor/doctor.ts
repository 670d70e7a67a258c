import { isJobqError } from "../../model/errors.js";
import { JobQueue } from "../../queue/job-queue.js";
import { plural, printable } from "../../util/text.js";
import type { QueueFlags } from "../command.js";
import { EXIT } from "../exit.js";
import { type Colour, type Paint, painter } from "../output/colour.js";
import { print, printJson } from "../output/streams.js";
import { targetOf } from "../target.js";
import { type Finding, failure } from "./finding.js";
import { checkQueue } from "./queue.js";
import { checkRuns } from "./runs.js";
import { checkEnvironment, checkSettings } from "./settings.js";
import { checkRelayAlone, checkTasks } from "./tasks.js";

const COLOURS: Record<Finding["state"], Colour> = { ok: "green", warning: "yellow", failed: "red", skipped: "dim" };
const INDENT = 9;

export async function doctor(queueFlags: QueueFlags, { json }: { json?: boolean }): Promise<void> {
  const paint = await painter();
  const checks: Finding[] = [];
  // Each is printed as it comes, since a relay that does not answer takes a while.
  for await (const finding of examine(queueFlags)) {
    checks.push(finding);
    if (!json) printFinding(finding, paint);
  }
  const failed = checks.filter(({ state }) => state === "failed").length;
  if (failed > 0) process.exitCode = EXIT.failed;
  if (json) printJson({ ok: failed === 0, checks });
  else print(`\n${failed > 0 ? plural(failed, "check") : "No check"} failed`);
}

async function* examine(queueFlags: QueueFlags): AsyncGenerator<Finding> {
  const target = targetOf(queueFlags);
  let queue: JobQueue;
  try {
    queue = new JobQueue(queueFlags);
  } catch (error) {
    if (!isJobqError(error) || error.code === "USAGE") throw error;
    yield failure("settings", error);
    yield { check: "queue and tasks", state: "skipped", detail: "they depend on the settings" };
    yield await checkRelayAlone(target.home);
    yield* checkRuns(target, undefined);
    return;
  }
  try {
    const { settings, config } = queue.connection;
    yield checkSettings(settings, target);
    yield checkEnvironment(settings, config.name);
    const { findings, status } = await checkQueue(queue, target);
    yield* findings;
    yield* checkTasks(queue, status);
    if (config.driver !== "sync" && config.driver !== "null") yield* checkRuns(target, status);
    else yield { check: "cron", state: "skipped", detail: `the connection "${config.name}" stores no jobs to run` };
  } finally {
    await queue.close();
  }
}

function printFinding({ check, state, detail, cure }: Finding, paint: Paint): void {
  print(`${paint(COLOURS[state], state.padEnd(INDENT))}${paint("bold", printable(check))}: ${printable(detail)}`);
  if (cure) print(" ".repeat(INDENT) + printable(cure));
}
