// A clock that is 30 days wrong, and is then corrected.
import { readdirSync } from "node:fs";
import { afterEach, expect, test, vi } from "vitest";
import { encodeRecord, HEADER } from "../../../src/drivers/file/records.js";
import { DAY, MINUTE } from "../../../src/util/duration.js";
import { makeHome } from "../../support/home.js";
import { collect, drain, job, openDriver, withDriver } from "./support.js";

const START = Date.now();
const setClock = (ahead) => vi.setSystemTime(START + ahead);
afterEach(() => void vi.useRealTimers());

const finish = (path, id, key) =>
  withDriver(path, async (driver) => {
    await driver.push([job(id, { key })]);
    await drain(driver);
  });
const isTaken = async (path, key) =>
  !(await withDriver(path, (driver) => driver.push([job("again", { key })])))[0].added;

test("the lease of a worker on another host lasts no longer than its length", async () => {
  const home = makeHome();
  const lease = { owner: "1.1.1.0abc.x@elsewhere.example", serial: 1, until: START + 30 * DAY, length: 5 * MINUTE };
  const changes = [
    ["add", job("a")],
    ["lease", "a", lease],
  ];
  home.write("jobs.json.journal", HEADER + encodeRecord(".", JSON.stringify(changes)));
  const runAt = (time) => {
    setClock(time);
    return withDriver(home.path("jobs.json"), drain);
  };
  expect([await runAt(0), await runAt(4 * MINUTE), await runAt(6 * MINUTE)]).toEqual([[], [], ["a"]]);
});

test.each([30 * DAY, -30 * DAY])(
  "runs with the clock off by %i ms delete no history and free no key",
  async (error) => {
    const path = makeHome().path("jobs.json");
    await finish(path, "before", "key");
    setClock(error);
    for (const id of ["first", "second"]) await finish(path, id);
    if (error < 0) expect(await isTaken(path, "key")).toBe(true);
    setClock(0);
    expect(await collect(openDriver(path).history({ queues: undefined, id: "before" }))).toHaveLength(1);
    expect(await isTaken(path, "key")).toBe(true);
  },
);

test("a key that was kept under a fast clock lapses after its usual time", async () => {
  const path = makeHome().path("jobs.json");
  setClock(30 * DAY);
  await finish(path, "a", "key");
  const isTakenAt = (time) => {
    setClock(time);
    return isTaken(path, "key");
  };
  expect([await isTakenAt(0), await isTakenAt(6 * DAY), await isTakenAt(8 * DAY)]).toEqual([true, true, false]);
});

test("that time counts from the run that notices the correction", async () => {
  const path = makeHome().path("jobs.json");
  setClock(30 * DAY);
  await finish(path, "a", "key");
  setClock(0);
  await withDriver(path, (driver) => driver.clockWasSetBack());
  setClock(8 * DAY);
  expect(await isTaken(path, "key")).toBe(false);
});

test("after a real gap, old history and lapsed keys are deleted", async () => {
  const home = makeHome();
  const path = home.path("jobs.json");
  await finish(path, "old", "old key");
  setClock(70 * DAY);
  await finish(path, "new", "new key");
  expect(readdirSync(`${path}.ledger`).filter((name) => name.startsWith("history"))).toHaveLength(1);
  expect(home.read("jobs.json.ledger/keys.jsonl").match(/\w+ key/g)).toEqual(["new key"]);
});
