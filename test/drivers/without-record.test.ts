// A driver of the user's own need not have `record` or `amendHistory`.

import { expect, onTestFinished, test } from "vitest";
import { FileDriver } from "../../src/drivers/file/driver.js";
import { Job, QueueManager } from "../../src/index.js";
import { makeHome } from "../support/home.js";

const ADA = "ada@example.com";
const mail = (subject) =>
  new Job("Send Email", { from: "shop@example.com", email: [ADA, "bob@example.com"], subject, message: "Hello" });

function open() {
  const home = makeHome({ config: { connections: { it: { driver: "mine" } } } });
  const manager = new QueueManager({ home: home.dir, tasks: { Work: () => {} } });
  const connect = (config) =>
    Object.assign(new FileDriver(home.path("mine.json"), config), { record: undefined, amendHistory: undefined });
  manager.addConnector("mine", () => ({ connect }));
  onTestFinished(() => manager.close());
  return manager.connection("it");
}

test("a mail can be removed", async () => {
  const queue = open();
  expect(await queue.removeJobById(await queue.addJob(mail("First")))).toBe(true);
  expect(await queue.getJobs()).toEqual([]);
});

test("a mail that has reached someone can be replaced", async () => {
  const queue = open();
  const id = await queue.addJob(mail("First"), { key: "news" });
  const driver = await queue.connection.driver();
  const progress = { format: 1, messageId: "<1@example.com>", date: "", nextAttempt: 1, delivered: [ADA], refused: [] };
  await driver.replaceJob(id, undefined, (job) => ({ ...job, progress }));
  await queue.addJob(mail("Second"), { key: "news", replace: true });
  const jobs = await queue.getJobs();
  expect(jobs).toMatchObject([{ id }]);
  expect(JSON.stringify(jobs)).toContain("Second");
});

test.each([true, false])("forget names the keys and the history as out of reach, with dryRun %s", async (dryRun) => {
  const queue = open();
  await queue.addJob(new Job("Work", {}), { key: `welcome-${ADA}` });
  await queue.executeJobs();
  const { unreached, historyEntries } = await queue.forget(ADA, { dryRun });
  expect(historyEntries).toBe(0);
  expect(unreached).toContain("the history, which this driver cannot change");
  expect(unreached).toContain("the keys of done jobs, which this driver cannot change");
});
