// Whether anything runs the queue: a line in the crontab, or a worker that keeps the last run fresh.

import { spawnSync } from "node:child_process";
import { constants, existsSync, lstatSync, readlinkSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { type ChosenQueue, suggest } from "../../config/chosen-queue.js";
import { age, DAY, formatDuration, MINUTE, SECOND } from "../../util/duration.js";
import { systemCode } from "../../util/errors.js";
import { hasRights } from "../../util/files.js";
import { readCrontab } from "../cron/crontab.js";
import { isThisLauncher, type Launcher } from "../cron/launcher.js";
import { intervalOf, isLineOf, isWatchLine, logOf, partsOf } from "../cron/line.js";
import { WatchLock } from "../cron/watch-lock.js";
import type { Status } from "../status/status.js";
import { type Finding, failure } from "./finding.js";

/** Assumed when the crontab has no line, to allow for a system crontab or a timer that runs every five minutes. */
const ASSUMED_INTERVAL_MS = 5 * MINUTE;
const GRACE_MS = 2 * MINUTE;

const CRON_PATH = "/usr/bin:/bin";
const START_TIMEOUT_MS = 30 * SECOND;

/** `status` is undefined if the queue could not be read; then only the crontab line is checked. */
export function checkRuns(chosen: ChosenQueue, status: Status | undefined): Finding[] {
  const { cron, line, cannotStart } = checkCrontab(chosen);
  if (!status) return [cron, { check: "last run", state: "skipped", detail: "the queue could not be read" }];

  const interval = line === undefined ? ASSUMED_INTERVAL_MS : (intervalOf(line) ?? DAY);
  const lastRun = checkLastRun(chosen, status, interval + GRACE_MS, line !== undefined);
  if (cannotStart || cron.state === "ok" || lastRun.state !== "ok") return [cron, lastRun];
  // The run may have been made by hand, so the cure is still worth giving.
  const cure = `That is fine if a service runs the queue. Otherwise: ${cron.cure?.replace(/^Run: /, "")}`;
  return [{ ...cron, state: "warning", cure }, lastRun];
}

function checkCrontab(chosen: ChosenQueue): { cron: Finding; line?: string; cannotStart?: boolean } {
  let line: string | undefined;
  try {
    line = readCrontab()
      .map(String)
      .find((other) => isLineOf(chosen, other));
  } catch (error) {
    return { cron: failure("cron", error) };
  }
  const failed = (detail: string, cure: string): Finding => ({ check: "cron", state: "failed", detail, cure });
  const install = suggest("cron --install", chosen);
  if (line === undefined) return { cron: failed("the crontab has no line for this queue", `Run: ${install}`) };

  const interval = intervalOf(line);
  const watches = isWatchLine(line);
  const every = interval && interval > MINUTE ? ` --every ${formatDuration(interval)}` : "";
  const reinstall = `${install}${watches ? " --watch" : ""}${every}`;
  const fault = whyLineCannotStart(line, chosen.home);
  if (fault)
    return {
      line,
      cannotStart: true,
      cron: failed(`the line cannot start: ${fault}`, `Mend that, or run: ${reinstall}`),
    };
  const { launcher } = partsOf(line);
  if (!launcher || !isThisLauncher(launcher))
    return { line, cron: failed("the line starts another Node or another copy of jobq", `Run: ${reinstall}`) };
  const when = interval ? `every ${formatDuration(interval)}` : "on a schedule of your own";
  const detail = `installed, to ${watches ? watching(chosen, when) : `run ${when}`}`;
  return { line, cron: { check: "cron", state: "ok", detail } };
}

function watching(chosen: ChosenQueue, when: string): string {
  const { watcher } = new WatchLock(chosen);
  return `keep a watching run alive: ${watcher ? `it is ${watcher}` : `none is running, and cron starts one ${when}`}`;
}

function checkLastRun(chosen: ChosenQueue, { lastRunAt }: Status, allowed: number, hasLine: boolean): Finding {
  const check = "last run";
  const isRecent = (at: number): boolean => Date.now() - at <= allowed;
  const detail = lastRunAt === undefined ? "never" : `${age(lastRunAt)} ago`;
  if (isRecent(lastRunAt ?? 0)) return { check, state: "ok", detail };
  if (!hasLine) return { check, state: "failed", detail, cure: "Install the cron line, or start jobq run --watch." };
  const log = statSync(logOf(chosen), { throwIfNoEntry: false });
  if (lastRunAt === undefined && log?.size === 0 && isRecent(log.mtimeMs))
    return {
      check,
      state: "warning",
      detail: "none yet; the line is new",
      cure: "Check again once cron has had time to run it.",
    };
  return { check, state: "failed", detail, cure: `Check that the cron service is running, and read ${logOf(chosen)}` };
}

/**
 * A line that cannot start fails in the shell, before jobq has a chance to say so.
 * Undefined if the line can start, or if the user has changed it too much to tell.
 */
function whyLineCannotStart(line: string, home: string): string | undefined {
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
    timeout: START_TIMEOUT_MS,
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
