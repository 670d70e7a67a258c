import { reportsSuccess } from "../../config/schedules.js";
import { MINUTE } from "../../util/duration.js";
import { mailData } from "../notices/mail.js";
import { describeOverdue, readSchedules, type Schedule } from "../schedules/overview.js";
import type { Connection } from "../wiring/connection.js";
import { EMAIL_TASK } from "../wiring/tasks.js";
import { type Finding, runCheck } from "./finding.js";

const OVERDUE_AFTER = 5 * MINUTE;

export async function* checkSchedules(connection: Connection): AsyncGenerator<Finding> {
  if (connection.settings.schedules.size === 0) return;
  for (const schedule of await readSchedules(connection))
    yield { check: `schedule ${schedule.name}`, ...checkSchedule(schedule) };
}

/** `notify.command` is checked with the tasks. */
export async function* checkNotify({ settings, tasks }: Connection): AsyncGenerator<Finding> {
  const { notify, schedules, configPath } = settings;
  const to = notify?.to;
  if (to) {
    yield await runCheck("notify", () => {
      tasks.find(EMAIL_TASK)?.check?.(mailData(to, { subject: "-", text: "-" }));
      return `failures are mailed to ${to.join(", ")}`;
    });
  }
  const wantsSuccess =
    [...settings.tasks.values()].some((task) => task.notify) ||
    [...schedules.keys()].some((name) => reportsSuccess(settings, name));
  if (wantsSuccess && !notify) {
    const cure = `Add "notify": { "to": "ADDRESS" } at the top level of ${configPath}`;
    yield { check: "notify", state: "warning", detail: '"notify": "always" is set, but there is nobody to tell', cure };
  }
}

function checkSchedule(schedule: Schedule): Omit<Finding, "check"> {
  const { error, elsewhere, description, timezone, tasks = [] } = schedule;
  if (error) return { state: "failed", detail: error.message, cure: error.advice };
  if (elsewhere) {
    const cure = `Runs on this queue leave it alone. To have it here, set its "connection" in config.json.`;
    return { state: "warning", detail: `it is served by runs on "${elsewhere}"`, cure };
  }
  const overdue = describeOverdue(schedule, OVERDUE_AFTER);
  if (overdue) return { state: "failed", detail: overdue, cure: "See that cron starts jobq run: jobq cron --install" };
  return { state: "ok", detail: `${description}${timezone ? ` (${timezone})` : ""}: ${tasks.join(", then ")}` };
}
