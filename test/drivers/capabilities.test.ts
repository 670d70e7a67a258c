import { readdirSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { QueueManager, UnsupportedError } from "#dist/index";
import { nullDriver } from "../../src/drivers/unstored.js";
import { makeHome } from "../support/home.js";
import { freePort } from "../support/ports.js";

function queueOn(settings, driver = undefined) {
  const home = makeHome({ config: { connections: { it: settings } } });
  const manager = new QueueManager({ home: home.dir });
  if (driver) manager.addConnector("mine", () => ({ connect: () => driver }));
  onTestFinished(() => manager.close());
  return { home, queue: manager.connection("it") };
}

/** A driver that declares no capabilities. */
const undeclared = (members) => ({ ...nullDriver(), capabilities: undefined, ...members });

test.each([
  ["file", () => ({ path: "mine.json" }), { coversEveryQueue: true, honoursSkip: true, sharesWithLaravel: false }],
  ["sync", () => ({}), { storesJobs: false, discardsJobs: false }],
  ["null", () => ({}), { storesJobs: false, discardsJobs: true }],
  ["database", () => ({ url: "sqlite:queue.sqlite" }), { listsWaitingJobs: true, coversEveryQueue: false }],
  ["redis", (port) => ({ url: `redis://127.0.0.1:${port}` }), { listsWaitingJobs: true, sharesWithLaravel: true }],
  ["beanstalkd", (port) => ({ port }), { listsWaitingJobs: false, storesJobs: true }],
])("a %s connection knows what its driver can do before it opens anything", async (driver, options, expected) => {
  const { home, queue } = queueOn({ driver, ...options(await freePort()) });
  const before = queue.connection.capabilities;
  expect(before).toMatchObject(expected);
  expect(readdirSync(home.dir)).toEqual(["config.json"]);
  await queue.connection.driver();
  expect(queue.connection.capabilities).toEqual(before);
});

test.each([
  [{}, ["default"]],
  [{ capabilities: { coversEveryQueue: true } }, undefined],
])("a driver of your own with %j is asked for the queues %j", async (members, queues) => {
  const asked = [];
  const count = async (names) => asked.push(names) && [];
  await queueOn({ driver: "mine" }, undeclared({ ...members, count })).queue.counts();
  expect(asked).toEqual([queues]);
});

test("a driver that declares nothing and refuses to list waiting jobs can still retry all", async () => {
  async function* list({ states }) {
    if (states?.join() !== "failed") throw new UnsupportedError("cannot list waiting jobs");
    yield* [];
  }
  const { queue } = queueOn({ driver: "mine" }, undeclared({ list }));
  expect(await queue.retryAll()).toMatchObject({ changed: [], reachedWaiting: false });
});
