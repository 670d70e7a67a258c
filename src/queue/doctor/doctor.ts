// The checks of `jobq doctor`, in the order in which they are reported. None of them sends mail or runs a job.

import { chosenConnection, chosenQueue, type QueueChoice } from "../../config/chosen-queue.js";
import { isJobqError } from "../../model/errors.js";
import type { Connection } from "../wiring/connection.js";
import { type Finding, failure } from "./finding.js";
import { checkQueue } from "./queue.js";
import { checkRuns } from "./runs.js";
import { checkNotify, checkSchedules } from "./schedules.js";
import { checkServer } from "./server.js";
import { checkEnvironment, checkSettings } from "./settings.js";
import { checkRelayAlone, checkTasks } from "./tasks.js";

export async function* diagnose(connection: Connection): AsyncGenerator<Finding> {
  const { settings, config } = connection;
  const chosen = chosenConnection(settings, config.name);
  yield checkSettings(settings, chosen);
  yield checkEnvironment(settings, config.name);
  const { findings, status } = await checkQueue(connection, chosen);
  yield* findings;
  if (status) yield* await checkServer(connection);
  yield* checkTasks(connection, status);
  if (status) yield* checkSchedules(connection);
  yield* checkNotify(connection);
  if (connection.capabilities.storesJobs) yield* checkRuns(chosen, status);
  else yield { check: "cron", state: "skipped", detail: `the connection "${config.name}" stores no jobs to run` };
}

/** Diagnoses the connection that `open` makes. If the settings are too broken for that, checks what it still can. */
export async function* openAndDiagnose(choice: QueueChoice, open: () => Connection): AsyncGenerator<Finding> {
  let connection: Connection;
  try {
    connection = open();
  } catch (error) {
    if (!isJobqError(error) || error.code === "USAGE") throw error;
    const chosen = chosenQueue(choice);
    yield failure("settings", error);
    yield { check: "queue and tasks", state: "skipped", detail: "they depend on the settings" };
    yield await checkRelayAlone(chosen.home);
    return yield* checkRuns(chosen, undefined);
  }
  try {
    yield* diagnose(connection);
  } finally {
    await connection.close();
  }
}
