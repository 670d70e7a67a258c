// What a cron expression means. An idle run never loads this file, since a time zone alone costs it a third of its time.
import { Cron, CronPattern } from "croner";
import type { ScheduleSettings } from "../../config/schedules.js";
import { InputError, messageOf } from "../../model/errors.js";
import { probablyMeant } from "../../util/nearest.js";

/** Gives the first occurrence after a time, or undefined if there is no more. */
export type NextTime = (after: number) => number | undefined;

const EXAMPLE = 'It has five fields: minute, hour, day, month and weekday. "0 2 * * *" is 02:00 each day.';

/** With no `zone`, times are this machine's. Throws an InputError that names the schedule. */
export function timesOf({ name, cron }: ScheduleSettings, zone: string | undefined): NextTime {
  if (zone !== undefined) checkZone(name, zone);
  const wrong = (why: string): InputError => new InputError(`schedules.${name}.cron "${cron}" ${why}`, EXAMPLE);
  let times: Cron;
  try {
    // By itself, Cron would take a date for a single occurrence.
    new CronPattern(cron);
    times = new Cron(cron, { timezone: zone });
  } catch (error) {
    throw wrong(`is not a cron expression: ${messageOf(error).replace(/^CronPattern: /, "")}`);
  }
  const next: NextTime = (after) => times.nextRun(new Date(after))?.getTime();
  if (next(0) === undefined) throw wrong("names a day that never comes");
  return next;
}

export function machineZone(): string | undefined {
  const { timeZone } = new Intl.DateTimeFormat().resolvedOptions();
  return timeZone === "Etc/Unknown" ? undefined : timeZone;
}

function checkZone(name: string, zone: string): void {
  try {
    new Intl.DateTimeFormat("en", { timeZone: zone });
  } catch {
    const meant = probablyMeant(zone, Intl.supportedValuesOf("timeZone"));
    throw new InputError(
      `schedules.${name}.timezone "${zone}" is not a time zone${meant ? `; the nearest is "${meant}"` : ""}`,
      "Give a name such as Europe/Berlin or UTC.",
    );
  }
}
