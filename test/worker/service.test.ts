import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { Repeater, withServices } from "../../src/worker/service.js";

/** A clock on which `tick` fires every timer that is set. */
function manualClock() {
  const timers = new Set<() => void>();
  return {
    timers,
    now: () => 0,
    after(_, callback) {
      timers.add(callback);
      return () => timers.delete(callback);
    },
    async tick() {
      for (const callback of [...timers]) if (timers.delete(callback)) callback();
      await nextTurn();
    },
  };
}

test.each([
  ["nothing", "start a, start b, start c, work, stop c, stop b, stop a"],
  ["start b", "start a, start b, stop b, stop a"],
  ["work", "start a, start b, start c, work, stop c, stop b, stop a"],
  ["stop c", "start a, start b, start c, work, stop c, stop b, stop a"],
])("every service that was started is stopped, in reverse order, when %s fails", async (failing, expected) => {
  const steps = [];
  const step = (name) => async () => {
    await nextTurn();
    steps.push(name);
    if (name === failing) throw new Error(name);
  };
  const services = ["a", "b", "c"].map((name) => ({ start: step(`start ${name}`), stop: step(`stop ${name}`) }));
  const failed = await withServices(services, step("work")).catch((error) => error.message);
  expect(failed ?? "nothing").toBe(failing);
  expect(steps.join(", ")).toBe(expected);
});

test("repeated work goes on after a round that throws", async () => {
  const clock = manualClock();
  let rounds = 0;
  new Repeater(clock, 1000, () => {
    rounds++;
    throw new Error("the store is down");
  }).start();
  await clock.tick();
  await clock.tick();
  expect(rounds).toBe(2);
});

test("rounds never overlap, and stopping waits for the round under way and leaves no timer", async () => {
  const clock = manualClock();
  const finishers = [];
  const repeater = new Repeater(clock, 1000, () => new Promise((resolve) => finishers.push(resolve)));
  repeater.start();
  repeater.start();
  await clock.tick();
  await clock.tick();
  expect(finishers).toHaveLength(1);

  const stopped = repeater.stop().then(() => "stopped");
  expect(await Promise.race([stopped, nextTurn("waiting")])).toBe("waiting");
  finishers[0]();
  expect(await stopped).toBe("stopped");
  expect(clock.timers.size).toBe(0);
});
