import { delimiter, dirname, join } from "node:path";
import type { TaskSetup, Variables } from "../../model/task.js";

/** The build puts a `jobq` here that starts this copy with `JOBQ_NODE`, wherever either is installed. */
const OWN_COMMANDS = join(dirname(import.meta.filename), "commands");

/** Searched after the PATH, because cron's PATH lacks the first three, and there may be no PATH at all. */
export const FALLBACK_PATH = [OWN_COMMANDS, dirname(process.execPath), "/usr/local/bin", "/usr/bin", "/bin"];

/** Any variable but the settings that no task sees. Each of those is the start of a name, so it covers NAME_FILE too. */
export const TASK_VARIABLE = /^(?!SMTP_|BOUNCE_IMAP_|JOBQ_LISTEN_PASS|JOBQ_WEB_TOKEN)/;

/** The environment of a task's programs. `JOBQ_HOME` lets them queue further jobs in the same home. */
export function taskEnvironment({ variables, home }: TaskSetup): Variables {
  const inherited = Object.entries(variables).filter(([name]) => TASK_VARIABLE.test(name));
  const folders = new Set([...(variables.PATH ? variables.PATH.split(delimiter) : []), ...FALLBACK_PATH]);
  return {
    ...Object.fromEntries(inherited),
    PATH: [...folders].join(delimiter),
    JOBQ_HOME: home,
    JOBQ_NODE: process.execPath,
  };
}
