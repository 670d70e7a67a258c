// Whether anything runs the queue: a line in the crontab, or a worker that keeps the last run fresh.
import { statSync } from "node:fs";
import { type ChosenQueue, suggest } from "../../config/chosen-queue.js";
import { age, DAY, formatDuration, MINUTE } from "../../util/duration.js";
import { readCrontab } from "../cron/crontab.js";
import { intervalOf } from "../cron/interval.js";
import { isThisLauncher } from "../cron/launcher.js";
import { isLineOf, isWatchLine, logOf, partsOf } from "../cron/line.js";
import { WatchLock } from "../cron/watch-lock.js";
import type { Status } from "../status/status.js";
import { whyLineCannotStart } from "./cron-line.js";
import { type Finding, failure } from "./finding.js";

/** Assumed when the crontab has no line, to allow for a system crontab or a timer that runs every five minutes. */
const USUAL_INTERVAL = 5 * MINUTE;
const GRACE = 2 * MINUTE;

/** `status` is undefined if the queue could not be read; then only the crontab line is checked. */
export function checkRuns(chosen: ChosenQueue, status: Status | undefined): Finding[] {
  const install = `Run: ${suggest("cron --install", chosen)}`;
  let line: string | undefined;
  let cron: Finding = {
    check: "cron",
    state: "failed",
    detail: "the crontab has no line for this queue",
    cure: install,
  };
  try {
    line = readCrontab()
      .map(String)
      .find((other) => isLineOf(chosen, other));
  } catch (error) {
    cron = failure("cron", error);
  }
  const interval = line === undefined ? USUAL_INTERVAL : intervalOf(line);
  const every = line !== undefined && interval && interval > MINUTE ? ` --every ${formatDuration(interval)}` : "";
  const watches = line !== undefined && isWatchLine(line);
  const sameFlags = watches ? ` --watch${every}` : every;
  const fault = line && whyLineCannotStart(line, chosen.home);
  const launcher = line && partsOf(line).launcher;
  if (fault) {
    cron = {
      ...cron,
      detail: `the line cannot start: ${fault}`,
      cure: `Mend that, or run: ${suggest("cron --install", chosen)}${sameFlags}`,
    };
  } else if (launcher && isThisLauncher(launcher)) {
    const when = interval ? `every ${formatDuration(interval)}` : "on a schedule of your own";
    cron = { check: "cron", state: "ok", detail: `installed, to ${watches ? watching(chosen, when) : `run ${when}`}` };
  } else if (line !== undefined) {
    cron = { ...cron, detail: "the line starts another Node or another copy of jobq", cure: install + sameFlags };
  }
  if (!status) return [cron, { check: "last run", state: "skipped", detail: "the queue could not be read" }];

  const lastRun = checkLastRun(chosen, status, (interval ?? DAY) + GRACE, line !== undefined);
  if (fault || cron.state === "ok" || lastRun.state !== "ok") return [cron, lastRun];
  // The run may have been made by hand, so the cure is still worth giving.
  const cure = `That is fine if a service runs the queue. Otherwise: ${cron.cure?.replace(/^Run: /, "")}`;
  return [{ ...cron, state: "warning", cure }, lastRun];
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
