// The times of a cron expression. An idle run never loads this file, since a time zone alone would cost it a third of
// its time.

import { Cron, CronPattern } from "croner";
import { DAY, MINUTE, SECOND } from "../util/duration.js";
import { InputError, messageOf } from "../util/errors.js";
import { probablyMeant } from "../util/nearest.js";
import { wallClock } from "../util/time.js";

/** Gives the first occurrence after a time, or undefined if there is no more. */
export type NextTime = (after: number) => number | undefined;

const EXAMPLE = 'It has five fields: minute, hour, day, month and weekday. "0 2 * * *" is 02:00 each day.';

/** How many values the minute, hour, day, month and weekday can have. */
const FIELD_SIZES = [60, 24, 31, 12, 7];
const [MINUTE_FIELD, HOUR_FIELD, DAY_FIELD, WEEKDAY_FIELD] = [0, 1, 2, 4];

/** cronstrue adds ", every day" and the like, which helps in "At 02:00, every day" but not after "Every 5 minutes". */
const NEEDLESS_WORDS = /(?<=^Every [^,]*)(, every (minute|hour|day))+$/;

/** With no `zone`, times are this machine's. Throws an InputError. */
export function timesOf(cron: string, zone: string | undefined): NextTime {
  if (zone !== undefined) checkZone(zone);
  const wrong = (why: string): InputError => new InputError(`"${cron}" ${why}`, EXAMPLE);
  const { pattern, needsBothDays } = normalised(cron);
  // Amazon's six fields end in a year, and would be read here as starting with seconds.
  if (pattern.includes("?")) throw wrong('has a "?" outside its day and weekday');
  // As in cron, a line is for fixed times of day unless its minute or its hour starts with "*". Any other line follows the
  // clocks, so it runs in both passes of a repeated hour and not in a skipped one.
  const isFixedTime = !isWildcard(cron, MINUTE_FIELD) && !isWildcard(cron, HOUR_FIELD);
  let times: Cron;
  try {
    // By itself, Cron would take a date for a single occurrence.
    new CronPattern(pattern);
    times = new Cron(pattern, { ...(isFixedTime ? { utcOffset: 0 } : { timezone: zone }), domAndDow: needsBothDays });
  } catch (error) {
    throw wrong(`is not a cron expression: ${messageOf(error).replace(/^CronPattern: |\.$/g, "")}`);
  }
  const nextMatch: NextTime = (after) => times.nextRun(new Date(after))?.getTime();
  const next = isFixedTime ? onceEach(nextMatch, zone) : nextMatch;
  if (next(0) === undefined) throw wrong("names a day that never comes");
  return next;
}

/** Such as "At 02:00, every day". */
export async function inWords(cron: string): Promise<string> {
  const { default: cronstrue } = await import("cronstrue");
  const { pattern, needsBothDays } = normalised(cron);
  try {
    const words = cronstrue.toString(pattern, {
      use24HourTimeFormat: true,
      verbose: true,
      logicalAndDayFields: needsBothDays,
    });
    return words.replace(NEEDLESS_WORDS, "");
  } catch {
    // The expression is valid, so it can stand for itself.
    return cron;
  }
}

/** Whether the expression names its hours. Only then is an occurrence tied to a time of day, and not to an interval. */
export function hasFixedHours(cron: string): boolean {
  return !isWildcard(cron, HOUR_FIELD);
}

/** The moment at which clocks in the zone `to` show what those in `from` show at `at`. */
export function sameTimeOfDay(at: number, from: string, to: string): number {
  return whenClocksReach(readingAt(at, from), to);
}

export function machineZone(): string | undefined {
  const { timeZone } = new Intl.DateTimeFormat().resolvedOptions();
  return timeZone === "Etc/Unknown" ? undefined : timeZone;
}

/**
 * Turns readings of a clock into moments: a repeated time occurs the first time, and a skipped one as the clocks jump.
 * croner's own `fixedTimeRule` leaves out steps, such as `0-23/2`, and loses a time that is skipped just before midnight.
 */
function onceEach(nextReading: NextTime, zone: string | undefined): NextTime {
  return (after) => {
    for (let reading = nextReading(readingAt(after, zone)); reading !== undefined; reading = nextReading(reading)) {
      const at = whenClocksReach(reading, zone);
      if (at > after) return at;
    }
    return undefined;
  };
}

/** What the zone's clocks show at this moment, as the moment at which clocks in UTC show the same. */
function readingAt(at: number, zone: string | undefined): number {
  // Date knows the machine's zone, and spares a run the loading of Intl.
  return zone === undefined ? at - new Date(at).getTimezoneOffset() * MINUTE : Date.parse(`${wallClock(at, zone)}Z`);
}

/** The first moment at which the zone's clocks show this reading, or jump past it. */
function whenClocksReach(reading: number, zone: string | undefined): number {
  const byOffsetAt = (at: number): number => reading - (readingAt(at, zone) - at);
  const byOldOffset = byOffsetAt(reading - DAY);
  if (readingAt(byOldOffset, zone) === reading) return byOldOffset;
  const byNewOffset = byOffsetAt(reading + DAY);
  if (readingAt(byNewOffset, zone) === reading) return byNewOffset;
  // The reading is skipped, and the jump lies between the two.
  let [before, after] = [byNewOffset, byOldOffset];
  while (after - before > SECOND) {
    const middle = before + Math.floor((after - before) / SECOND / 2) * SECOND;
    if (readingAt(middle, zone) < reading) before = middle;
    else after = middle;
  }
  return after;
}

function isWildcard(cron: string, field: number): boolean {
  const fields = cron.replace(/^@hourly$/i, "0 * * * *").split(" ");
  return fields[minuteIndex(fields) + field]?.startsWith("*") ?? false;
}

/**
 * Spells out what cron accepts and croner does not: whole names, and a step beyond its field. In cron, a day or a
 * weekday that starts with `*` makes both count. Otherwise either is enough.
 */
function normalised(cron: string): { pattern: string; needsBothDays: boolean } {
  const given = cron.split(" ");
  const first = minuteIndex(given);
  const fields = given.map((field, index) => {
    const size = FIELD_SIZES[index - first];
    if (size === undefined || field.startsWith("@")) return field;
    if (field === "?" && [DAY_FIELD, WEEKDAY_FIELD].includes(index - first)) return "*";
    return field
      .replace(/\b(sun|mon|tue|wed|thu|fri|sat)[a-z]*day\b/gi, "$1")
      .replace(/\b(jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)[a-z]{1,6}\b/gi, "$1")
      .replace(/(?<=\/)\d+/g, (step) => String(Math.min(Number(step), size)));
  });
  const needsBothDays = [DAY_FIELD, WEEKDAY_FIELD].some((index) => fields[first + index]?.startsWith("*"));
  // "On Sunday" is clearer than "every 7 days of the week".
  if (fields[first + WEEKDAY_FIELD] === "*/7") fields[first + WEEKDAY_FIELD] = "0";
  return { pattern: fields.join(" "), needsBothDays };
}

/** A sixth field goes in front, and is seconds. */
function minuteIndex(fields: readonly string[]): number {
  return fields.length > FIELD_SIZES.length ? 1 : 0;
}

function checkZone(zone: string): void {
  try {
    new Intl.DateTimeFormat("en", { timeZone: zone });
  } catch {
    const meant = probablyMeant(zone, Intl.supportedValuesOf("timeZone"));
    throw new InputError(
      `"${zone}" is not a time zone${meant ? `; the nearest is "${meant}"` : ""}`,
      "Give a name such as Europe/Berlin or UTC.",
    );
  }
}
