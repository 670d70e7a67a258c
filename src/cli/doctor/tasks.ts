import { join } from "node:path";
import { MAIL_SETTINGS } from "../../mail/settings.js";
import { EMAIL_TASK, emailTask } from "../../mail/task.js";
import { isJobqError } from "../../model/errors.js";
import type { Task, Variables } from "../../model/task.js";
import type { JobQueue } from "../../queue/job-queue.js";
import type { Status } from "../../queue/status/status.js";
import { attempt, type Finding } from "./finding.js";
import { readEnvAlone } from "./settings.js";

export async function* checkTasks(queue: JobQueue, status: Status | undefined): AsyncGenerator<Finding> {
  const { tasks, settings } = queue.connection;
  for (const task of tasks.all()) {
    const isRelay = task.name === EMAIL_TASK && task.recipients !== undefined;
    if (!isRelay) yield await diagnose(`task ${task.name}`, task);
    else if (hasMailSettings(settings.variables) || (status && (await hasMail(queue, status))))
      yield await diagnose("relay", task);
    else yield noRelay(settings.envPath);
  }
}

/** For when the settings as a whole cannot be loaded: the relay needs only .env. */
export async function checkRelayAlone(home: string): Promise<Finding> {
  const envPath = join(home, ".env");
  const saved = readEnvAlone(envPath);
  if (!saved) return { check: "relay", state: "skipped", detail: `${envPath} could not be read` };
  const variables = { ...saved, ...process.env };
  if (!hasMailSettings(variables)) return noRelay(envPath);
  return diagnose("relay", emailTask({ name: EMAIL_TASK, policy: {}, home, variables }));
}

function diagnose(check: string, task: Task): Promise<Finding> {
  return attempt(check, async () => (await task.diagnose?.()) ?? "ready").finally(() => task.close?.());
}

function noRelay(envPath: string): Finding {
  return { check: "relay", state: "skipped", detail: `none is set up; to send mail, set SMTP_HOST in ${envPath}` };
}

function hasMailSettings(variables: Variables): boolean {
  return MAIL_SETTINGS.some((name) => variables[name]);
}

/** A broker cannot list what waits, but there a run that met mail has left a hold. */
async function hasMail(queue: JobQueue, { holds }: Status): Promise<boolean> {
  try {
    return (await queue.getJobs({ task: EMAIL_TASK, state: ["pending", "delayed"], limit: 1 })).length > 0;
  } catch (error) {
    if (!isJobqError(error)) throw error;
    return holds.some(({ task }) => task === EMAIL_TASK);
  }
}
