import { describe, expect, onTestFinished, test, vi } from "vitest";
import { inWords, timesOf } from "../../src/schedules/expression.js";

const MONTHS = ["", "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const FIELDS: [low: number, high: number, names?: string[]][] = [
  [0, 59],
  [0, 23],
  [1, 31],
  [1, 12, MONTHS],
  [0, 7, WEEKDAYS],
];
const [MINUTE, DAY] = [60_000, 86_400_000];

/** The values of one field, by crontab(5). */
function valuesOf(field: string, [low, high, names = []]: (typeof FIELDS)[number]) {
  const number = (word: string) => (/^\d/.test(word) ? Number(word) : names.indexOf(word.toLowerCase()));
  const values = new Set<number>();
  for (const item of field.split(",")) {
    const [range, step = "1"] = item.split("/");
    const [first, last = first] = range === "*" ? [low, high] : range.split("-").map(number);
    for (let value = first; value <= last; value += Number(step)) values.add(value);
  }
  return values;
}

/** The first minutes after `from` at which cron would run the line, in UTC. */
function cronTimes(expression: string, from: number, count: number) {
  const fields = expression.split(" ");
  const [minutes, hours, days, months, weekdays] = fields.map((field, index) => valuesOf(field, FIELDS[index]));
  const times: number[] = [];
  for (let day = from - (from % DAY); day < from + 30 * 366 * DAY; day += DAY) {
    const date = new Date(day);
    const isDay = days.has(date.getUTCDate());
    const isWeekday = weekdays.has(date.getUTCDay()) || (date.getUTCDay() === 0 && weekdays.has(7));
    const isEitherEnough = !fields[2].startsWith("*") && !fields[4].startsWith("*");
    if (!months.has(date.getUTCMonth() + 1) || !(isEitherEnough ? isDay || isWeekday : isDay && isWeekday)) continue;
    for (let minute = 0; minute < 1440; minute++) {
      const at = day + minute * MINUTE;
      if (at > from && hours.has(Math.floor(minute / 60)) && minutes.has(minute % 60) && times.push(at) === count)
        return times;
    }
  }
  return times;
}

function jobqTimes(expression: string, from: number, count: number) {
  const next = timesOf(expression, "UTC");
  const times = [from];
  while (times.length <= count) times.push(next(times.at(-1)));
  return times.slice(1);
}

test("400 random expressions have the times that cron gives them", () => {
  let seed = 30;
  const between = (low: number, high: number) => {
    seed = (seed * 48_271) % 2_147_483_647;
    return low + (seed % (high - low + 1));
  };
  function randomField([low, high, names]: (typeof FIELDS)[number]) {
    const word = (value: number) => (between(0, 2) === 0 && names?.[value]) || String(value);
    const item = () => {
      const [first, last] = [between(low, high), between(low, high)].sort((a, b) => a - b);
      const [range, step] = [`${word(first)}-${word(last)}`, between(1, between(0, 5) === 0 ? high + 9 : 7)];
      return ["*", `*/${step}`, word(first), word(last), range, `${range}/${step}`][between(0, 5)];
    };
    return Array.from({ length: Math.max(1, between(-1, 3)) }, item).join();
  }
  let compared = 0;
  for (let round = 0; round < 400; round++) {
    const expression = FIELDS.map(randomField).join(" ");
    // Several starts, since the next few times of one mostly share a day.
    for (let start = 0; start < 4; start++) {
      const from = Date.UTC(2027, 0) + between(0, 500_000) * MINUTE;
      const expected = cronTimes(expression, from, 3);
      if (expected.length === 0) expect(() => timesOf(expression, "UTC"), expression).toThrow("never comes");
      else expect(jobqTimes(expression, from, expected.length), expression).toEqual(expected);
      compared += expected.length;
    }
  }
  expect(compared).toBeGreaterThan(4000);
});

