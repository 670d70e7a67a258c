// The checks of `jobq doctor`, in the order in which they are reported. None of them sends mail or runs a job.

import { existsSync } from "node:fs";
import {
  type ChosenQueue,
  chosenConnection,
  chosenQueue,
  type QueueChoice,
  suggest,
} from "../../config/chosen-queue.js";
import { reportsSuccess } from "../../config/schedules.js";
import { usesAwsCredentials } from "../../config/schema.js";
import type { Settings } from "../../config/settings.js";
import { EMAIL_TASK, MAIL_SETTINGS } from "../../mail/index.js";
import { MINUTE } from "../../util/duration.js";
import { isJobqError } from "../../util/errors.js";
import { shellWord } from "../../util/text.js";
import { mailData } from "../notices/report.js";
import { describeOverdue, readSchedules, type Schedule } from "../schedules/overview.js";
import type { Connection } from "../wiring/connection.js";
import { checkRuns } from "./cron.js";
import { type Finding, failure, isOpenToAll, runCheck } from "./finding.js";
import { checkQueue, checkServer } from "./queue.js";
import { checkRelayAlone, checkTasks } from "./tasks.js";

const AWS_CREDENTIALS = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"];

const OVERDUE_AFTER_MS = 5 * MINUTE;

export async function* diagnose(connection: Connection): AsyncGenerator<Finding> {
  const { settings, config } = connection;
  const chosen = chosenConnection(settings, config.name);
  const { faults } = connection.tasks;
  yield* faults.length > 0 ? faults.map(({ error }) => failure("settings", error)) : [checkSettings(settings, chosen)];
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

/** Checks the files of settings that did load. */
function checkSettings(
  { home, envPath, configPath, saved, untrustedConfigError }: Settings,
  chosen: ChosenQueue,
): Finding {
  const check = "settings";
  if (untrustedConfigError) return failure(check, untrustedConfigError);
  if (!existsSync(home))
    return { check, state: "warning", detail: `${home} does not exist yet`, cure: `Run: ${suggest("init", chosen)}` };
  if (Object.keys(saved).length > 0 && isOpenToAll(envPath)) {
    const cure = `Run: chmod 600 ${shellWord(envPath)}`;
    return { check, state: "failed", detail: `every user can read ${envPath}`, cure };
  }
  const files = [configPath, envPath].filter((path) => existsSync(path));
  return { check, state: "ok", detail: files.length > 0 ? `read ${files.join(" and ")}` : `the defaults, in ${home}` };
}

/** Finds the settings that this shell has and cron will not. Their values are never shown. */
export function checkEnvironment({ saved, variables, envPath, connections }: Settings, connection: string): Finding {
  const check = "environment";
  const declared = connections.get(connection);
  const needed = [declared, connections.get(String(declared?.ledger))];
  const referenced = JSON.stringify(needed).match(/(?<=\$\{)\w+(?=\})/g) ?? [];
  const shellOnly = [...new Set([...MAIL_SETTINGS, ...referenced])].filter(
    // Cron sets these two itself.
    (name) => (variables[name] ?? "") !== (saved[name] ?? "") && name !== "HOME" && name !== "LOGNAME",
  );
  if (shellOnly.length > 0) {
    const detail = `cron will not see this shell's ${shellOnly.join(", ")}`;
    return { check, state: "failed", detail, cure: `Put the same in ${envPath}, or unset it here.` };
  }
  const credentials = AWS_CREDENTIALS.filter((name) => process.env[name]);
  if (declared && usesAwsCredentials(declared) && credentials.length > 0) {
    const cure = 'Give the connection a "key" and a "secret", or use ~/.aws/credentials or an instance role.';
    return { check, state: "warning", detail: `cron will not see this shell's ${credentials.join(", ")}`, cure };
  }
  return { check, state: "ok", detail: "no setting is in this shell alone" };
}

async function* checkSchedules(connection: Connection): AsyncGenerator<Finding> {
  if (connection.settings.schedules.size === 0) return;
  for (const schedule of await readSchedules(connection))
    yield { check: `schedule ${schedule.name}`, ...checkSchedule(schedule) };
}

/** `notify.command` is checked with the tasks. */
async function* checkNotify({ settings, tasks }: Connection): AsyncGenerator<Finding> {
  const { notify, schedules, configPath } = settings;
  const to = notify?.to;
  if (to) {
    yield await runCheck("notify", () => {
      tasks.find(EMAIL_TASK)?.check?.(mailData(to, { subject: "-", text: "-" }));
      return `failures are mailed to ${to.join(", ")}`;
    });
  }
  const wantsSuccess =
    [...settings.tasks.values()].some((task) => task.notify) ||
    [...schedules.keys()].some((name) => reportsSuccess(settings, name));
  if (wantsSuccess && !notify) {
    const cure = `Add "notify": { "to": "ADDRESS" } at the top level of ${configPath}`;
    yield { check: "notify", state: "warning", detail: '"notify": "always" is set, but there is nobody to tell', cure };
  }
}

function checkSchedule(schedule: Schedule): Omit<Finding, "check"> {
  const { error, elsewhere, description, timezone, tasks = [] } = schedule;
  if (error) return { state: "failed", detail: error.message, cure: error.advice };
  if (elsewhere) {
    const cure = `Runs on this queue leave it alone. To have it here, set its "connection" in config.json.`;
    return { state: "warning", detail: `it is served by runs on "${elsewhere}"`, cure };
  }
  const overdue = describeOverdue(schedule, OVERDUE_AFTER_MS);
  if (overdue) return { state: "failed", detail: overdue, cure: "See that cron starts jobq run: jobq cron --install" };
  return { state: "ok", detail: `${description}${timezone ? ` (${timezone})` : ""}: ${tasks.join(", then ")}` };
}
