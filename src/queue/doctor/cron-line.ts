// Whether an installed cron line can start. If it cannot, the shell fails before jobq has a chance to say so.
import { spawnSync } from "node:child_process";
import { constants, existsSync, lstatSync, readlinkSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { systemCode } from "../../model/errors.js";
import { SECOND } from "../../util/duration.js";
import { hasRights } from "../../util/rights.js";
import type { Launcher } from "../cron/launcher.js";
import { partsOf } from "../cron/line.js";

const CRON_PATH = "/usr/bin:/bin";
const START_TIMEOUT = 30 * SECOND;

/** Undefined if the line can start, or if the user has changed it too much to tell. */
export function whyLineCannotStart(line: string, home: string): string | undefined {
  const { launcher, log } = partsOf(line);
  return (launcher && launcherFault(launcher)) ?? (log === undefined ? undefined : logFault(log, home));
}

function launcherFault({ node, jobq }: Launcher): string | undefined {
  const missing = [node, jobq].find((path) => !existsSync(path));
  if (missing !== undefined) return `${missing} does not exist`;
  const env = { PATH: CRON_PATH };
  const { error, status, signal } = spawnSync(node, [jobq, "--version"], {
    env,
    stdio: "ignore",
    timeout: START_TIMEOUT,
  });
  if (error) return systemCode(error) === "EACCES" ? `${node} is not executable` : error.message;
  return status === 0 ? undefined : `"${node} ${jobq} --version" ends with ${signal ?? `exit code ${status}`}`;
}

function logFault(log: string, home: string): string | undefined {
  if (existsSync(log))
    return hasRights(log, constants.W_OK) && !statSync(log).isDirectory()
      ? undefined
      : `its log, ${log}, cannot be written`;
  const isLink = existsSync(dirname(log)) && lstatSync(log, { throwIfNoEntry: false })?.isSymbolicLink();
  let folder = dirname(isLink ? resolve(dirname(log), readlinkSync(log)) : log);
  // The line creates the home, but no other folder.
  if (folder === home) while (!existsSync(folder)) folder = dirname(folder);
  if (!existsSync(folder)) return `the folder of its log, ${folder}, does not exist`;
  return hasRights(folder, constants.W_OK) ? undefined : `its log cannot be created in ${folder}`;
}