describe.each([
  ["Europe/Berlin", "2027-03-28T01:00Z", "2027-10-31T01:00Z"],
  ["America/New_York", "2027-03-14T07:00Z", "2027-11-07T06:00Z"],
  // These change by half an hour, by two hours, at midnight, just after it, and just before it.
  ["Australia/Lord_Howe", "2027-10-02T15:30Z", "2027-04-03T15:00Z"],
  ["Antarctica/Troll", "2027-03-28T01:00Z", "2027-10-31T01:00Z"],
  ["America/Santiago", "2027-09-05T04:00Z", "2027-04-04T03:00Z"],
  ["America/Havana", "2027-03-14T05:00Z", "2027-11-07T05:00Z"],
  ["America/Nuuk", "2027-03-28T01:00Z", "2027-10-31T01:00Z"],
])("when the clocks change in %s", (timeZone, ...changes) => {
  const clock = new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "short" });
  const shownAt = (at: number) => Date.parse(`${clock.format(at)}Z`);
  const TIMES = [
    ...["30 2,14", "15 0-3", "0,45 2", "0 0-23/2", "10-50/20 1,2", "30 0,23", "45 1,23", "0 0", "5,*/30 2"],
    ...["*/15 *", "30 *", "0 */2", "*/20 0-2,23"],
  ];

  /** Goes minute by minute as cron(8) describes: fixed times run when the clock first gets to them or past them. */
  function cronRuns(expression: string, ticks: { at: number; shown: number }[]) {
    const fields = expression.split(" ");
    const [minutes, hours, , , weekdays] = fields.map((field, index) => valuesOf(field, FIELDS[index]));
    const matches = (time: Date) =>
      minutes.has(time.getUTCMinutes()) && hours.has(time.getUTCHours()) && weekdays.has(time.getUTCDay());
    let served = ticks[0].shown;
    const isDue = ({ shown }) => {
      if (fields[0].startsWith("*") || fields[1].startsWith("*")) return matches(new Date(shown));
      let due = false;
      for (; served < shown; served += MINUTE) due ||= matches(new Date(served + MINUTE));
      return due;
    };
    return ticks.slice(1).flatMap((tick) => (isDue(tick) ? [tick.at] : []));
  }

  test.each(["the schedule's zone", "the machine's zone"])("as %s, jobs run as in cron", (whose) => {
    const zone = whose === "the schedule's zone" ? timeZone : undefined;
    vi.stubEnv("TZ", zone ? "Asia/Tokyo" : timeZone);
    onTestFinished(() => void vi.unstubAllEnvs());
    for (const change of changes.map(Date.parse)) {
      expect(shownAt(change) - shownAt(change - MINUTE)).not.toBe(MINUTE);
      const ticks = Array.from({ length: 9 * 1440 }, (_, n) => change + (n - 180) * MINUTE)
        .filter((at) => at % (5 * MINUTE) === 0)
        .map((at) => ({ at, shown: shownAt(at) }));
      for (const expression of TIMES.flatMap((time) => [`${time} * * *`, `${time} * * 0`, `${time} * * 6`])) {
        const [next, runs] = [timesOf(expression, zone), cronRuns(expression, ticks)];
        // From every quarter of an hour around the change, since a run may be late or have just started.
        const starts = Array.from({ length: 24 }, (_, n) => ticks[3 * n].at + (n % 2) * 1500);
        expect(starts.map(next), expression).toEqual(starts.map((start) => runs.find((at) => at > start)));
      }
    }
  });
});

test.each([
  ["0 2 1-7 * */7", "At 02:00, between day 1 and 7 of the month, only on Sunday", "01-03T02:00", "02-07T02:00"],
  ["0 2 9 * Monday", "At 02:00, on day 9 of the month, and on Monday", "01-04T02:00", "01-09T02:00"],
  ["0 2 ? * 1", "At 02:00, only on Monday", "01-04T02:00", "01-11T02:00"],
  ["*/90 2 * * *", expect.stringContaining("60 minutes"), "01-01T02:00", "01-02T02:00"],
])("%s is described as it runs", async (expression, words, ...times) => {
  expect(await inWords(expression)).toEqual(words);
  expect(jobqTimes(expression, Date.UTC(2027, 0), 2)).toEqual(times.map((time) => Date.parse(`2027-${time}Z`)));
});

test.each(["0 2 * * ? *", "0 2 ? * MON *", "? * * * *"])("%s, which is not cron's, is refused", (expression) => {
  expect(() => timesOf(expression, "UTC")).toThrow('"?"');
});
