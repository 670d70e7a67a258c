import { resolve } from "node:path";
import { dataAsJson } from "../../codec/data.js";
import type { JobRecord } from "../../model/job.js";
import { AD_HOC_TASK, isAdHocTask } from "../../tasks/command/ad-hoc.js";
import { SettingsError, UsageError } from "../../util/errors.js";
import type { Connection } from "../connection/connection.js";
import { type AddOptions, draftJob } from "./draft.js";

export interface CommandOptions extends AddOptions {
  /** The folder to run it in. Default: the current one. */
  cwd?: string;
}

/** The refusals here only spare the user a job that would fail. What protects a queue is the run's own setting. */
export function draftCommand(
  command: readonly string[],
  { cwd = "", ...options }: CommandOptions,
  to: Connection,
): JobRecord {
  if (!Array.isArray(command)) throw new UsageError('a command is a list, such as ["tar", "czf", "site.tgz", "site"]');
  const { allowCommands, configPath, untrustedConfigError, tasks } = to.settings;
  if (!allowCommands) throw to.tasks.whyUnknown(AD_HOC_TASK);
  if (untrustedConfigError) throw untrustedConfigError;
  if ([...tasks].some(([name, task]) => isAdHocTask(name) && (task.command ?? task.module))) {
    throw new SettingsError(
      `${configPath} has a task of its own named "${AD_HOC_TASK}", which is the name of ad hoc commands`,
      "Nothing was queued. Rename that task.",
    );
  }
  return draftJob(
    AD_HOC_TASK,
    dataAsJson(AD_HOC_TASK, { command, cwd: resolve(cwd), path: process.env.PATH }),
    options,
    to,
  );
}
