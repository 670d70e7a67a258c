import { join } from "node:path";
import { readEnvFile } from "../../config/settings.js";
import { reachable } from "../../drivers/capabilities.js";
import { EMAIL_TASK, emailTask, MAIL_SETTINGS } from "../../mail/index.js";
import { DEFAULT_ACCOUNT } from "../../model/account.js";
import type { Task, Variables } from "../../model/task.js";
import { findJobs } from "../jobs/edit.js";
import type { Status } from "../status/status.js";
import type { Connection } from "../wiring/connection.js";
import { checkAccount, checkNamedAccounts } from "./accounts.js";
import { type Finding, failure, runCheck } from "./finding.js";

export async function* checkTasks(connection: Connection, status: Status | undefined): AsyncGenerator<Finding> {
  const { tasks } = connection;
  for (const task of tasks.all()) {
    if (task === tasks.accounts.task) yield* checkMail(connection, status);
    else yield await diagnose(`task ${task.name}`, task);
  }
}

async function* checkMail(connection: Connection, status: Status | undefined): AsyncGenerator<Finding> {
  const { tasks, settings } = connection;
  const [own, ...named] = tasks.accounts.all;
  const awaited = status ? await awaitedAccounts(connection, status) : new Set<string>();
  const isNeeded = own && (hasMailSettings(settings.variables) || awaited.has(own.name));
  yield isNeeded ? await checkAccount("relay", own) : noRelay(settings.envPath);
  yield* checkNamedAccounts(named);
  for (const name of awaited) {
    const error = tasks.accounts.whyMissing(name);
    if (error) yield failure(`account ${name}`, error);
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

/** The accounts for which mail waits. Where waiting jobs cannot be listed, the evidence is a hold that a run left. */
async function awaitedAccounts(connection: Connection, { holds }: Status): Promise<Set<string>> {
  let isComplete = true;
  const names = new Set<string>();
  const listing = findJobs(await connection.scope(), { task: EMAIL_TASK, state: ["pending", "delayed"] });
  for await (const { job } of reachable(listing, () => (isComplete = false)))
    names.add(connection.tasks.accounts.nameFor(job));
  if (!isComplete && holds.some(({ task }) => task === EMAIL_TASK)) names.add(DEFAULT_ACCOUNT);
  return names;
}
