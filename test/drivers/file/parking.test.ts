import { execFileSync, fork } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { test as anyTest, expect, onTestFinished, vi } from "vitest";
import * as disk from "../../../src/drivers/file/disk.js";
import { Journal } from "../../../src/drivers/file/journal.js";
import { Lock } from "../../../src/drivers/file/lock.js";
import { askForLock } from "../../../src/drivers/file/parking-flags.js";
import { ParkingLock } from "../../../src/drivers/file/parking-lock.js";
import { Job, JobQueue } from "../../../src/index.js";
import { BIN, ROOT } from "../../support/command.js";
import { makeHome, modeOf, temporaryFolder } from "../../support/home.js";
import { lacks } from "../../support/programs.js";
import { openDriver } from "./support.js";

const test = anyTest.skipIf(lacks("a local file system on Linux", disk.isOnLocalFileSystem(tmpdir())));
const options = { access: () => ({ mode: 0o660, uid: -1, gid: -1 }) };

/** A lock whose clock moves only as the test says, in milliseconds. */
function timedLock() {
  const folder = temporaryFolder();
  const path = join(folder, "lock");
  const lock = new ParkingLock(path, options);
  let seconds = process.uptime();
  const clock = vi.spyOn(process, "uptime").mockImplementation(() => seconds);
  onTestFinished(() => clock.mockRestore());
  const pass = (milliseconds) => {
    seconds += milliseconds / 1000;
  };
  const commit = ({ after, takes }) => {
    pass(after);
    expect(lock.tryTake()).toBe(true);
    pass(takes);
    lock.release(true);
  };
  return { folder, path, lock, pass, commit };
}

function parkedLock() {
  const timed = timedLock();
  for (let commits = 0; commits < 2; commits++) timed.commit({ after: 1, takes: 5 });
  expect(readdirSync(timed.path)).toEqual([timed.lock.owner]);
  return timed;
}

test("a holder whose pauses are longer than its commits leaves the lock free in them", () => {
  const { path, commit } = timedLock();
  for (let commits = 0; commits < 3; commits++) commit({ after: 5, takes: 1 });
  expect(existsSync(path)).toBe(false);
});

test("a lock is not parked on a file system that may keep an open file in its folder", () => {
  expect(disk.isOnLocalFileSystem("/proc")).toBe(false);
  const remote = vi.spyOn(disk, "isOnLocalFileSystem").mockReturnValue(false);
  onTestFinished(() => remote.mockRestore());
  const { path, commit } = timedLock();
  for (let commits = 0; commits < 3; commits++) commit({ after: 1, takes: 5 });
  expect(existsSync(path)).toBe(false);
});

test("a step that follows a commit whose lock could not be released is still tried", async () => {
  const driver = openDriver(join(temporaryFolder(), "jobs.json"));
  const failing = vi.spyOn(Lock.prototype, "release").mockImplementationOnce(() => {
    throw Object.assign(new Error("EIO"), { code: "EIO", syscall: "unlink" });
  });
  onTestFinished(() => failing.mockRestore());
  const swaps = driver.swapNote("a", undefined, "1").then(() => driver.swapNote("a", "1", "2"));
  expect(await swaps).toBe(true);
});

test("a parked lock is free once the event loop has turned", async () => {
  const { path } = parkedLock();
  await nextTurn();
  expect(existsSync(path)).toBe(false);
});

test("closing a parked lock leaves nothing behind", async () => {
  const { folder, lock } = parkedLock();
  lock.close();
  await nextTurn();
  expect(readdirSync(folder)).toEqual([]);
});

test("a waiter has a parked lock at once, and the holder neither uses nor releases it afterwards", async () => {
  const { path, lock } = parkedLock();
  const waiter = new Lock(path, options);
  void waiter.take();
  expect(readdirSync(path)).toEqual([waiter.owner]);
  await nextTurn();
  expect(lock.tryTake()).toBe(false);
  expect(readdirSync(path)).toEqual([waiter.owner]);
});

test("a holder that is asked in the middle of a commit keeps the lock until that ends, and then makes way", async () => {
  const { path, lock, pass } = parkedLock();
  expect(lock.tryTake()).toBe(true);
  expect(askForLock(join(path, lock.owner))).toBe("next");
  pass(5);
  lock.release(true);
  expect([lock.tryTake(), lock.tryTake(), existsSync(path)]).toEqual([false, false, false]);
  await lock.take();
  expect(readdirSync(path)).toEqual([lock.owner]);
});

