import fc from "fast-check";
import { expect, test } from "vitest";
import { backoffAfter, doubling, readRateLimit } from "../../src/model/policy.js";
import { freeSlots, nextSlotAt, startsInWindow, withStarts } from "../../src/state/rate-slots.js";

test("a backoff doubles to four hours with a tenth of jitter, and a list repeats its last wait", () => {
  for (const [attempts, minutes] of [
    [1, 1],
    [2, 2],
    [8, 128],
    [9, 240],
    [5000, 240],
  ]) {
    expect(Math.abs(backoffAfter(attempts, doubling(60_000)) / 60_000 / minutes - 1)).toBeLessThan(0.1001);
  }
  expect([1, 2, 3].map((attempts) => backoffAfter(attempts, [5, 9]))).toEqual([5, 9, 9]);
});

test("reads a rate", () => {
  expect(["30/1m", "2000/d", "5/10", "0/1m", "30", "1/0s"].map(readRateLimit)).toEqual([
    { jobs: 30, window: 60_000 },
    { jobs: 2000, window: 86_400_000 },
    { jobs: 5, window: 10_000 },
    undefined,
    undefined,
    undefined,
  ]);
});

test("no window ever holds more starts than the limit, and a slot is free when it is said to be", () => {
  const bursts = fc.array(fc.tuple(fc.nat(400), fc.integer({ min: 1, max: 120 })), { minLength: 20, maxLength: 200 });
  fc.assert(
    fc.property(fc.constantFrom(1, 7, 100, 450), bursts, (jobs, steps) => {
      const limit = { jobs, window: 1000 };
      const started = [];
      let note = [];
      let now = 10_000;
      for (const [pause, wanted] of steps) {
        now += pause;
        const starts = startsInWindow(note, limit, now);
        const granted = Math.min(wanted, freeSlots(starts, limit));
        note = withStarts(starts, limit, now, granted);
        started.push(...Array(granted).fill(now));
        expect(started.filter((at) => at > now - limit.window).length).toBeLessThanOrEqual(jobs);
        expect(freeSlots(startsInWindow(note, limit, Math.max(now, nextSlotAt(note, limit))), limit)).toBeGreaterThan(
          0,
        );
        expect(note.length).toBeLessThanOrEqual(102);
      }
    }),
    { seed: 3, numRuns: 60 },
  );
});

test("a clock that is set back an hour does not stop a task for an hour", () => {
  const limit = { jobs: 1, window: 60_000 };
  expect(nextSlotAt(startsInWindow([{ at: 3_600_000, jobs: 1 }], limit, 0), limit)).toBeLessThan(62_000);
});
