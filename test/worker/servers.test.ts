// What the worker does differently on a server, which can be out of reach.
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Job, QueueManager, UnavailableError } from "../../src/index.js";
import { makeHome } from "../support/home.js";
import { addresses, mailEntry } from "../support/jobs.js";
import { lacks } from "../support/programs.js";
import { startRedis } from "../support/servers/redis.js";
import { until } from "../support/wait.js";

async function onRedis(tasks = {}, options = {}) {
  const server = await startRedis({ durable: false });
  onTestFinished(() => server.stop());
  const home = makeHome({ config: { default: "own", connections: { own: { ...server.connection, ...options } } } });
  const queue = new QueueManager({ home: home.dir, tasks }).connection();
  onTestFinished(() => queue.close());
  return { home, queue, driver: await queue.connection.driver() };
}

describe.skipIf(lacks("redis-server"))("a run on a server", () => {
  test("passes over held jobs, and runs the jobs behind them one at a time, in order", async () => {
    const ran = [];
    const { queue, driver } = await onRedis({ A: (number, { attempt }) => ran.push([number, attempt]) });
    await queue.addJobs([
      ...addresses(1000).map((to) => new Job("Send Email", mailEntry(to).taskData)),
      ...[1, 2, 3].map((number) => new Job("A", number)),
    ]);
    const claim = vi.spyOn(driver, "claim");
    expect(await queue.executeJobs({ maxJobs: 2 })).toMatchObject({ done: 2, holds: [{ cause: "settings" }] });
    expect(ran).toEqual([
      [1, 1],
      [2, 1],
    ]);
    expect(claim.mock.calls.length).toBeLessThan(30);
    expect(new Set((await queue.getJobs()).map(({ attempts }) => attempts))).toEqual(new Set([0]));
  });

  test("keeps renewing the lease of a finished job that it cannot settle yet", async () => {
    const { queue, driver } = await onRedis({ A: () => {} }, { retryAfter: "3s" });
    await queue.addJob(new Job("A"));
    const settle = vi.spyOn(driver, "settle").mockRejectedValue(new UnavailableError("the ledger is down"));
    const extend = vi.spyOn(driver, "extend");
    const run = queue.executeJobs({ watch: true, maxJobs: 1 });
    await until(() => extend.mock.calls.length >= 2);
    settle.mockRestore();
    expect(await run).toMatchObject({ done: 1 });
  });

  test("finds the jobs of a file store's backup in its own queue", async () => {
    const [file, { home }] = [makeHome(), await onRedis({}, { queue: "jobq" })];
    const ids = [await file.addMail("a@example.com"), await file.addMail("b@example.com", "--queue", "bulk")];
    await home.start(["add", "--batch", "-"], { input: (await file.jobq("list", "--json")).stdout }).ended;
    expect((await home.list()).map(({ id }) => id)).toEqual(ids);
  });
});
