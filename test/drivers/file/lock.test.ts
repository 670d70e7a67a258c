import { fork } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { Lock } from "../../../src/drivers/file/lock.js";
import { liveness, newOwner } from "../../../src/drivers/file/owner.js";
import { ROOT, start } from "../../support/command.js";
import { makeHome, temporaryFolder } from "../../support/home.js";
import { lacks } from "../../support/programs.js";

const access = () => ({ mode: 0o600, uid: -1, gid: -1 });

async function contender(path) {
  const child = fork(join(ROOT, "test/drivers/file/lock-contender.ts"), [path], {
    execArgv: ["--import", "tsx"],
    cwd: ROOT,
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const [owner] = await once(child, "message");
  return { child, owner };
}

async function deadOwner(path) {
  const { child, owner } = await contender(path);
  child.kill("SIGKILL");
  await once(child, "exit");
  return owner;
}

function plant(path, owner) {
  mkdirSync(path, { recursive: true });
  writeFileSync(join(path, owner), "");
}

/** Makes the lock's own clock run a second each time it is read. */
function hurry() {
  let seconds = process.uptime();
  const spy = vi.spyOn(process, "uptime").mockImplementation(() => seconds++);
  onTestFinished(() => spy.mockRestore());
}

test("many processes that meet a dead owner's lock never share it", async () => {
  const path = join(temporaryFolder(), "lock");
  const dead = await deadOwner(path);
  const contenders = await Promise.all(Array.from({ length: 8 }, () => contender(path)));
  const replies = [];
  for (let round = 0; round < 100; round++) {
    // A contender replies just before it lets go, so wait for the lock before planting the next stale one.
    const mine = new Lock(path, { access });
    await mine.take();
    plant(path, dead);
    mine.release();
    const answers = contenders.map(({ child }) => once(child, "message"));
    for (const { child } of contenders) child.send("go");
    replies.push(...(await Promise.all(answers)).map(([reply]) => reply));
  }
  expect(replies).toEqual(Array(800).fill("alone"));
});

test("gives up on a live owner, naming it, and leaves its lock alone", async () => {
  const folder = temporaryFolder();
  const path = join(folder, "lock");
  const holder = new Lock(path, { access });
  await holder.take();
  hurry();
  await expect(new Lock(path, { access }).take()).rejects.toMatchObject({
    code: "STORAGE",
    transient: true,
    message: expect.stringContaining(`process ${process.pid}`),
  });
  expect(readdirSync(path)).toEqual([holder.owner]);
  expect(readdirSync(folder)).toEqual(["lock"]);
});

test.each([
  ["reports progress", (holder) => holder.reportProgress()],
  [
    "keeps letting go and taking it again",
    (holder) => {
      holder.release(true);
      holder.tryTake();
    },
  ],
])("waits far beyond its timeout while the holder %s", async (_, work) => {
  const path = join(temporaryFolder(), "lock");
  const holder = new Lock(path, { access });
  await holder.take();
  let seconds = process.uptime();
  const clock = vi.spyOn(process, "uptime").mockImplementation(() => seconds);
  onTestFinished(() => clock.mockRestore());
  const waiter = new Lock(path, { access });
  const outcome = waiter.take().catch((error) => error);
  for (let round = 0; round < 20; round++) {
    await pause(10);
    seconds += 10;
    work(holder);
  }
  holder.release();
  expect(await outcome).toBeUndefined();
  expect(readdirSync(path)).toEqual([waiter.owner]);
});

test("an owner on another host loses the lock after its lease", async () => {
  const path = join(temporaryFolder(), "lock");
  plant(path, "1.1.1.0abc.x@elsewhere.example");
  const lock = new Lock(path, { access });
  expect(lock.tryTake()).toBe(false);
  hurry();
  await lock.take();
  expect(readdirSync(path)).toEqual([lock.owner]);
});

test("a holder that stalled and was evicted does not write, and does not release its successor's lock", async () => {
  const path = join(temporaryFolder(), "lock");
  const stalled = new Lock(path, { access });
  const successor = new Lock(path, { access });
  await stalled.take();
  successor.evict(stalled.owner);
  await successor.take();
  const later = vi.spyOn(process, "uptime").mockReturnValue(process.uptime() + 60);
  onTestFinished(() => later.mockRestore());
  expect(() => stalled.confirm()).toThrow(/stalled/);
  stalled.release(true);
  expect(readdirSync(path)).toEqual([successor.owner]);
});

test.skipIf(lacks("/proc", existsSync("/proc/self/stat")))(
  "tells a live owner from a reused pid, an earlier boot and a container",
  () => {
    const owner = newOwner();
    const withPart = (index, value) => owner.split(".").with(index, value).join(".");
    expect(liveness(owner)).toBe("alive");
    expect(liveness(withPart(1, "1"))).toBe("dead");
    expect(liveness(withPart(2, "1"))).toBe("unknown");
    expect(liveness(withPart(3, "0"))).toBe("dead");
  },
);

test("a program that adds job after job, and never closes its queue, leaves no lock folder behind", async () => {
  const home = makeHome();
  const script = `const { Job, JobQueue } = require("${ROOT}dist/index.js");
    const queue = new JobQueue();
    (async () => { for (let n = 0; n < 5; n++) await queue.addJob(new Job("Task", n)); })();`;
  await start(process.execPath, ["--eval", script], { env: { JOBQ_HOME: home.dir } }).ended;
  expect(readdirSync(home.dir).filter((name) => name.includes(".lock"))).toEqual([]);
  expect(await home.list()).toHaveLength(5);
});
