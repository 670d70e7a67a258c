// Adds that wait in line for the lock of a small queue.
import { existsSync, readdirSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { Journal } from "../../../src/drivers/file/journal.js";
import { Lock } from "../../../src/drivers/file/lock.js";
import { makeHome } from "../../support/home.js";
import { until } from "../../support/wait.js";
import { drain, job, withDriver } from "./support.js";

/** Adds each job as a command of its own would, once all of them are waiting. */
async function burst(home, jobs) {
  const lock = new Lock(home.path("jobs.json.lock"), { access: () => ({ mode: 0o600, uid: -1, gid: -1 }) });
  await lock.take();
  const adds = jobs.map((one) => withDriver(home.path("jobs.json"), (driver) => driver.push([one])));
  const outcomes = Promise.allSettled(adds);
  await until(() => readdirSync(home.dir).filter((name) => name.startsWith("jobs.json.lock.")).length === jobs.length);
  lock.release();
  return outcomes;
}

async function homeWithKeys() {
  const home = makeHome();
  await withDriver(home.path("jobs.json"), async (driver) => {
    await driver.push([job("done", { key: "done" })]);
    await drain(driver);
    await driver.push([job("stored", { key: "stored" })]);
  });
  return home;
}

const numbered = (count, fields = () => ({})) => Array.from({ length: count }, (_, n) => job(`new ${n}`, fields(n)));

test("each key is taken once, and the last add leaves every job in a plain jobs.json", async () => {
  const home = await homeWithKeys();
  const keys = ["done", "stored", "a", "b", undefined];
  const outcomes = await burst(
    home,
    numbered(20, (n) => ({ key: keys[n % keys.length] })),
  );
  const stored = JSON.parse(home.read("jobs.json"));
  expect(stored.map(({ key = "none" }) => key).toSorted()).toEqual([
    "a",
    "b",
    "none",
    "none",
    "none",
    "none",
    "stored",
  ]);
  const answered = new Set(outcomes.map(({ value }) => value[0].id));
  expect(answered).toEqual(new Set(["done", ...stored.map(({ id }) => id)]));
  expect(existsSync(home.path("jobs.json.index"))).toBe(false);
});

test("none of them takes a jobs.json that was emptied for an empty queue", async () => {
  const home = await homeWithKeys();
  home.write("jobs.json", "\n");
  for (const { reason } of await burst(home, numbered(5)))
    expect(reason.message).toContain("it held 1 job, and is now blank");
  expect(home.read("jobs.json")).toBe("\n");
});

test("an add outlasts a second write in place, however long it has waited for the lock since the first", async () => {
  const home = await homeWithKeys();
  const whole = home.read("jobs.json");
  home.write("jobs.json", "");
  let tries = 0;
  const uptime = vi.spyOn(process, "uptime");
  const replay = Journal.prototype.replay;
  const reads = vi.spyOn(Journal.prototype, "replay").mockImplementation(function (apply) {
    uptime.mockReturnValue(1000 + 10 * tries);
    if (++tries === 4) home.write("jobs.json", whole);
    replay.call(this, apply);
  });
  onTestFinished(() => void [uptime, reads].map((spy) => spy.mockRestore()));
  await withDriver(home.path("jobs.json"), (driver) => driver.push([job("new")]));
  expect(JSON.parse(home.read("jobs.json")).map(({ id }) => id)).toEqual(["stored", "new"]);
});
