// A queue that has an index, and keeps changes in its journal at rest.
import { existsSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { hashOf } from "../../../src/drivers/file/index/columns.js";
import { Journal } from "../../../src/drivers/file/journal.js";
import { makeHome } from "../../support/home.js";
import { collect, drain, job, openDriver, storedIds, withDriver } from "./support.js";

const FAR = Date.UTC(2100, 0);
const IDS = Array.from({ length: 500 }, (_, index) => `job${index}`);
const data = JSON.stringify("é".repeat(5000));

async function largeQueue() {
  const path = makeHome().path("jobs.json");
  await withDriver(path, (driver) =>
    driver.push(IDS.map((id) => job(id, { data, key: `key-${id}`, availableAt: FAR }))),
  );
  return path;
}

function spyOn(object, method) {
  const spy = vi.spyOn(object, method);
  onTestFinished(() => spy.mockRestore());
  return spy;
}

const holderOf = async (path, key) =>
  (await withDriver(path, (driver) => driver.push([job(`new-${key}`, { key })])))[0].id;

test("adding, running and removing single jobs leave jobs.json alone, and removing most rewrites it", async () => {
  const path = await largeQueue();
  const { ino } = statSync(path);
  await withDriver(path, (driver) => driver.push([job("due")]));
  expect(await withDriver(path, drain)).toEqual(["due"]);
  await withDriver(path, (driver) => driver.remove(["job0"], undefined));
  expect(statSync(path).ino).toBe(ino);
  expect(await storedIds(path)).toEqual(IDS.slice(1));

  await withDriver(path, (driver) => driver.remove(IDS.slice(2), undefined));
  expect(JSON.parse(readFileSync(path, "utf8"))).toMatchObject([{ id: "job1", taskData: JSON.parse(data) }]);
  expect(existsSync(`${path}.index`)).toBe(false);
});

const flipByte = (path) => {
  const bytes = readFileSync(path);
  bytes[bytes.length >> 1] ^= 1;
  writeFileSync(path, bytes);
};

test.each([
  ["deleted", rmSync],
  ["cut short", (path) => writeFileSync(path, readFileSync(path).subarray(0, 200))],
  ["damaged", flipByte],
])("an index that is %s is rebuilt", async (_, damage) => {
  const path = await largeQueue();
  damage(`${path}.index`);
  expect(await storedIds(path)).toEqual(IDS);
  const parse = spyOn(JSON, "parse");
  expect(await holderOf(path, "key-job7")).toBe("job7");
  expect(parse.mock.calls.length).toBeLessThan(10);
});

test("a hand edit that keeps the file's size is seen", async () => {
  const path = await largeQueue();
  writeFileSync(path, readFileSync(path, "utf8").replace("2100-01-01", "2000-01-01"));
  expect(await withDriver(path, drain)).toEqual(["job0"]);
});

test("a listing stays whole while its jobs are removed and jobs.json is replaced", async () => {
  const driver = openDriver(await largeQueue());
  const listed = [];
  for await (const { job } of driver.list({ queues: undefined })) {
    if (listed.push(job.id) > 1) continue;
    await driver.remove(IDS, undefined);
    await driver.tidy();
  }
  expect(listed).toEqual(IDS);
});

test("a new key is added without a replay of a long journal, and a taken one is still found", async () => {
  const path = await largeQueue();
  const worker = openDriver(path);
  await worker.push([
    job("long", { data: JSON.stringify("x".repeat(1_200_000)) }),
    job("other", { key: "in journal" }),
  ]);
  const replay = spyOn(Journal.prototype, "replay");
  expect(await holderOf(path, "fresh")).toBe("new-fresh");
  expect(replay).not.toHaveBeenCalled();
  expect(await openDriver(path).push([job("again", { key: "key-job7" })])).toEqual([{ id: "job7", added: false }]);
  expect(await holderOf(path, "in journal")).toBe("other");
});

test("ids and keys that share a hash stay apart", async () => {
  const [one, other] = ["costarring", "liquid"];
  expect(hashOf(one)).toBe(hashOf(other));
  const path = makeHome().path("jobs.json");
  await withDriver(path, (driver) => driver.push([one, other].map((name) => job(name, { key: name }))));
  expect(await holderOf(path, one)).toBe(one);
  expect(await withDriver(path, drain)).toEqual([one, other]);
  expect([await holderOf(path, one), await holderOf(path, other)]).toEqual([one, other]);
});

test("kept keys are found through their index, beyond its end, and without it", async () => {
  const path = makeHome().path("jobs.json");
  const keep = (keys) => withDriver(path, (driver) => driver.record(keys.map((key) => ({ key }))));
  await keep(Array.from({ length: 6000 }, (_, index) => ({ name: `key${index}`, id: `old${index}`, until: FAR })));
  await keep([
    { name: "key1", id: "newer", until: FAR },
    { name: "key2", id: "old2", until: 0 },
  ]);
  const parse = spyOn(JSON, "parse");
  expect(await holderOf(path, "key0")).toBe("old0");
  expect(parse.mock.calls.length).toBeLessThan(20);
  expect([await holderOf(path, "key1"), await holderOf(path, "key2")]).toEqual(["newer", "new-key2"]);
  flipByte(`${path}.ledger/keys.index`);
  expect(await holderOf(path, "key5999")).toBe("old5999");
});

test("history is whole and newest first across blocks, long lines and a torn line", async () => {
  const home = makeHome();
  const now = Date.now();
  const entries = IDS.map((id, index) => ({
    id,
    queue: "q",
    finishedAt: now,
    reply: "é".repeat(index === 9 ? 4e5 : 900),
  }));
  const lines = entries.map((entry) => JSON.stringify(entry)).toSpliced(100, 0, '{"id":"to');
  home.write(
    `jobs.json.ledger/history-${new Date(now).toISOString().slice(0, 10)}.jsonl`,
    `{"jobqLedger":1}\n${lines.join("\n")}`,
  );
  const driver = openDriver(home.path("jobs.json"));
  expect(await collect(driver.history({ queues: undefined }))).toEqual(entries.toReversed());
  expect(await collect(driver.history({ queues: undefined, id: "job3" }))).toEqual([entries[3]]);
});
