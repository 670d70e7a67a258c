// A schedule as config.json defines it, and the note in which runs keep its state.

import { hostname } from "node:os";
import { namesPhpClass } from "../../codec/laravel.js";
import { readSchedule, type ScheduleSettings } from "../../config/schedules.js";
import { connectionConfig, type Settings } from "../../config/settings.js";
import { CLOCK_TOLERANCE } from "../../model/clock.js";
import type { JobRecord } from "../../model/job.js";
import { InputError, isJobqError, SettingsError } from "../../util/errors.js";
import { isObject } from "../../util/objects.js";
import type { Note, Notes } from "../../worker/notes.js";
import { draftJob } from "../add/draft.js";
import { Job } from "../job.js";
import type { AddedJob } from "../run/added-job.js";
import type { Connection } from "../wiring/connection.js";

/** A connection, with the settings and tasks that a watching run may have reloaded since it was opened. */
export type Setup = Pick<Connection, "config" | "capabilities" | "settings" | "tasks">;

export const SCHEDULE_NOTE = "schedule:";

/** What runs share about a schedule. Times are Unix milliseconds. */
export interface ScheduleNote {
  /** The expression and zone from which `nextAt` was worked out, and when that was. */
  readonly timing: string;
  readonly plannedAt: number;
  /** Kept so that a run with nothing due need not read the expression. Absent after the last occurrence. */
  readonly nextAt?: number;
  /** The home that first saw the schedule. Machines in other zones use its zone, or each would fire at its own 02:00. */
  readonly owner: string;
  readonly ownerZone?: string;
  /** An occurrence whose job may not be stored yet. See `newKey`. */
  readonly adding?: { readonly key: string; readonly dueAt: number };
  /** The latest job, after any earlier ones that were still under way when a user asked for it. */
  readonly jobs?: readonly AddedJob[];
  /** The latest occurrence that added no job. */
  readonly skippedAt?: number;
}

/** Runs `read`, and reports what it finds wrong as a fault in this schedule's settings. */
export function inSchedule<T>({ configPath }: Settings, name: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!isJobqError(error)) throw error;
    const fault = error.message.includes(`schedules.${name}`) ? error.message : `schedules.${name}: ${error.message}`;
    const advice = ["This schedule adds no job until that is corrected. Nothing else is affected."];
    if (error.message.startsWith("schedules.") && error.advice) advice.unshift(error.advice);
    throw new SettingsError(`${configPath}: ${fault}`, advice.join(" "), { cause: error });
  }
}

/** Checks all but the expression and the zone, which are slow to read. Throws a SettingsError. */
export function checkedSchedule(setup: Setup, name: string): ScheduleSettings {
  const { settings, tasks, capabilities } = setup;
  return inSchedule(settings, name, () => {
    const schedule = readSchedule(settings, name);
    if (schedule.connection !== undefined) connectionConfig(settings, schedule.connection);
    if (!belongsHere(setup, name)) return schedule;
    const isKnown = (task: string): boolean =>
      tasks.find(task) !== undefined || (capabilities.sharesWithLaravel && namesPhpClass(task));
    const unknown = [schedule.task, ...schedule.then].find((task) => !isKnown(task));
    if (unknown !== undefined) throw new InputError(tasks.whyUnknown(unknown).message);
    jobOf(schedule, setup);
    return schedule;
  });
}

export function jobOf({ name, task, data, then, queue }: ScheduleSettings, setup: Setup, key?: string): JobRecord {
  return { ...draftJob(Job.fromJson(task, data), { then, queue, key }, setup), scheduledBy: name };
}

export function namedConnection({ schedules }: Settings, name: string): string | undefined {
  const schedule = schedules.get(name);
  return isObject(schedule) && typeof schedule.connection === "string" ? schedule.connection : undefined;
}

/** False only if the schedule names another connection. `keeper.ts` places a schedule that names none. */
export function belongsHere({ config, settings }: Setup, name: string): boolean {
  const connection = namedConnection(settings, name);
  if (connection === undefined) return true;
  if (config.name !== connection) return false;
  return config.path === connectionConfig({ ...settings, file: settings.usual.file }, connection).path;
}

export function scheduleNote(notes: Notes, name: string): Note<ScheduleNote> {
  return notes.named(SCHEDULE_NOTE + name);
}

export function timingOf({ cron, timezone }: ScheduleSettings): string {
  return timezone === undefined ? cron : `${cron} in ${timezone}`;
}

export function ownerName({ home }: Settings): string {
  return `${hostname()}:${home}`;
}

/** Whether `nextAt` can be relied on: the expression is the same, and the clock was not ahead when it was planned. */
export function isPlanned(note: ScheduleNote | undefined, schedule: ScheduleSettings, now: number): boolean {
  return note?.timing === timingOf(schedule) && note.plannedAt <= now + CLOCK_TOLERANCE;
}

/** Undefined stands for this machine's zone. */
export function zoneOf(
  schedule: ScheduleSettings,
  note: ScheduleNote | undefined,
  settings: Settings,
): string | undefined {
  return schedule.timezone ?? (note?.owner === ownerName(settings) ? undefined : note?.ownerZone);
}
