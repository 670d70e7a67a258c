import { chosenQueue, suggest } from "../config/chosen-queue.js";
import { loadSettings } from "../config/settings.js";
import { isJobqError } from "../model/errors.js";
import { replaceLine } from "../queue/cron/install.js";
import { scheduleFor } from "../queue/cron/interval.js";
import { cronLine, logOf } from "../queue/cron/line.js";
import { checkEnvironment } from "../queue/doctor/settings.js";
import { JobQueue } from "../queue/job-queue.js";
import { printable } from "../util/text.js";
import type { QueueFlags } from "./command.js";
import { createPrivately } from "./init/files.js";
import { complain, print, printJson } from "./output/streams.js";

export interface CronFlags {
  install?: boolean;
  remove?: boolean;
  watch?: boolean;
  every: string;
  json?: boolean;
}

export async function cron(queueFlags: QueueFlags, flags: CronFlags): Promise<void> {
  if (flags.remove) return remove(queueFlags, flags);
  const schedule = scheduleFor(flags.every);
  const { settings, config } = new JobQueue(queueFlags).connection;
  const chosen = chosenQueue(queueFlags);
  const line = cronLine(schedule, chosen, flags.watch);
  const log = logOf(chosen);
  const environment = checkEnvironment(settings, config.name);
  if (environment.state === "failed") complain(`warning: ${environment.detail}`, environment.cure);
  if (!flags.install) return flags.json ? printJson({ line, log }) : print(line);

  // The log's age tells the doctor how long cron has had to make a first run.
  await createPrivately(log, "");
  const changed = replaceLine(chosen, line);
  if (flags.json) return printJson({ line, log, changed });
  print(`${changed ? "Installed" : "Already installed"} in the crontab:\n${line}`);
  print(printable(`The log is ${log}. To see that cron runs it: ${suggest("doctor", chosen)}`));
}

function remove(queueFlags: QueueFlags, { json }: CronFlags): void {
  try {
    loadSettings(queueFlags);
  } catch (error) {
    // Broken settings are no reason to keep the line, but flags that make no sense could pick the wrong one.
    if (!isJobqError(error) || error.code === "USAGE") throw error;
  }
  const changed = replaceLine(chosenQueue(queueFlags), undefined);
  if (json) printJson({ changed });
  else
    print(changed ? "Removed this queue's line from the crontab" : "The crontab has no line of jobq's for this queue");
}
