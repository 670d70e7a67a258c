import { afterEach, expect, test, vi } from "vitest";
import { readDuration } from "../../src/util/duration.js";
import { nearestOrAll } from "../../src/util/nearest.js";
import { nextTimeOfDay } from "../../src/util/time.js";

afterEach(() => void vi.unstubAllEnvs());

test.each([
  ["1h30m", 5400_000],
  ["1h 30m", 5400_000],
  ["1w", 604_800_000],
  ["1m250ms", 60_250],
  ["1.5", 1500],
  ["1h30", undefined],
  ["30m1h", undefined],
  ["1month", undefined],
  ["", undefined],
])("reads the duration %j as %s milliseconds", (text, milliseconds) => {
  expect(readDuration(text)).toBe(milliseconds);
});

test.each([
  ["later today", "09:00", "2027-01-10T08:59-05:00", "2027-01-10T09:00-05:00"],
  ["tomorrow, once it has passed", "2:00", "2027-01-31T02:00-05:00", "2027-02-01T02:00-05:00"],
  ["by the clock across a change of daylight saving", "09:00", "2027-03-13T10:00-05:00", "2027-03-14T09:00-04:00"],
  ["an hour later when the clocks skip it", "02:30", "2027-03-13T23:00-05:00", "2027-03-14T03:30-04:00"],
  ["its second showing when the clocks go back", "01:30", "2027-11-07T01:45-04:00", "2027-11-07T01:30-05:00"],
  ["not an hour late on the eve of that change", "09:00", "2027-11-06T09:30-04:00", "2027-11-07T09:00-05:00"],
])("a time of day is %s", (_, text, now, expected) => {
  vi.stubEnv("TZ", "America/New_York");
  expect(nextTimeOfDay(text, Date.parse(now))).toBe(Date.parse(expected));
});

test("suggests a name only when it is near", () => {
  expect(nearestOrAll("dealy", ["queue", "delay"])).toBe('the nearest is "delay"');
  expect(nearestOrAll("priority", ["queue", "delay"])).toBe("the choices are queue, delay");
});
