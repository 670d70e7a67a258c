import { describe, expect, onTestFinished, test, vi } from "vitest";
import { asFailed } from "../../../src/model/job.js";
import { formatJobId } from "../../../src/model/job-id.js";
import { DAY, HOUR } from "../../../src/util/duration.js";
import { lacks } from "../../support/programs.js";
import { collect, job, queues, setUp } from "./support.js";

function shiftClock(by: number) {
  vi.setSystemTime(Date.now() + by);
  onTestFinished(() => void vi.useRealTimers());
}

describe.skipIf(lacks("redis-server"))("beside Laravel on Redis", () => {
  test.each(["this version", "jobq 0.1.0"])(
    "a key from %s is free after 7 days if Laravel ran its job, and never while the job is stored",
    async (version) => {
      const { server, driver } = await setUp();
      // New ids never go back in time, and an earlier test has shifted the clock.
      const keyed = (key) => ({ key, id: formatJobId(Date.now() * 1000, key.charCodeAt(0)) });
      const failed = asFailed(job(keyed("failed")), "it broke", Date.now());
      await driver.push([job({ ...keyed("ran"), queue: "php" }), job({ ...keyed("stored"), queue: "other" }), failed]);
      await server.cli("lpop", "queues:php");
      if (version === "jobq 0.1.0") {
        await server.cli("del", "jobq:v1:kept");
        await server.cli("hdel", "jobq:v1:keys", "in:ran", "in:stored", "in:failed");
      }
      const added = async () =>
        (await driver.push(["ran", "stored", "failed"].map((key) => job({ key })))).map((result) => result.added);
      shiftClock(7 * DAY - HOUR);
      expect(await added()).toEqual([false, false, false]);
      shiftClock(2 * HOUR);
      expect(await added()).toEqual([true, false, false]);
      expect(await added()).toEqual([false, false, false]);
    },
  );

  test("tidying forgets the keys of jobs that Laravel ran", async () => {
    const { server, driver } = await setUp();
    shiftClock(-8 * DAY);
    await driver.push([job({ key: "ran", queue: "php" }), job({ key: "stored", queue: "php" })]);
    await server.cli("lpop", "queues:php");
    vi.useRealTimers();
    await driver.tidy();
    expect((await server.cli("hkeys", "jobq:v1:keys")).split("\n").sort()).toEqual(["held:stored", "in:stored"]);
    expect(await server.cli("zrange", "jobq:v1:kept", "0", "-1")).toBe("stored");
  });

  test("the delay of Queue::later does not count as waiting, nor does the backoff of a job that Laravel released", async () => {
    const { server, driver } = await setUp();
    const createdAt = Math.floor(Date.now() / 1000) - 7205;
    const later = { uuid: "u", job: "Acme\\Jobs\\FooJob", data: 1, createdAt, id: "i", attempts: 0, delay: 7200 };
    await server.cli("rpush", "queues:default", JSON.stringify(later));
    const dueAt = (createdAt + 7200) * 1000;
    expect(await driver.count(queues)).toMatchObject([{ pending: 1, oldestDueAt: dueAt }]);
    expect(await collect(driver.list({ queues }))).toMatchObject([{ state: "pending", job: { availableAt: dueAt } }]);
    await server.cli("lset", "queues:default", "0", JSON.stringify({ ...later, delay: null, attempts: 1 }));
    expect(await driver.count(queues)).toMatchObject([{ pending: 1, oldestDueAt: undefined }]);
  });
});
