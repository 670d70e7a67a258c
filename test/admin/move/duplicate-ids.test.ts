import "./no-claim-wait.js";
import { describe, expect, test } from "vitest";
import { HOUR } from "../../../src/util/duration.js";
import { breakAt, dataOf, essence, noBeanstalkd, noRedis, setUp, varied } from "./support.js";

test("renames a job whose id is taken on the target, leaves one whose key is, and says so", async () => {
  const { home, from, to } = await setUp("file", "sqlite");
  await to.add(2, (n) => [{ id: "1", data: '"other"' }, { key: "taken" }][n]);
  const jobs = await from.add(3, (n) => [{ id: "1" }, { key: "taken" }, {}][n]);
  const { code, stdout, stderr } = await home.jobq("move", "--to", "to");
  expect([code, stdout]).toEqual([1, "Moved 2 jobs from from to to\n"]);
  expect(stderr).toMatch(/1 job got a new id.*still has 1 pending job\n.*key of 1 job/s);
  expect(essence(await from.jobs())).toEqual(essence([jobs[1]]));
  expect(dataOf(await to.jobs())).toEqual(['"other"', "0", "1", "2"]);
});

describe.for([
  { from: "redis", to: "file", count: 1100, skip: noRedis },
  { from: "sqlite", to: "redis", count: 1100, skip: noRedis },
  { from: "beanstalkd", to: "sqlite", count: 30, skip: noBeanstalkd },
  { from: "sqs", to: "file", count: 30 },
])("jobs that share ids, from $from to $to", (route) => {
  const letGo = route.count > 100 ? "removeLocated" : "settle";
  test
    .skipIf(route.skip)
    .for([
      ["uninterrupted", () => {}],
      ["cut short before a batch is stored", (_, to) => breakAt(to, "push", 2)],
      ["cut short as a batch leaves the source", (from) => breakAt(from, letGo, 1, "after")],
      ...(route.from === "sqs" ? [] : [["cut short with a batch on both", (_, to) => breakAt(to, "push", 2, "after")]]),
    ])("all arrive once, %s", async ([name, sabotage]) => {
    const { manager, from, to } = await setUp(route.from, route.to);
    // Some twins differ in their data, and some in nothing.
    const twin = (n) => ({ id: `order-${n % 3}`, data: `${n % 2}` });
    const jobs = from.driver.capabilities.listsWaitingJobs ? await from.add(route.count, twin) : [];
    while (jobs.length < route.count) jobs.push(...(await from.add(1, () => twin(jobs.length))));
    sabotage(from.driver, to.driver);
    if (name !== "uninterrupted") await expect(manager.move("to")).rejects.toThrow("gone");
    await manager.move("to");
    const arrived = await to.jobs();
    expect([dataOf(arrived), await from.size()]).toEqual([dataOf(jobs), 0]);
    expect(new Set(arrived.map(({ id }) => id)).size).toBe(jobs.length);
  });
});

test("does not take a job for its twin that an interrupted batch never stored", async () => {
  const { manager, from, to } = await setUp("sqlite", "file");
  await from.add(1, () => ({ id: "7", availableAt: Date.now() + HOUR }));
  breakAt(to.driver, "push", 1);
  await expect(manager.move("to")).rejects.toThrow("gone");
  await from.add(1, () => ({ id: "7", data: "1" }));
  await manager.move("to");
  expect(dataOf(await to.jobs())).toEqual(["0", "1"]);
});

test("adds no job that the target had, wherever it comes in the queue, even if interrupted", async () => {
  const { manager, from, to } = await setUp("file", "sqlite");
  const jobs = await from.add(1200, varied);
  await to.add(1, () => ({ ...jobs[1199], queue: to.queue, key: undefined }));
  breakAt(to.driver, "push", 2);
  await expect(manager.move("to")).rejects.toThrow("gone");
  expect(await manager.move("to")).toMatchObject({ renamed: 0 });
  expect(dataOf(await to.jobs())).toEqual(dataOf(jobs));
});