test("a waiter that had backed off looks again at once when it has asked", async () => {
  const { path, lock, pass, commit } = timedLock();
  commit({ after: 1, takes: 5 });
  lock.tryTake();
  const sleeps = [];
  const timers = vi.spyOn(globalThis, "setTimeout").mockImplementation((wake, delay) => sleeps.push({ wake, delay }));
  onTestFinished(() => timers.mockRestore());
  const lookAgain = async () => {
    sleeps.at(-1).wake();
    await nextTurn();
    return sleeps.at(-1).delay;
  };
  void new Lock(path, options).take();
  for (let looks = 0; looks < 20; looks++) await lookAgain();
  expect(sleeps.at(-1).delay).toBeGreaterThan(100);
  pass(5);
  lock.release(true);
  expect(lock.tryTake()).toBe(true);
  expect(await lookAgain()).toBeLessThan(2);
});

test("a waiter that stalls between asking and unlinking cannot evict the holder from a later commit", async () => {
  const { path, lock } = parkedLock();
  const asked = lock.owner;
  expect(askForLock(join(path, asked))).toBe("parked");
  await lock.take();
  new Lock(path, options).evict(asked);
  expect(readdirSync(path)).toEqual([lock.owner]);
});

test("a holder that was evicted while it was parked past the lease does not resume", () => {
  const { path, lock, pass } = parkedLock();
  const successor = new Lock(path, options);
  pass(60_000);
  successor.evict(lock.owner);
  expect([successor.tryTake(), lock.tryTake()]).toEqual([true, false]);
  expect(readdirSync(path)).toEqual([successor.owner]);
});

test("a parked holder on another host is not asked", async () => {
  const path = join(temporaryFolder(), "lock");
  const file = join(path, "1.1.1.0abc.x@elsewhere.example");
  mkdirSync(path);
  writeFileSync(file, "p");
  const waiter = new Lock(path, options);
  const taking = waiter.take();
  expect(readFileSync(file, "utf8")).toBe("p");
  waiter.evict(readdirSync(path)[0]);
  await taking;
});

test("whoever may write the queue may ask for its lock", () => {
  const { path, lock } = parkedLock();
  expect(modeOf(join(path, lock.owner))).toBe(0o660);
});

test("processes that park the lock and ask each other for it never share it", async () => {
  const path = join(temporaryFolder(), "lock");
  writeFileSync(`${path}-count`, "0");
  const children = Array.from({ length: 3 }, () =>
    fork(join(ROOT, "test/drivers/file/parking-contender.ts"), [path, "30000"], {
      execArgv: ["--import", "tsx"],
      cwd: ROOT,
    }),
  );
  for (const child of children) onTestFinished(() => void child.kill("SIGKILL"));
  await Promise.all(children.map((child) => once(child, "message")));
  const replies = children.map((child) => once(child, "message"));
  for (const child of children) child.send("go");
  const timesAsked = (await Promise.all(replies)).reduce((sum, [reply]) => sum + reply.timesAsked, 0);
  expect(timesAsked).toBeGreaterThan(0);
  expect(readFileSync(`${path}-count`, "utf8")).toBe("90000");
});

test("a handler that blocks its process while the lock is parked can run jobq add", async () => {
  const home = makeHome({ config: { tasks: { Other: { command: ["true"] } } } });
  // The lock's clock runs only in a sync, as if the disk were slow and the jobs quick.
  let seconds = process.uptime();
  const clock = vi.spyOn(process, "uptime").mockImplementation(() => seconds);
  const append = Journal.prototype.append;
  const slowDisk = vi.spyOn(Journal.prototype, "append").mockImplementation(function (...args) {
    seconds += 0.025;
    append.apply(this, args);
  });
  onTestFinished(() => {
    for (const spy of [clock, slowDisk]) spy.mockRestore();
  });
  const wasParked = [];
  const Block = () => {
    wasParked.push(existsSync(home.path("jobs.json.lock")));
    execFileSync(process.execPath, [BIN, "add", "--task", "Other", "--data", "{}"], { env: { JOBQ_HOME: home.dir } });
  };
  const queue = new JobQueue({ home: home.dir, tasks: { Block, Quick() {} } });
  onTestFinished(() => queue.close());
  await queue.addJobs(["Quick", "Quick", "Block", "Quick", "Quick", "Block"].map((task) => new Job(task, {})));
  expect(await queue.executeJobs()).toMatchObject({ done: 8, retried: 0, failed: 0 });
  expect(wasParked).toEqual([true, true]);
});
