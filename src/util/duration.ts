import { UsageError } from "./errors.js";
import { plural } from "./text.js";

/** `250ms`, `90s`, `10m`, `2h`, `7d` or `1w`, or several, largest first: `1h30m`. A bare number is seconds. */
export type Duration = string | number;

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** Timers fire at once when given more than this. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

const LONGEST = 36_500 * DAY;
const UNITS: Record<string, number> = { ms: 1, s: SECOND, m: MINUTE, h: HOUR, d: DAY, w: 7 * DAY };
const PART = /(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w) ?/gy;

/** Milliseconds, or undefined for anything that is not a duration. */
export function readDuration(duration: unknown): number | undefined {
  if (typeof duration !== "string" && typeof duration !== "number") return undefined;
  const written = String(duration).trim();
  const text = /^[\d.]+$/.test(written) ? `${written}s` : written;
  let [total, read, previousUnit] = [0, 0, Number.POSITIVE_INFINITY];
  for (const [part, amount, name = ""] of text.matchAll(PART)) {
    const unit = UNITS[name] as number;
    // "1m1h" or "5m5m" is more likely a slip than a sum.
    if (unit >= previousUnit) return undefined;
    total += Number(amount) * unit;
    read += part.length;
    previousUnit = unit;
  }
  return read > 0 && read === text.length && total <= LONGEST ? Math.round(total) : undefined;
}

/** Milliseconds. `name` is the flag or option to blame. */
export function parseDuration(duration: Duration, name: string): number {
  const milliseconds = readDuration(duration);
  if (milliseconds !== undefined) return milliseconds;
  throw new UsageError(`${name} must be a duration such as 90s, 10m, 2h or 7d, not ${JSON.stringify(duration)}`);
}

/** For people: rounded to a single unit. */
export function formatDuration(milliseconds: number): string {
  if (milliseconds < SECOND) return `${Math.round(milliseconds)}ms`;
  if (milliseconds < MINUTE) return `${Math.round(milliseconds / SECOND)}s`;
  if (milliseconds < HOUR) return `${Math.round(milliseconds / MINUTE)}m`;
  return milliseconds < 2 * DAY ? `${Math.round(milliseconds / HOUR)}h` : `${Math.round(milliseconds / DAY)}d`;
}

/** As `formatDuration`, in whole words. */
export function lengthOfTime(milliseconds: number): string {
  if (milliseconds < MINUTE) return plural(Math.round(milliseconds / SECOND), "second");
  if (milliseconds < 59.5 * MINUTE) return plural(Math.round(milliseconds / MINUTE), "minute");
  return milliseconds < 36 * HOUR
    ? plural(Math.round(milliseconds / HOUR), "hour")
    : plural(Math.round(milliseconds / DAY), "day");
}

/** As a setting would be written: in the largest unit that needs no rounding. */
export function exactDuration(milliseconds: number): string {
  const [name, unit] = Object.entries(UNITS).findLast(([, length]) => milliseconds % length === 0) ?? ["ms", 1];
  return `${milliseconds / unit}${name}`;
}

/** How long ago a time was, for people. */
export function age(at: number): string {
  return formatDuration(Math.max(0, Date.now() - at));
}

/** Milliseconds since the process started. Setting the system's clock does not move them. */
export function monotonic(): number {
  return process.uptime() * SECOND;
}
