// The schedules as users see them. Nothing here but `runSchedule` changes anything.

import { statSync } from "node:fs";
import { isJobqError, UsageError } from "../../util/errors.js";
import { nearestOrAll } from "../../util/nearest.js";
import { Notes } from "../../worker/notes.js";
import type { Chain } from "../jobs/chain.js";
import { chainOfAdded } from "../run/added-job.js";
import type { Connection } from "../wiring/connection.js";
import {
  belongsHere,
  checkedSchedule,
  inSchedule,
  isPlanned,
  type ScheduleNote,
  scheduleNote,
  zoneOf,
} from "./definition.js";
import { otherKeeper } from "./keeper.js";
import { machineZone, Occurrences, timesOf } from "./occurrences.js";

/** cronstrue adds ", every day" and the like, which helps in "At 02:00, every day" but not after "Every 5 minutes". */
const NEEDLESS_WORDS = /(?<=^Every [^,]*)(, every (minute|hour|day))+$/;

/** Times are Unix milliseconds. A schedule with an `error` has no other field but its name. */
export interface Schedule {
  readonly name: string;
  readonly error?: { readonly message: string; readonly advice?: string };
  readonly cron?: string;
  /** Such as "At 02:00, every day". */
  readonly description?: string;
  readonly timezone?: string;
  /** The steps, first to last. */
  readonly tasks?: readonly string[];
  /** The connection or the queue file that serves the schedule, if it is another. Only that one knows its last and next times. */
  readonly elsewhere?: string;
  /** It is in the past while an occurrence waits for a run to add it. */
  readonly nextAt?: number;
  /** The latest job. `chain` is absent once the job is neither stored nor in the history. */
  readonly last?: { readonly id: string; readonly addedAt: number; readonly chain?: Chain };
  /** An occurrence that added no job, since the latest that did. */
  readonly skippedAt?: number;
}

export async function readSchedules(connection: Connection): Promise<Schedule[]> {
  const driver = await connection.driver();
  const notes = await Notes.read(driver);
  const { default: cronstrue } = await import("cronstrue");
  const schedules: Schedule[] = [];
  for (const name of connection.settings.schedules.keys()) {
    const note = scheduleNote(notes, name).value;
    const plan = await planOf(connection, name, note);
    if (plan.cron === undefined) {
      schedules.push(plan);
      continue;
    }
    let description = plan.cron;
    try {
      description = cronstrue
        .toString(plan.cron, { use24HourTimeFormat: true, verbose: true })
        .replace(NEEDLESS_WORDS, "");
    } catch {
      // The expression is valid, so it can stand for itself.
    }
    const job = plan.elsewhere === undefined ? note?.jobs?.at(-1) : undefined;
    const chain = job && (await chainOfAdded(driver, job, connection.config.keepHistory));
    const skippedAt = !plan.elsewhere && (note?.skippedAt ?? 0) > (job?.addedAt ?? 0) ? note?.skippedAt : undefined;
    schedules.push({ ...plan, description, last: job && { id: job.id, addedAt: job.addedAt, chain }, skippedAt });
  }
  return schedules;
}

export async function runSchedule(connection: Connection, name: string): Promise<string> {
  const { settings } = connection;
  const names = [...settings.schedules.keys()];
  if (!names.includes(name)) {
    const others = names.length > 0 ? nearestOrAll(String(name), names) : `${settings.configPath} has none`;
    throw new UsageError(`there is no schedule "${name}"; ${others}`, "Nothing was queued.");
  }
  const driver = await connection.driver();
  const schedule = checkedSchedule(connection, name);
  const note = scheduleNote(await Notes.read(driver), name);
  return new Occurrences(schedule, note, connection, driver).addNow();
}

async function planOf(connection: Connection, name: string, note: ScheduleNote | undefined): Promise<Schedule> {
  const { settings } = connection;
  try {
    const schedule = checkedSchedule(connection, name);
    const zone = zoneOf(schedule, note, settings);
    const next = inSchedule(settings, name, () => timesOf(schedule, zone));
    const { cron, task, then } = schedule;
    const plan = { name, cron, timezone: zone ?? machineZone(), tasks: [task, ...then] };
    const elsewhere = belongsHere(connection, name) ? await otherKeeper(connection, name) : schedule.connection;
    if (elsewhere !== undefined) return { ...plan, elsewhere };
    const now = Date.now();
    if (isPlanned(note, schedule, now)) return { ...plan, nextAt: note?.adding?.dueAt ?? note?.nextAt };
    // No run has planned this version of the schedule. Count from when it was saved, so that it can become overdue.
    const savedAt = statSync(settings.configPath, { throwIfNoEntry: false })?.mtimeMs ?? now;
    return { ...plan, nextAt: next(Math.min(savedAt, now)) };
  } catch (error) {
    if (!isJobqError(error, "SETTINGS")) throw error;
    return { name, error: { message: error.message, advice: error.advice } };
  }
}
