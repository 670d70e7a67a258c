import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import {
  chmodSync,
  chownSync,
  cpSync,
  existsSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { collect } from "../../src/contract/case-context.js";
import { newOwner } from "../../src/drivers/file/owner.js";
import { Job, JobQueue } from "../../src/index.js";
import { BIN } from "../support/command.js";
import { makeHome, modeOf, relayForTest, temporaryFolder } from "../support/home.js";
import { canSwitchUser, commandOfUser } from "../support/other-user.js";
import { lacks } from "../support/programs.js";
import { startRedis } from "../support/servers/redis.js";
import { until } from "../support/wait.js";

function open(home: string, options = {}) {
  const queue = new JobQueue({ home, tasks: { Work() {} }, ...options });
  onTestFinished(() => queue.close());
  return queue;
}

const newFolder = () => `${temporaryFolder()}/backup`;
const work = (data) => new Job("Work", data);
const dataIn = async (queue) => (await queue.getJobs()).map(({ taskData }) => taskData);

test("a backup is a private, paused home, and after resume one like any other", async () => {
  const relay = await relayForTest();
  const schedules = { nightly: { cron: "0 2 * * *", timezone: "UTC", task: "Say" } };
  const home = makeHome({ env: relay.env, config: { tasks: { Say: { command: ["./say.sh"] } }, schedules } });
  chmodSync(home.dir, 0o755);
  chmodSync(home.write("say.sh", "#!/bin/sh\necho said"), 0o750);
  chmodSync(home.write("templates/welcome.md", "Hello"), 0o644);
  const done = await home.add("--task", "Say", "--key", "invoice");
  await home.jobq("run");
  const terms = randomBytes(100_000);
  await home.addMail("ada@example.com", "--attach", home.write("terms.pdf", terms));
  const dir = newFolder();
  expect(await home.jobq("backup", dir)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("1 job"),
    stderr: "",
  });

  const inBackup = (...args: string[]) => home.jobq(...args, "--home", dir);
  expect([(await inBackup("run")).code, relay.mails]).toEqual([0, []]);
  expect(modeOf(dir)).toBe(0o700);
  for (const name of [".env", "config.json", "jobs.json", "say.sh", "templates", "templates/welcome.md"])
    expect(modeOf(`${dir}/${name}`), name).toBe(modeOf(home.path(name)));
  for (const args of [["list"], ["history"], ["schedules"]])
    expect((await inBackup(...args, "--json")).stdout).toBe((await home.jobq(...args, "--json")).stdout);

  rmSync(home.dir, { recursive: true });
  expect((await inBackup("resume")).stdout).toBe("Resumed every queue\n");
  expect((await inBackup("add", "--task", "Say", "--key", "invoice")).stdout.trim()).toBe(done);
  expect((await inBackup("logs", done)).stdout).toBe("said\n");
  expect(await inBackup("run")).toMatchObject({ code: 0, stderr: "" });
  expect(relay.mails.map(({ parsed }) => parsed.attachments[0].content.equals(terms))).toEqual([true]);
});

test("every job is either stored or in the history, in each backup of a queue that is being run", async () => {
  const home = makeHome({ config: { tasks: { Work: { module: "./work.mjs" } } } });
  home.write("work.mjs", "export default () => new Promise((done) => setTimeout(done, 1));");
  const [live, dir] = [open(home.dir, { tasks: {} }), newFolder()];
  const ids = await live.addJobs(Array.from({ length: 3000 }, (_, n) => work(n)));
  const run = home.start(["run", "--watch"]);
  await until(() => run.output.stdout.includes("done"));
  for (let round = 0; round < 6; round++) {
    // An add from another process ends with a checkpoint.
    const adding = home.add("--task", "Work");
    do await live.backup(dir);
    while (await Promise.race([adding.then(() => false), new Promise((go) => setImmediate(go, true))]));
    const backup = open(dir, { tasks: {} });
    const found = [...(await backup.getJobs()), ...(await collect(backup.history()))].map(({ id }) => id);
    expect(found.filter((id) => ids.includes(id)).sort()).toEqual(ids.toSorted());
    await backup.close();
    ids.push(await adding);
  }
  expect(existsSync(`${dir}/jobs.json.torn`)).toBe(false);
});

test("only an earlier backup that was never resumed is replaced, and only by a whole one", async () => {
  const home = makeHome();
  const [live, dir] = [open(home.dir), newFolder()];
  for (const refused of [temporaryFolder(), home.dir, home.path("backups/new"), home.write("file", ""), ""])
    await expect(live.backup(refused)).rejects.toMatchObject({ code: "USAGE" });
  for (const data of [1, 2]) {
    await live.addJob(work(data));
    expect(await live.backup(dir)).toEqual({ home: dir, jobs: data, leftOut: [] });
  }
  await live.close();
  const whole = home.read("jobs.json");
  home.write("jobs.json", "[{");
  await expect(live.backup(dir)).rejects.toMatchObject({ code: "DAMAGED_QUEUE" });
  expect([readdirSync(`${dir}/..`), await dataIn(open(dir))]).toEqual([["backup"], [1, 2]]);

  home.write("jobs.json", whole);
  await open(dir).resume();
  await expect(live.backup(dir)).rejects.toThrow("has been resumed");
});

