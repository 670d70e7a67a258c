import { UsageError } from "../model/errors.js";
import { MINUTE } from "./duration.js";

const ISO_TIME =
  /^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$/i;

/** A time as `isoTime` writes it. A full queue holds hundreds of thousands of these, so they have a fast path. */
const OWN_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/;

/** Unix milliseconds of an ISO 8601 time, local unless it has a zone. Undefined if it is not one. */
export function readTime(text: string): number | undefined {
  if (OWN_TIME.test(text)) {
    const time = new Date(text);
    return time.getUTCDate() === Number(text.slice(8, 10)) ? time.getTime() : undefined;
  }
  const [, year, month, day, hour = "0", minute = "00", second = "00", fraction = "", zone] =
    ISO_TIME.exec(text.trim()) ?? [];
  const wallClock = `${year}-${month}-${day}T${hour.padStart(2, "0")}:${minute}:${second}`;
  const asUtc = new Date(`${wallClock}.${fraction.padEnd(3, "0").slice(0, 3)}Z`);
  // Date rolls 30 February over into March.
  if (asUtc.getUTCDate() !== Number(day)) return undefined;
  if (zone === undefined) return writable(new Date(wallClock).getTime() + asUtc.getUTCMilliseconds());
  const [, sign = "+", hours = "0", minutes = "0"] = /([+-])(\d\d):?(\d\d)?/.exec(zone) ?? [];
  if (Number(hours) > 14 || Number(minutes) > 59) return undefined;
  return writable(asUtc.getTime() - (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * MINUTE);
}

/** Undefined if a zone's offset pushed the time outside the four-digit years, where it could not be read back. */
function writable(milliseconds: number): number | undefined {
  return OWN_TIME.test(isoTime(milliseconds)) ? milliseconds : undefined;
}

/** Unix milliseconds. `name` is the flag or option to blame. */
export function parseTime(time: Date | string, name: string): number {
  const milliseconds = readTime(time instanceof Date ? (time.toJSON() ?? "") : String(time));
  if (milliseconds !== undefined) return milliseconds;
  const ambiguous = /^\s*\d\d?[/.-]\d\d?[/.-]\d+/.test(String(time));
  throw new UsageError(
    `${name} ${JSON.stringify(String(time))} ${ambiguous ? "is ambiguous: day and month can be read either way" : "is not a valid time"}`,
    'Write it as year-month-day: "2027-04-03 09:00" in local time, or 2027-04-03T09:00+02:00 with a zone.',
  );
}

export function isoTime(milliseconds: number): string {
  return new Date(milliseconds).toISOString();
}
