import { expect, test } from "vitest";
import { inWords, timesOf } from "../../src/queue/schedules/expression.js";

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
