import "./no-claim-wait.js";
import { setTimeout as pause } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { UnavailableError } from "../../../src/model/errors.js";
import { until } from "../../support/wait.js";
import { breakAt, essence, noBeanstalkd, noRedis, setUp, varied } from "./support.js";

describe.for([
  { from: "file", to: "sqlite", count: 6000 },
  { from: "sqlite", to: "redis", count: 4000, skip: noRedis },
  { from: "redis", to: "file", count: 4000, skip: noRedis },
  { from: "file", to: "beanstalkd", count: 400, skip: noBeanstalkd },
  { from: "beanstalkd", to: "sqlite", count: 300, skip: noBeanstalkd },
  { from: "sqs", to: "file", count: 300 },
])("from $from to $to", (route) => {
  test.skipIf(route.skip)("a move that is killed again and again loses nothing, and then finishes", async () => {
    const { home, from, to } = await setUp(route.from, route.to);
    // SQS would hide a delayed job from the move.
    const jobs = await from.add(route.count, (n) => varied(route.from === "sqs" && n % 50 === 2 ? 1e6 * n : n));
    const delays = [0, 7, 23];
    for (const delay of delays) {
      const before = await to.size();
      const { child, ended } = home.start(["move", "--to", "to"]);
      await until(async () => child.exitCode !== null || (await to.size()) > before);
      await pause(delay);
      child.kill("SIGKILL");
      if ((await ended).signal !== "SIGKILL") expect(delay, "the first move ended before its kill").not.toBe(0);
    }
    const { code, stderr } = await home.jobq("move", "--to", "to");
    expect(code, stderr).toBe(0);
    const arrived = essence(await to.jobs());
    expect([...new Set(arrived)].sort()).toEqual(essence(jobs).sort());
    expect(arrived.length - jobs.length).toBeLessThanOrEqual(to.driver.drain ? 20 * delays.length : 0);
    expect(await from.jobs()).toEqual([]);
    expect(await from.driver.readNotes()).toEqual(new Map());
  });
});

test("keeps the source paused while jobs are on both sides, and repeats none that the target has run", async () => {
  const { home, manager, from, to, ran } = await setUp("file", "sqlite");
  await from.add(3);
  from.driver.remove = () => Promise.reject(new UnavailableError("gone"));
  await expect(manager.move("to")).rejects.toMatchObject({ advice: expect.stringContaining("stays paused") });
  await home.jobq("run");
  expect(ran()).toEqual([]);
  expect(await home.jobq("move", "--to", "file")).toMatchObject({
    code: 64,
    stderr: expect.stringContaining("--to to"),
  });
  await home.jobq("run", "--connection", "to", "--max-jobs", "2");
  expect((await home.jobq("move", "--to", "to")).code).toBe(0);
  expect([ran(), await to.jobs(), await from.jobs()]).toMatchObject([["0", "1"], [{ data: "2" }], []]);
});

describe("after an interrupted move", () => {
  async function interrupted() {
    const site = await setUp("file", "sqlite");
    await site.from.add(3);
    breakAt(site.from.driver, "remove", 1);
    await expect(site.manager.move("to")).rejects.toThrow("gone");
    return site;
  }

  test("every report names the command that finishes it, and resume refuses", async () => {
    const { home, ran } = await interrupted();
    for (const command of ["status", "doctor", "list", "resume"]) {
      const { stdout, stderr } = await home.jobq(command);
      expect(stdout + stderr).toContain("jobq move --connection from --to to");
      expect(stdout + stderr).not.toContain("jobq resume");
    }
    await home.jobq("run");
    expect(ran()).toEqual([]);
  });

  test("moving back leaves each job once, and lifts the pause", async () => {
    const { home, ran } = await interrupted();
    expect((await home.jobq("move", "--connection", "to", "--to", "from")).code).toBe(0);
    await home.jobq("run");
    expect(ran()).toEqual(["0", "1", "2"]);
  });

  test("it can be given up when the target is gone", async () => {
    const { home, config, from } = await interrupted();
    home.configure({ ...config, connections: { from: config.connections.from } });
    const { code, stderr } = await home.jobq("move", "--abandon");
    expect([code, stderr]).toEqual([0, expect.stringContaining((await from.jobs())[0].id)]);
    expect((await home.jobq("move", "--to", "file")).stdout).toContain("Moved 3 jobs");
  });
});

test("ends its batch on SIGTERM, leaving no job on both sides", async () => {
  const { home, from, to } = await setUp("file", "sqlite");
  await from.add(20_000);
  const { child, ended } = home.start(["move", "--to", "to"]);
  await until(async () => (await to.size()) > 0);
  child.kill("SIGTERM");
  expect(await ended).toMatchObject({ code: 1, stderr: expect.stringContaining("--connection from --to to") });
  expect(await from.size()).toBeGreaterThan(0);
  expect((await from.size()) + (await to.size())).toBe(20_000);
  expect((await home.jobq("resume")).code).toBe(0);
  expect(await from.driver.readNotes()).toEqual(new Map());
});