describe("a backup is replaced only by a backup of the same home", () => {
  const ANOTHER_HOME = { code: 64, stderr: expect.stringContaining("is a backup of another home") };
  const beside = (dir) => readdirSync(dirname(dir)).sort();

  /** A home with the job "first", and its backup. */
  async function backedUp() {
    const [home, dir] = [makeHome(), newFolder()];
    await home.add("--task", "Work", "--data", '"first"');
    expect(await home.jobq("backup", dir)).toMatchObject({ code: 0, stderr: "" });
    return { home, dir };
  }

  /** Leaves the mark as jobq 0.3.0 wrote it. */
  function dropId(dir) {
    const { madeAt, paused } = JSON.parse(readFileSync(`${dir}/paused-backup.json`, "utf8"));
    writeFileSync(`${dir}/paused-backup.json`, JSON.stringify({ madeAt, paused }));
    rmSync(`${dir}/home-id.json`, { force: true });
  }

  /** Moves the backup to where a `backup` that was killed between its two renames leaves it. */
  function abandon(dir) {
    const deadPid = execFileSync("sh", ["-c", "echo $$"], { encoding: "utf8" }).trim();
    const folder = `${dir}.partial.${newOwner().replace(new RegExp(`\\b${process.pid}\\b`), deadPid)}`;
    mkdirSync(folder);
    renameSync(dir, `${folder}/old`);
    return folder;
  }

  test("so not by a home that was deleted and made again, nor by a second home", async () => {
    const { home, dir } = await backedUp();
    rmSync(home.dir, { recursive: true });
    await home.add("--task", "Work");
    for (const other of [home, (await backedUp()).home])
      expect(await other.jobq("backup", dir)).toMatchObject(ANOTHER_HOME);
    expect([beside(dir), await dataIn(open(dir))]).toEqual([["backup"], ["first"]]);
  });

  test("so not by a copy of the home, even once the original is gone", async () => {
    const { home, dir } = await backedUp();
    const copy = makeHome();
    cpSync(home.dir, copy.dir, { recursive: true });
    expect(await copy.jobq("backup", dir)).toMatchObject(ANOTHER_HOME);
    rmSync(home.dir, { recursive: true });
    expect(await copy.jobq("backup", dir)).toMatchObject(ANOTHER_HOME);
  });

  test("so not by a restore that was only rehearsed", async () => {
    const { home, dir } = await backedUp();
    const rehearsal = makeHome();
    cpSync(dir, rehearsal.dir, { recursive: true });
    await rehearsal.jobq("resume");
    expect(await rehearsal.jobq("backup", dir)).toMatchObject(ANOTHER_HOME);
    expect(await home.jobq("backup", dir)).toMatchObject({ code: 0, stderr: "" });
  });

  test("which a home that was moved is, with a link left in its place", async () => {
    const { home, dir } = await backedUp();
    const moved = newFolder();
    renameSync(home.dir, moved);
    symlinkSync(moved, home.dir);
    expect(await home.jobq("backup", dir)).toMatchObject({ code: 0, stderr: "" });
    expect(beside(dir)).toEqual(["backup"]);
  });

  test.skipIf(lacks("root, to act as another user", canSwitchUser))("also by a user who may only read it", async () => {
    const { home } = await backedUp();
    home.write("jobs.json", "[]");
    await home.add("--task", "Work", "--data", '"second"');
    const [reader, dir] = [4002, newFolder()];
    chownSync(dirname(dir), reader, reader);
    for (const name of ["", ...readdirSync(home.dir, { recursive: true })])
      if (!/\.(baseline|removed)/.test(name)) chmodSync(home.path(name), modeOf(home.path(name)) | 0o005);
    const asReader = commandOfUser(reader);
    for (const _ of ["first night", "second night"])
      expect(await asReader("backup", dir, "--home", home.dir)).toMatchObject({
        code: 0,
        stderr: expect.stringContaining("jobs.json.removed has the jobs that edits removed"),
      });
    expect([beside(dir), await dataIn(open(dir))]).toEqual([["backup"], ["second"]]);
  });

  test.each(["in its place", "elsewhere"])("which a home that was restored %s is", async (where) => {
    const { home, dir } = await backedUp();
    const restored = where === "elsewhere" ? makeHome() : home;
    rmSync(home.dir, { recursive: true });
    cpSync(dir, restored.dir, { recursive: true });
    await restored.jobq("resume");
    await restored.add("--task", "Work", "--data", '"second"');
    expect(await restored.jobq("backup", dir)).toMatchObject({ code: 0, stderr: "" });
    expect([beside(dir), await dataIn(open(dir))]).toEqual([["backup"], ["first", "second"]]);
  });

  test("also when a schedule makes it, or when it is itself backed up", async () => {
    const [dir, second] = [newFolder(), newFolder()];
    const command = [process.execPath, BIN, "backup", dir];
    const home = makeHome({ config: { schedules: { nightly: { cron: "0 2 1 1 *", command } } } });
    const live = open(home.dir);
    for (const _ of ["first night", "second night"]) {
      await live.runSchedule("nightly");
      expect(await live.executeJobs()).toMatchObject({ done: 1, failed: 0 });
      expect(await home.jobq("backup", second, "--home", dir)).toMatchObject({ code: 0, stderr: "" });
    }
    expect([beside(dir), beside(second)]).toEqual([["backup"], ["backup"]]);
  });

  test("and one that does not say whose it is gets a free name, once", async () => {
    const { dir } = await backedUp();
    dropId(dir);
    mkdirSync(`${dir}.old`);
    const home = makeHome();
    expect(await home.jobq("backup", dir)).toMatchObject({ code: 0, stderr: expect.stringContaining(`${dir}.old-2`) });
    expect(await home.jobq("backup", dir)).toMatchObject({ code: 0, stderr: "" });
    expect(beside(dir)).toEqual(["backup", "backup.old", "backup.old-2"]);
    expect(await dataIn(open(`${dir}.old-2`))).toEqual(["first"]);
  });

  test("and a home that cannot record its id is backed up, and deletes no backup", async () => {
    const [home, dir] = [makeHome(), newFolder()];
    // Unlike a mode, this stops root's write too.
    mkdirSync(home.path("home-id.json.tmp"));
    await open(home.dir).backup(dir);
    expect(await open(home.dir).backup(dir)).toMatchObject({ setAside: `${dir}.old` });
  });

  test("even after a kill that left the folder's name free", async () => {
    const { home, dir } = await backedUp();
    abandon(dir);
    expect(await makeHome().jobq("backup", dir)).toMatchObject(ANOTHER_HOME);
    expect([beside(dir), await dataIn(open(dir))]).toEqual([["backup"], ["first"]]);
    abandon(dir);
    expect(await home.jobq("backup", dir)).toMatchObject({ code: 0, stderr: "" });
    expect(beside(dir)).toEqual(["backup"]);
  });

  test("even after a kill that came before an unknown backup had its new name", async () => {
    const [{ dir }, next] = [await backedUp(), await backedUp()];
    dropId(dir);
    abandon(dir);
    renameSync(next.dir, dir);
    expect(await open(next.home.dir).backup(dir)).toMatchObject({ setAside: `${dir}.old` });
    expect(beside(dir)).toEqual(["backup", "backup.old"]);
  });
});

