// Keys of done jobs, where --replace, remove and move meet.

import "./no-claim-wait.js";
import { describe, expect, test } from "vitest";
import { completeDriver } from "../../../src/drivers/complete.js";
import { nullDriver } from "../../../src/drivers/unstored.js";
import { Job } from "../../../src/index.js";
import { breakAt, noBeanstalkd, noRedis, setUp } from "./support.js";

/** A home whose job with the key `invoice` is done on `from`. */
async function withDoneJob(fromKind: string, toKind: string) {
  const site = await setUp(fromKind, toKind);
  const on = (name: string) => site.manager.connection(name);
  const add = (name: string, options = {}) => on(name).addJob(new Job("Work", 1), { key: "invoice", ...options });
  const done = await add("from");
  expect(await on("from").executeJobs()).toMatchObject({ done: 1 });
  const away = () => site.manager.move("to");
  const back = () => site.manager.move("from", { from: "to" });
  return { ...site, on, add, done, away, back };
}

for (const kind of ["file", "sqlite", "redis", "beanstalkd", "sqs"]) {
  describe.skipIf({ redis: noRedis, beanstalkd: noBeanstalkd }[kind])(`on ${kind}`, () => {
    const canList = kind !== "beanstalkd" && kind !== "sqs";

    test("a done job's key prevents a repeat wherever the queue has moved", async () => {
      const { add, done, away, back, from, to } = await withDoneJob(kind, "file");
      await away();
      expect([await add("to"), await to.size()]).toEqual([done, 0]);
      await back();
      expect([await add("from"), await from.size()]).toEqual([done, 0]);
    });

    test("a job that replaced a done one moves away and back", async () => {
      const { add, away, back } = await withDoneJob(kind, "sqlite");
      const next = await add("from", { replace: true, delay: canList ? "1h" : undefined });
      expect(await away()).toMatchObject({ moved: 1, refused: {} });
      expect(await back()).toMatchObject({ moved: 1, refused: {} });
      expect(await add("from")).toBe(next);
    });

    test("a key that was freed elsewhere is free after the move back", async () => {
      const { on, add, away, back, from } = await withDoneJob(kind, "file");
      await away();
      await add("to", { replace: true, delay: "1h" });
      await on("to").removeJobs({ key: "invoice" });
      await back();
      await add("from");
      expect(await from.size()).toBe(1);
    });

    if (canList)
      test("removing a job that replaced a done one frees the key", async () => {
        const { on, add, from } = await withDoneJob(kind, "file");
        await add("from", { replace: true, delay: "1h" });
        await on("from").removeJobs({ key: "invoice" });
        const id = await add("from");
        expect(await from.jobs()).toMatchObject([{ id }]);
      });

    if (canList)
      test("moving one queue leaves the keys of the others", async () => {
        const { manager, add, done, to } = await withDoneJob(kind, "file");
        await manager.move("to", { queue: "reports" });
        expect(await add("from")).toBe(done);
        await add("to");
        expect(await to.size()).toBe(1);
      });
  });
}

test("a move that fails while it carries keys loses none", async () => {
  const { add, done, away, to } = await withDoneJob("file", "sqlite");
  breakAt(to.driver, "record", 1);
  await expect(away()).rejects.toThrow("gone");
  expect(await add("from")).toBe(done);
  await away();
  expect(await add("to")).toBe(done);
});

test("a key that 0.2.0 kept in a database, by its digest alone, moves too", async () => {
  const { add, done, away, from } = await withDoneJob("sqlite", "file");
  await from.driver.record([{ key: { name: "invoice", id: done, until: Date.now() + 60_000 } }]);
  await away();
  expect(await add("to")).toBe(done);
});

test("a move counts the keys that its target cannot take", async () => {
  const { add, done, away, to } = await withDoneJob("file", "sqlite");
  to.driver.record = completeDriver(nullDriver()).record;
  expect(await away()).toMatchObject({ keysLeft: 1 });
  expect(await add("from")).toBe(done);
});
