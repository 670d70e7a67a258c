// The cron line that keeps a watching run alive, and that run's way through an upgrade.
import { cpSync, existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { ROOT, start } from "../../support/command.js";
import { makeHome, temporaryFolder } from "../../support/home.js";
import { lacks } from "../../support/programs.js";
import { startRedis } from "../../support/servers/redis.js";
import { makeShell } from "../../support/shell.js";
import { until } from "../../support/wait.js";

const TASKS = {
  Quick: { command: ["true"] },
  Slow: { command: ["sh", "-c", "echo started >>slow; until [ -e go ]; do sleep 0.1; done"] },
};

function startUntilTestEnds(program, args, options) {
  const started = start(program, args, options);
  onTestFinished(async () => {
    started.child.kill("SIGKILL");
    await started.ended;
  });
  return started;
}

test("the watching line keeps one run alive, quietly, until the plain line takes its place", async () => {
  const [shell, home] = [makeShell(), makeHome({ config: { tasks: TASKS } })];
  const jobq = (...args) => shell.jobq([...args, "--home", home.dir]);
  const { line } = JSON.parse((await jobq("cron", "--install", "--watch", "--json")).stdout);
  const command = line.replace(/^(\S+ ){5}/, "").replace("); ", "); exec ");
  const tick = () => startUntilTestEnds("/bin/sh", ["-c", command], { env: { PATH: "/usr/bin:/bin" } });
  const runsAJob = async () => {
    const id = await home.add("--task", "Quick");
    await until(() => home.read("jobq.log").includes(id));
  };

  const first = tick();
  await runsAJob();
  const log = home.read("jobq.log");
  expect((await tick().ended).code).toBe(0);
  expect(home.read("jobq.log")).toBe(log);
  expect((await jobq("doctor")).stdout).toContain(`keep a watching run alive: it is process ${first.child.pid}`);

  first.child.kill("SIGKILL");
  await first.ended;
  const second = tick();
  await runsAJob();
  await jobq("cron", "--install");
  expect((await second.ended).code).toBe(0);
});

/** A watching run of a copy of jobq, which `upgrade` replaces. */
function watchingCopy(home) {
  const copy = temporaryFolder();
  for (const name of ["bin", "dist", "package.json"]) cpSync(join(ROOT, name), join(copy, name), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
  const code = readFileSync(join(copy, "dist/cli.js"), "utf8");
  const args = [join(copy, "bin/jobq.js"), "run", "--watch"];
  const run = startUntilTestEnds(process.execPath, args, { env: { JOBQ_HOME: home.dir } });
  return {
    ...run,
    upgrade(statement) {
      rmSync(join(copy, "dist/bytecode"), { recursive: true, force: true });
      writeFileSync(join(copy, "dist/cli.js"), code.replace('"use strict";', `"use strict";${statement};`));
    },
    said: (text, times = 1) => until(() => run.output.stderr.split(text).length > times),
    async runs(...flags) {
      const id = await home.add("--task", "Quick", ...flags);
      await until(() => run.output.stdout.includes(id));
    },
  };
}

describe.for(["the file store", "Redis"])("on %s", (store) => {
  test.skipIf(store === "Redis" && lacks("redis-server"))("an upgrade takes over beside a long job", async () => {
    const server = store === "Redis" ? await startRedis({ durable: false }) : undefined;
    if (server) onTestFinished(() => server.stop());
    const home = makeHome({
      config: { tasks: TASKS, ...(server && { default: "r", connections: { r: server.connection } }) },
    });
    const run = watchingCopy(home);
    const slow = [await home.add("--task", "Slow"), await home.add("--task", "Slow")];
    await until(() => existsSync(home.path("slow")));

    run.upgrade('console.error("version 2")');
    await run.said("switching to the new version");
    await run.runs();
    expect(run.output.stderr).toContain("version 2");
    expect(home.read("slow")).toBe("started\n");
    home.write("go", "");
    await until(() => slow.every((id) => run.output.stdout.includes(`done    ${id}`)));
    run.child.kill("SIGTERM");
    expect((await run.ended).code).toBe(0);
  });
});

test("a broken upgrade stops no job, and later changes are taken up, that of the connection too", async () => {
  const home = makeHome({ config: { tasks: TASKS } });
  const run = watchingCopy(home);
  await run.runs();
  run.upgrade("process.exit(3)");
  await run.said("cannot switch to the new version: it ends with exit code 3");
  await run.runs();
  run.upgrade("");
  await run.said("switching to the new version");
  await run.runs();
  home.configure({ tasks: TASKS, default: "other", connections: { other: { driver: "file", path: "other.json" } } });
  await run.said("switching to the changed connection");
  await run.runs("--connection", "other");
  // The output ends only once the successor has ended too.
  run.child.kill("SIGKILL");
  await run.ended;
});

test.for(["SIGTERM", "SIGHUP"] as const)(
  "after %s a run finishes its long job, and the next run starts meanwhile",
  async (signal) => {
    const home = makeHome({ config: { tasks: TASKS } });
    await home.add("--task", "Slow");
    const first = home.start(["run", "--unless-running"]);
    await until(() => existsSync(home.path("slow")));
    first.child.kill(signal);
    await until(() => first.output.stderr.includes("stopping"));
    first.child.kill("SIGHUP");

    await home.add("--task", "Quick");
    const next = await home.jobq("run", "--unless-running", "--max-jobs", "1");
    expect(next.stdout).toMatch(/done .* Quick/);
    home.write("go", "");
    expect(await first.ended).toMatchObject({ code: 0, stdout: expect.stringMatching(/done .* Slow/) });
  },
);