describe("a backup never reaches the live queue", () => {
  const named = (path) =>
    `{\n  // Ours\n  "default": "own", "connections": { "own": { "driver": "file", "path": "${path}" } } }`;
  test.each([
    ["an absolute path in the home", (home) => home.write("config.json", named(home.path("var/jobs.json")))],
    ["a path outside it", (home, outside) => home.write("config.json", named(outside))],
    ["a variable", (home, outside) => home.write("config.json", named(`\${QUEUE}`)) && home.setEnv({ QUEUE: outside })],
    ["JOBQ_FILE in .env", (home, outside) => home.setEnv({ JOBQ_FILE: outside })],
    ["a link", (home, outside) => symlinkSync(outside, home.path("jobs.json"))],
    [
      "a linked folder",
      (home, outside) =>
        home.write("config.json", named("var/q.json")) && symlinkSync(dirname(outside), home.path("var")),
    ],
  ])("that %s names", async (_, setUp) => {
    const [home, dir] = [makeHome(), newFolder()];
    setUp(home, `${temporaryFolder()}/q.json`);
    const live = open(home.dir);
    await live.addJob(work("before"));
    await live.backup(dir);
    await live.addJob(work("after"));
    const backup = open(dir);
    expect(await backup.executeJobs()).toMatchObject({ done: 0 });
    await backup.resume();
    expect(await backup.executeJobs()).toMatchObject({ done: 1 });
    expect(await dataIn(live)).toEqual(["before", "after"]);
    if (existsSync(home.path("config.json"))) expect(readFileSync(`${dir}/config.json`, "utf8")).toContain("// Ours");
  });

  test("that an option names", async () => {
    const [home, dir, file] = [makeHome(), newFolder(), `${temporaryFolder()}/q.json`];
    const live = open(home.dir, { file });
    await live.addJob(work(1));
    await live.backup(dir);
    await expect(open(dir, { file }).resume()).rejects.toThrow("never resumed");
    expect(await dataIn(open(dir))).toEqual([1]);
  });

  test("in a SQLite file of the home", async () => {
    const [home, dir] = [makeHome(), newFolder()];
    home.configure({ default: "db", connections: { db: { driver: "database", url: `sqlite:${home.path("q.db")}` } } });
    const live = open(home.dir);
    await live.addJob(work(1));
    expect(await live.backup(dir)).toMatchObject({ leftOut: [] });
    const backup = open(dir);
    await expect(backup.executeJobs()).rejects.toThrow("never resumed");
    await backup.resume();
    expect([(await backup.executeJobs()).done, await dataIn(live)]).toEqual([1, [1]]);
  });

  test.skipIf(lacks("redis-server"))("on a server, and says what that server's backup must cover", async () => {
    const server = await startRedis({ durable: false });
    onTestFinished(() => server.stop());
    const home = makeHome({
      config: { default: "own", connections: { own: { ...server.connection, prefix: "shop:" } } },
    });
    const [live, dir] = [open(home.dir), newFolder()];
    await live.addJob(work(1));
    await live.pause();
    expect(await home.jobq("backup", dir)).toMatchObject({ code: 0, stderr: expect.stringContaining("shop:jobq:*") });
    expect(await live.backup(dir)).not.toHaveProperty("setAside");
    const other = makeHome({ config: JSON.parse(home.read("config.json")) });
    await expect(open(other.dir).backup(dir)).rejects.toThrow("another home");
    const backup = open(dir);
    await expect(backup.executeJobs()).rejects.toThrow("never resumed");
    await expect(backup.removeJobs({ all: true })).rejects.toThrow("never resumed");
    expect((await backup.resume()).pauses).not.toEqual([]);
    expect(await dataIn(backup)).toEqual([1]);
  });
});

