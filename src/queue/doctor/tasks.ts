import { join } from "node:path";
import { readEnvFile } from "../../config/settings.js";
import { reachable } from "../../drivers/capabilities.js";
import { EMAIL_TASK, emailTask, MAIL_SETTINGS } from "../../mail/index.js";
import type { Task, Variables } from "../../model/task.js";
import { findJobs } from "../jobs/edit.js";
import type { Status } from "../status/status.js";
import type { Connection } from "../wiring/connection.js";
import { type Finding, runCheck } from "./finding.js";

export async function* checkTasks(connection: Connection, status: Status | undefined): AsyncGenerator<Finding> {
  const { tasks, settings } = connection;
  for (const task of tasks.all()) {
    const isRelay = task.name === EMAIL_TASK && task.recipients !== undefined;
    if (!isRelay) yield await diagnose(`task ${task.name}`, task);
    else if (hasMailSettings(settings.variables) || (status && (await hasMail(connection, status))))
      yield await diagnose("relay", task);
    else yield noRelay(settings.envPath);
  }
}

/** For when the settings as a whole cannot be loaded: the relay needs only .env. */
export async function checkRelayAlone(home: string): Promise<Finding> {
  const envPath = join(home, ".env");
  let variables: Variables;
  try {
    variables = { ...readEnvFile(envPath), ...process.env };
  } catch {
    return { check: "relay", state: "skipped", detail: `${envPath} could not be read` };
  }
  if (!hasMailSettings(variables)) return noRelay(envPath);
  return diagnose("relay", emailTask({ name: EMAIL_TASK, policy: {}, home, variables }));
}

function diagnose(check: string, task: Task): Promise<Finding> {
  return runCheck(check, async () => (await task.diagnose?.()) ?? "ready").finally(() => task.close?.());
}

function noRelay(envPath: string): Finding {
  return { check: "relay", state: "skipped", detail: `none is set up; to send mail, set SMTP_HOST in ${envPath}` };
}

function hasMailSettings(variables: Variables): boolean {
  return MAIL_SETTINGS.some((name) => variables[name]);
}

/** Whether any mail waits. Where waiting jobs cannot be listed, the evidence is a hold that a run left on mail. */
async function hasMail(connection: Connection, { holds }: Status): Promise<boolean> {
  let isComplete = true;
  const listing = findJobs(await connection.scope(), { task: EMAIL_TASK, state: ["pending", "delayed"] });
  for await (const _ of reachable(listing, () => (isComplete = false))) return true;
  return !isComplete && holds.some(({ task }) => task === EMAIL_TASK);
}
