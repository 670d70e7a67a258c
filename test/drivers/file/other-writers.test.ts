// Programs that write jobs.json without the lock.
import {
  closeSync,
  existsSync,
  ftruncateSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  utimesSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { setTimeout as pause } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { makeHome } from "../../support/home.js";
import { SHELL_TASKS } from "../../support/jobs.js";
import { until } from "../../support/wait.js";
import { collect, drain, job, openDriver, storedIds, withDriver } from "./support.js";

const SIZES = [
  ["small", 10],
  ["large", 1_500_000],
];

async function homeWithJobs(size = 10) {
  const home = makeHome({ config: { tasks: SHELL_TASKS } });
  const path = home.path("jobs.json");
  const data = JSON.stringify("x".repeat(size));
  await withDriver(path, (driver) => driver.push(["a", "b", "c"].map((id) => job(id, { data }))));
  return { home, path, text: home.read("jobs.json") };
}

/** Writes as if an hour ago, which spares the wait for a writer. */
function leave(path, text) {
  writeFileSync(path, text);
  const then = new Date(Date.now() - 3_600_000);
  utimesSync(path, then, then);
}

describe.each(SIZES)("a %s jobs.json that held jobs", (_, size) => {
  test.each([
    ["blank", () => " \n", /held 3 jobs, and is now blank[\s\S]*backup[\s\S]*echo '\[\]'/],
    ["half-written", (text) => text.slice(0, text.length * 0.6), /invalid JSON[\s\S]*backup[\s\S]*\[\]/],
  ])("and is now %s stops every command, until [] confirms it", async (_, damage, message) => {
    const { home, path, text } = await homeWithJobs(size);
    leave(path, damage(text));
    for (const args of [["add", "--task", "Quick"], ["run"], ["list"]])
      expect(await home.jobq(...args)).toMatchObject({ code: 65, stdout: "", stderr: expect.stringMatching(message) });
    expect(home.read("jobs.json")).toBe(damage(text));
    leave(path, "[]");
    expect(await storedIds(path)).toEqual([]);
    leave(path, "");
    expect(await storedIds(path)).toEqual([]);
  });

  test.each([
    ["blank", () => ""],
    ["missing", undefined],
    ["cut off", (text) => text.slice(0, 100)],
    ["valid but incomplete", (text) => JSON.stringify(JSON.parse(text).slice(0, 1))],
  ])("is waited for while it is %s in mid-run", async (_, partial) => {
    const { path, text } = await homeWithJobs(size);
    const worker = openDriver(path);
    const [first, second] = await worker.claim({ queues: undefined, limit: 2 });
    if (partial) writeFileSync(path, partial(text));
    else rmSync(path);
    const settled = worker.settle([first, second].map((claim) => ({ claim, action: "finish", job: claim.job })));
    await pause(30);
    writeFileSync(path, text);
    expect(await settled).toEqual([true, true]);
    expect(await drain(worker)).toEqual(["c"]);
  });
});

test("a jobs.json that stays missing is a fault that may pass, and is not made anew", async () => {
  const { path } = await homeWithJobs();
  rmSync(path);
  await expect(openDriver(path).push([job("d")])).rejects.toMatchObject({
    code: "DAMAGED_QUEUE",
    transient: true,
    message: expect.stringContaining("now missing"),
  });
  expect(existsSync(path)).toBe(false);
});

test("a hand-written file is known to have held jobs once a run has seen it", async () => {
  const home = makeHome();
  const path = home.write("jobs.json", '[{"id":"a","taskName":"T","taskData":1,"availableAt":"2100-01-01"}]');
  await home.jobq("run");
  leave(path, "");
  expect((await home.jobq("run")).code).toBe(65);
});

test("a listing never mixes in bytes that were written over a large file", async () => {
  const { path, text } = await homeWithJobs(1_500_000);
  const listing = openDriver(path).list({ queues: undefined })[Symbol.asyncIterator]();
  await listing.next();
  leave(path, text.replaceAll("xx", "yy"));
  await expect(listing.next()).rejects.toThrow("another program is rewriting it");
});

describe("a write into the file that jobq has just replaced", () => {
  /** Opens jobs.json, lets jobq finish its three jobs and add another, and only then writes. */
  async function writeLate(edit) {
    const { home, path, text } = await homeWithJobs();
    const file = openSync(path, "r+");
    await withDriver(path, drain);
    await withDriver(path, (driver) => driver.push([job("d")]));
    const written = edit(text);
    ftruncateSync(file);
    writeSync(file, written, 0);
    closeSync(file);
    const conflicts = () => readdirSync(home.dir).filter((name) => name.includes("conflict"));
    return { home, path, written, conflicts };
  }

  test("has its new jobs merged once, and brings no finished job back", async () => {
    const added = [
      { id: "late", taskName: "Task", taskData: 1 },
      { taskName: "Task", taskData: 2 },
    ];
    const { path, conflicts } = await writeLate((text) => JSON.stringify([...JSON.parse(text), ...added]));
    expect(await withDriver(path, drain)).toEqual(["d", "late", expect.stringMatching(/^job_/)]);
    expect(await storedIds(path)).toEqual([]);
    expect(conflicts()).toEqual([]);
  });

  test("changes nothing if it is the same text", async () => {
    const { path, conflicts } = await writeLate((text) => text);
    expect(await storedIds(path)).toEqual(["d"]);
    expect(conflicts()).toEqual([]);
  });

  test.each([
    ["edits a job", (text) => text.replace("xxx", "yyy")],
    ["puts a job first", (text) => text.replace("[", '[{"taskName":"Task","taskData":1},')],
  ])("is kept aside and reported if it %s", async (_, edit) => {
    const { home, path, written, conflicts } = await writeLate(edit);
    const { stderr } = await home.jobq("list");
    const [name] = conflicts();
    expect(home.read(name)).toBe(written);
    expect(stderr).toContain(name);
    expect(await home.jobq("status", "--check")).toMatchObject({ code: 1, stdout: expect.stringContaining(name) });
    expect((await home.jobq("doctor")).stdout).toContain(name);
    expect(await storedIds(path)).toEqual(["d"]);
  });

  test("is left to finish, and kept aside if it never does", async () => {
    const { home, path, written, conflicts } = await writeLate((text) => text.slice(0, 50));
    await storedIds(path);
    expect(conflicts()).toEqual([]);
    const warning = vi.spyOn(process, "emitWarning").mockReturnValue();
    onTestFinished(() => warning.mockRestore());
    aMinuteLater();
    await storedIds(path);
    expect(conflicts().map((name) => home.read(name))).toEqual([written]);
    expect(warning).toHaveBeenCalledOnce();
  });
});

function aMinuteLater() {
  vi.setSystemTime(Date.now() + 60_000);
  onTestFinished(() => void vi.useRealTimers());
}

test("replaced files are few, and the next minute's command deletes them", async () => {
  const { home, path } = await homeWithJobs();
  const driver = openDriver(path);
  for (let count = 0; count < 50; count++) await driver.push([job(`job${count}`)]);
  expect(readdirSync(`${path}.replaced`).length).toBeLessThan(35);
  await until(() => !readdirSync(home.dir).some((name) => name.includes(".lock")));
  aMinuteLater();
  expect(await collect(openDriver(path).list({ queues: undefined }))).toHaveLength(53);
  expect(readdirSync(home.dir).sort()).toEqual([
    "config.json",
    "jobs.json",
    "jobs.json.baseline",
    "jobs.json.journal",
    "jobs.json.reserve",
  ]);
  expect(JSON.parse(readFileSync(path, "utf8"))).toHaveLength(53);
});