test("every queue file is paused, and resume lifts only the pauses that the backup made", async () => {
  const connections = { a: { driver: "file", path: "a.json" }, b: { driver: "file", path: "b.json" } };
  const [home, dir] = [makeHome({ config: { connections } }), newFolder()];
  for (const connection of ["a", "b"]) await open(home.dir, { connection }).addJob(work(connection));
  await open(home.dir, { connection: "b" }).pause();
  await open(home.dir).backup(dir);
  const run = async (connection) => (await open(dir, { connection }).executeJobs()).done;
  expect(await run("a")).toBe(0);
  await open(dir).resume();
  expect([await run("a"), await run("b")]).toEqual([1, 0]);
});

test("no link leads out of a backup, and what cannot be copied is named", async () => {
  const [home, dir, outside] = [makeHome(), newFolder(), temporaryFolder()];
  writeFileSync(`${outside}/env`, "SMTP_HOST=127.0.0.1\n");
  symlinkSync(`${outside}/env`, home.path(".env"));
  symlinkSync(home.write("tasks/real.sh", "real"), home.path("current.sh"));
  symlinkSync("/", home.path("root"));
  execFileSync("mkfifo", [home.path("pipe")]);
  const { leftOut } = await open(home.dir).backup(dir);
  expect(leftOut).toEqual([expect.stringContaining("pipe"), expect.stringContaining("root")]);
  for (const folder of [home.dir, outside]) rmSync(folder, { recursive: true });
  expect([".env", "current.sh"].map((name) => readFileSync(`${dir}/${name}`, "utf8"))).toEqual([
    "SMTP_HOST=127.0.0.1\n",
    "real",
  ]);
});

test.skipIf(lacks("root, to act as other users", canSwitchUser))(
  "root's backup is the owner's, and has no file of root's",
  async () => {
    const [home, dir, secret] = [makeHome(), newFolder(), makeHome().write("secret", "root's", 0o644)];
    chownSync(home.dir, 4001, 4001);
    symlinkSync(secret, home.path("link"));
    lchownSync(home.path("link"), 4001, 4001);
    const live = open(home.dir);
    await live.addJob(work(1));
    expect((await live.backup(dir)).leftOut).toEqual([expect.stringContaining("link")]);
    const owners = ["", ...readdirSync(dir, { recursive: true })].map((name) => lstatSync(`${dir}/${name}`).uid);
    expect([new Set(owners), existsSync(`${dir}/link`)]).toEqual([new Set([4001]), false]);
  },
);

test("the advice on a backup's pause resumes the backup, and not the home", async () => {
  const home = makeHome();
  const copy = `${temporaryFolder()}/copy`;
  await home.jobq("add", "--task", "Work");
  await home.jobq("backup", copy);
  expect((await home.jobq("list", "--home", copy)).stderr).toContain(`To run them: jobq resume --home ${copy}`);
});
