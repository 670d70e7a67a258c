import { UsageError } from "../../model/errors.js";
import { DAY, HOUR, MINUTE, parseDuration } from "../../util/duration.js";

const MINUTES = [2, 3, 4, 5, 6, 10, 12, 15, 20, 30];
const HOURS = [2, 3, 4, 6, 8, 12];

/** Cron schedules by interval. A step restarts each hour or day, so only a step that divides it runs evenly. */
const SCHEDULES = new Map<number, string>([
  [MINUTE, "* * * * *"],
  ...MINUTES.map((step): [number, string] => [step * MINUTE, `*/${step} * * * *`]),
  [HOUR, "0 * * * *"],
  ...HOURS.map((step): [number, string] => [step * HOUR, `0 */${step} * * *`]),
  [DAY, "0 0 * * *"],
]);

export function scheduleFor(every: string): string {
  const schedule = SCHEDULES.get(parseDuration(every, "--every"));
  if (schedule !== undefined) return schedule;
  throw new UsageError(
    `cron cannot run evenly every ${/\d$/.test(every) ? `${every} seconds` : every}`,
    `Choose 1m, ${MINUTES.join("m, ")}m, 1h, ${HOURS.join("h, ")}h or 1d. For less than a minute, use jobq run --watch.`,
  );
}

/** How often a crontab line runs. Undefined for a schedule that was written by hand. */
export function intervalOf(line: string): number | undefined {
  const fields = line.trim().split(/\s+/, 5).join(" ");
  return [...SCHEDULES].find(([, schedule]) => schedule === fields)?.[0];
}
