import { expect, onTestFinished, test, vi } from "vitest";
import { Job, JobQueue } from "../../src/index.js";
import { MINUTE } from "../../src/util/duration.js";
import { until } from "../support/wait.js";
import { onBackends } from "./backends.js";

const paced = (count: number) => Array.from({ length: count }, (_, number) => new Job("Paced", number));

/** A mailing of 30 and two single jobs have met a limit of 10 a day. One single job and 21 of the mailing wait. */
async function frozen(open) {
  const { home, driver } = await open();
  const config = JSON.parse(home.read("config.json"));
  const ran = [];
  const underLimit = (rateLimit) => {
    home.configure({ ...config, tasks: { Paced: { rateLimit } } });
    const queue = new JobQueue({ home: home.dir, tasks: { Paced: (data) => void ran.push(data) } });
    onTestFinished(() => queue.close());
    return queue;
  };
  const queue = underLimit("10/1d");
  await queue.addJobs(paced(30), { queue: "bulk" });
  await queue.executeJobs();
  await queue.addJobs(paced(2));
  await queue.executeJobs();
  expect(ran).toHaveLength(10);
  return { queue, driver, ran, underLimit };
}

const rateWaits = async (queue) => (await queue.health()).filter(({ code }) => code === "rate-limited");

onBackends(["the file store", "SQLite", "Redis"], (open) => {
  test.each([
    ["raised", "1000/1d", 22],
    ["raised a little", "20/1d", 8],
    ["given a longer window", "1000/7d", 22],
    ["removed", undefined, 22],
    ["lowered", "5/1d", 0],
  ])("a limit that is %s applies at once to the jobs that wait", async (_, rateLimit, done) => {
    const queue = (await frozen(open)).underLimit(rateLimit);
    expect(await queue.executeJobs()).toMatchObject({ done });
    expect((await rateWaits(queue)).length > 0).toBe(done < 22);
  });

  test("a watching run follows a raised limit", async () => {
    const { queue, ran, underLimit } = await frozen(open);
    const stop = new AbortController();
    const claim = vi.spyOn(await queue.connection.driver(), "claim");
    const run = queue.executeJobs({ watch: true, signal: stop.signal });
    await until(() => claim.mock.calls.length > 1);
    underLimit("1000/1d");
    await until(() => ran.length === 32).finally(() => stop.abort());
    expect(await run).toMatchObject({ done: 22 });
  });
});

onBackends(["SQLite"], (open) => {
  test("a reservation of 0.3.0, which does not name its limit, holds up no mailing", async () => {
    const { driver, underLimit } = await frozen(open);
    const [name, text] = [...(await driver.readNotes())].find(([name]) => name.includes("reservation:"));
    await driver.swapNote(name, text, JSON.stringify({ ...JSON.parse(text), limit: undefined }));
    expect(await underLimit("1000/1d").executeJobs()).toMatchObject({ done: 22 });
  });
});

onBackends(["beanstalkd"], (open) => {
  test("status reports no wait for a limit that has been raised or removed", async () => {
    const { queue, underLimit } = await frozen(open);
    expect(await rateWaits(queue)).not.toEqual([]);
    for (const rateLimit of ["1000/1d", undefined]) expect(await rateWaits(underLimit(rateLimit))).toEqual([]);
  });

  test("a job is delayed for at most 15 minutes, so that a changed limit reaches it", async () => {
    const { driver, queue } = await open({ tasks: { Paced: { handler() {}, rateLimit: "1/1d" } } });
    await queue.addJobs(paced(1));
    await queue.executeJobs();
    await queue.addJobs(paced(1));
    await queue.executeJobs();
    const [{ job }] = await driver.drain(queue.info.queue, 1);
    expect(Math.round((job.retryAt - Date.now()) / MINUTE)).toBe(15);
  });
});
