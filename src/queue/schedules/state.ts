// What runs share about a schedule. Times are Unix milliseconds.

import { hostname } from "node:os";
import type { ScheduleSettings } from "../../config/schedules.js";
import type { Settings } from "../../config/settings.js";
import { CLOCK_TOLERANCE } from "../../model/clock.js";
import type { Driver } from "../../model/driver.js";
import type { AddedJob } from "../run/added-job.js";
import { Note } from "../run/note.js";

export const SCHEDULE_NOTE = "schedule:";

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

export function scheduleNote(driver: Driver, name: string, texts: ReadonlyMap<string, string>): Note<ScheduleNote> {
  return new Note(driver, SCHEDULE_NOTE + name, texts);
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
