import type { Command } from "commander";
import type { KillResult } from "../../jobs/control/kill.js";
import type { JobQueue } from "../../queue/job-queue.js";
import { printable } from "../../util/text.js";
import { defineCommand } from "../command.js";
import { EXIT } from "../exit.js";
import { actOnJob, type JobFlags, reportUnknownJob } from "../lookup.js";
import { print, printJson, warn } from "../output/streams.js";

export function killCommand(program: Command): void {
  const command = defineCommand(program, "kill", "stop a running job or a chain, and leave it failed", [
    "jobq kill job_65a1b2c3d4e5f6.12345678",
  ]);
  actOnJob(command, kill).option("--json", "print the outcome as JSON");
}

async function kill(queue: JobQueue, typed: string, flags: JobFlags): Promise<void> {
  const result = await queue.killJob(typed, { queue: flags.queue });
  const { id, outcome, state, running, error } = result;
  if (flags.json) printJson({ id, outcome, state, error });
  if (outcome === "killed") {
    if (!flags.json) print(printable(`Killed ${id}${id === typed ? "" : ", the step that its chain had reached"}`));
  } else if (outcome === "survived") {
    const where = running ? ` on ${running.host}` : "";
    warn(
      `${id} is failed, but ${error}`,
      `What is left is probably another user's. End it as that user${where} before you retry the job.`,
    );
    process.exitCode = EXIT.failed;
  } else if (outcome === "unknown") {
    reportUnknownJob(queue, id, flags);
  } else if (outcome === "requested" && running?.workerHasDied) {
    warn(
      `the worker of ${id} (process ${running.workerPid} on ${running.host}) has died or lost touch`,
      "The job will not be started again: the run that next meets it fails it.",
    );
  } else if (outcome === "requested" && state === "hidden") {
    warn(`${id} waits in ${queue.info.driver}`, "It will not be started: the run that next meets it fails it.");
  } else if (outcome === "requested") {
    warn(
      `${id} has not stopped yet, because its worker${running ? ` on ${running.host}` : ""} does not answer`,
      "The request stands: that worker fails the job when it can, or else the next run does. Laravel's workers ignore it.",
    );
    process.exitCode = EXIT.timedOut;
  } else {
    if (outcome === "ended") warn(`${id} was ${state === "unknown" ? "removed" : state} before it could be stopped`);
    else explainNotRunning(queue, result);
    process.exitCode = EXIT.failed;
  }
}

function explainNotRunning(queue: JobQueue, { id, state }: KillResult): void {
  if (state === "hidden") {
    warn(`no run says that it is running ${id}`, `Nothing was changed. It may be waiting in ${queue.info.driver}.`);
    return;
  }
  const cure = state === "pending" || state === "delayed" ? ` To keep it from running: jobq remove ${id}` : "";
  warn(`${id} is not running: it is ${state}`, `Nothing was changed.${cure}`);
}
