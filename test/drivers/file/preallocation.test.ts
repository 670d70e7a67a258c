// The zeros that a worker keeps after the journal's last commit.
import fs, { readFileSync, rmSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { expect, onTestFinished, test, vi } from "vitest";
import { FileDriver } from "../../../src/drivers/file/driver.js";
import { QueueFiles } from "../../../src/drivers/file/files.js";
import { Journal } from "../../../src/drivers/file/journal.js";
import { makeHome } from "../../support/home.js";

const job = (id) => ({ id, taskName: "Task", data: "{}", queue: "default", attempts: 0, createdAt: 0 });
const claimed = async (driver) => (await driver.claim({ queues: undefined, limit: 9 })).map(({ job }) => job.id);

/** A worker that is on a job, in a queue so large that adding only appends. */
async function busyWorker() {
  const home = makeHome();
  const path = home.write("jobs.json", JSON.stringify([{ id: "large", taskName: "A", taskData: "x".repeat(1.2e6) }]));
  const open = () => {
    const driver = new FileDriver(path, { retryAfter: 60_000, keepHistory: 60_000 });
    onTestFinished(() => driver.close());
    return driver;
  };
  const worker = open();
  await claimed(worker);
  const journal = `${path}.journal`;
  expect(readFileSync(journal).at(-1)).toBe(0);
  return { home, worker, open, journal, end: readFileSync(journal).indexOf(0) };
}

/** So that a worker's last stat of the journal never grows old. */
function stopTheClock(secondsAhead = 0) {
  const uptime = vi.spyOn(process, "uptime").mockReturnValue(process.uptime() + secondsAhead);
  onTestFinished(() => uptime.mockRestore());
}

test("a worker sees at once what another process adds, and a checkpoint by it", async () => {
  const { worker, open } = await busyWorker();
  stopTheClock();
  const other = open();
  await other.push([job("appended")]);
  expect(await claimed(worker)).toEqual(["appended"]);

  // Once the first has written jobs.json, a checkpoint of a key alone replaces nothing but the journal.
  await other.count(undefined);
  await other.tidy();
  await other.record([{ key: { name: "key", id: "done", until: Date.now() + 60_000 } }]);
  await worker.swapNote("note", undefined, "text");
  await other.count(undefined);
  await other.tidy();
  await other.push([job("after the checkpoint")]);
  expect(await claimed(worker)).toEqual(["after the checkpoint"]);
});

test("add finds the end of the journal without replaying it", async () => {
  const { home, open } = await busyWorker();
  const replay = vi.spyOn(Journal.prototype, "replay");
  onTestFinished(() => replay.mockRestore());
  await open().push([job("added")]);
  expect(replay).not.toHaveBeenCalled();
  expect((await home.list()).map(({ id }) => id)).toEqual(["large", "added"]);
});

test.each([
  ["its start", '0badc0de . [["add",{"id":"to'],
  ["its end", '\0\0\0\0\0\0\0\0\0\0\0\0rn"}]]\n'],
])("a commit of which only %s reached the preallocated space is dropped", async (_, torn) => {
  const { home, open, journal, end } = await busyWorker();
  const bytes = readFileSync(journal);
  bytes.write(torn, end);
  writeFileSync(journal, bytes);
  await open().push([job("added")]);
  expect(readFileSync(journal).toString()).toMatch(/"added".*\n$/);
  expect((await home.list()).map(({ id }) => id)).toEqual(["large", "added"]);
});

test("a worker notices a journal that was deleted by hand", async () => {
  const { worker, open, journal } = await busyWorker();
  rmSync(journal);
  await open().push([job("added")]);
  // A worker trusts its last stat of the journal for a few milliseconds.
  stopTheClock(1);
  expect(await claimed(worker)).toContain("added");
});

test("a checkpoint that has lost the lock does not cut off what another process has added since", async () => {
  const { home, open } = await busyWorker();
  const lock = { confirm: vi.fn(), reportProgress() {} };
  const stalled = new QueueFiles(home.path("jobs.json"), lock);
  onTestFinished(() => stalled.forget());
  stalled.load();
  await open().push([job("added")]);
  lock.confirm.mockImplementation(() => {
    throw new Error("lost");
  });
  expect(() => stalled.checkpoint()).toThrow("lost");
  expect((await home.list()).map(({ id }) => id)).toEqual(["large", "added"]);
});

test("a checkpoint gives preallocated space back to the disk before it writes anything", async () => {
  const { home, worker, journal } = await busyWorker();
  await worker.record([{ key: { name: "key", id: "done", until: Date.now() + 60_000 } }]);
  expect(readFileSync(journal).at(-1)).toBe(0);
  home.write("jobs.json.ledger", "a file in the way of the checkpoint");
  await worker.tidy();
  expect(readFileSync(journal).toString()).toMatch(/"done".*\n$/);
});

test("a reader without the lock does not take a writer that overtook it for damage", async () => {
  const { worker, journal, end } = await busyWorker();
  for (const name of ["first", "second"]) await worker.swapNote(name, undefined, "text");
  const reader = new Journal(journal);
  reader.open("read");
  onTestFinished(() => reader.close());

  const { readSync } = fs;
  const read = vi.spyOn(fs, "readSync").mockImplementationOnce((file, bytes, offset, length, position) => {
    const count = readSync(file, bytes, offset, length, position);
    bytes.fill(0, end - position, end - position + 10);
    return count;
  });
  syncBuiltinESMExports();
  onTestFinished(() => {
    read.mockRestore();
    syncBuiltinESMExports();
  });
  const changes = [];
  reader.replay((change) => changes.push(change[1]));
  expect(read).toHaveBeenCalledTimes(2);
  // A new journal starts with a count of 0 jobs, and the worker then records the one that it found.
  expect(changes).toEqual([0, 1, "large", "first", "second"]);
});
