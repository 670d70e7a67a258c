// Set-ups that look as if they work, and do not.
import { chmodSync, existsSync, mkdirSync, rmSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseEnvFile } from "../../../src/config/env-file.js";
import { BIN } from "../../support/command.js";
import { makeHome, temporaryFolder } from "../../support/home.js";
import { makeShell } from "../../support/shell.js";
import { until } from "../../support/wait.js";

const MAIL = ["add", "--task", "Send Email", "--to", "ada@example.com", "--subject", "Hi", "--text", "Hi"];

test("says once that it made a new queue, but not after init", async () => {
  const home = makeHome();
  for (const args of [
    [...MAIL, "--home", home.path("typo")],
    [...MAIL, "--file", home.path("typo.json")],
    ["pause", "--home", home.path("typo2")],
  ]) {
    expect((await home.jobq(...args)).stderr).toMatch(/made a new queue at .*typo.*nothing runs it yet/);
    expect((await home.jobq(...args)).stderr).not.toContain("new queue");
  }
  await home.jobq("init", "--home", home.path("meant"));
  expect(await home.jobq(...MAIL, "--home", home.path("meant"))).toMatchObject({ code: 0, stderr: "" });
});

test("a run says once that it made a new home", async () => {
  const home = makeHome();
  const run = () => home.jobq("run", "--home", home.path("typo"));
  expect((await run()).stderr).toMatch(/made a new queue at .*typo/);
  expect((await run()).stderr).toBe("");
});

test("init does not replace a missing queue file that held jobs", async () => {
  const home = makeHome();
  await home.jobq(...MAIL);
  rmSync(home.path("jobs.json"));
  expect(await home.jobq("init")).toMatchObject({ code: 65, stderr: expect.stringContaining("held 1 job") });
  expect([existsSync(home.path("jobs.json")), (await home.jobq("list")).code]).toEqual([false, 65]);
});

test("doctor knows that a task finds jobq under cron", async () => {
  const home = makeHome({ config: { tasks: { First: { command: ["jobq", "list"] } } } });
  expect((await home.jobq("doctor")).stdout).toMatch(/runs \S+jobq\n/);
});

test("status --check fails on a queue that does not exist, until something runs it", async () => {
  const home = makeHome();
  for (const flag of ["--file", "--home"]) {
    const check = () => home.jobq("status", "--check", flag, home.path(`no${flag}`));
    for (const _ of ["first", "again"])
      expect(await check()).toMatchObject({ code: 1, stdout: expect.stringContaining("there is no queue at") });
    await home.jobq("run", flag, home.path(`no${flag}`));
    expect((await check()).code).toBe(0);
  }
});

test("a task can call jobq when the PATH leads neither to it nor to Node", async () => {
  const home = makeHome({ config: { tasks: { First: { command: ["sh", "-c", "jobq add --task Next --delay 1h"] } } } });
  await home.add("--task", "First");
  expect((await home.start(["run"], { env: { PATH: "/nowhere" } }).ended).code).toBe(0);
  expect(await home.list()).toMatchObject([{ taskName: "Next" }]);
});

test.each(["'ab'#cd'", '"ab"#cd"', "'ab'#cd", "'ab' #cd'", "'ab'cd'"])(
  "the password %s is an error that names its line",
  (value) => {
    expect(() => parseEnvFile(`A='b' # it's "fine"\nSMTP_PASS=${value}`)).toThrow(/^line 2/);
  },
);

test("the first SIGTERM names the job that the run waits for", async () => {
  const wait = "touch started; until [ -e go ]; do sleep 0.05; done";
  const home = makeHome({ config: { tasks: { Slow: { command: ["sh", "-c", wait] } } } });
  const id = await home.add("--task", "Slow");
  const run = home.start(["run"]);
  await until(() => existsSync(home.path("started")));
  run.child.kill("SIGTERM");
  await until(() => run.output.stderr.includes(`waiting for 1 job to finish (${id} Slow)`));
  home.write("go", "");
  expect((await run.ended).code).toBe(0);
});

test("the cron line names stable links, and doctor fails once the line cannot start", async () => {
  const [home, shell, links] = [makeHome(), makeShell(), temporaryFolder()];
  const [node, jobq] = [join(links, "node"), join(links, "jobq")];
  symlinkSync(process.execPath, node);
  symlinkSync(BIN, jobq);
  const { stdout: line } = await home.start(["cron"], { env: { PATH: links } }).ended;
  expect(line).toContain(`; ${node} ${jobq} run `);
  await home.jobq("run");
  const cronCheck = async (text = line) => {
    shell.setCrontab(text);
    const { stdout } = await shell.jobq(["doctor", "--json", "--home", home.dir]);
    const { state, detail } = JSON.parse(stdout).checks.find(({ check }) => check === "cron");
    return `${state}: ${detail}`;
  };
  expect(await cronCheck()).toMatch(/^ok/i);
  expect(await cronCheck(line.replace(/>>\S+ 2>&1/, ">> /no/such/log 2>&1"))).toMatch(/^fail.*\/no\/such, does not/i);
  mkdirSync(home.path("jobq.log"));
  expect(await cronCheck()).toMatch(/^fail.*cannot be written/i);
  rmSync(node);
  expect(await cronCheck()).toMatch(/^fail.*node does not exist/i);
  symlinkSync(home.write("broken", "#!/bin/sh\nexit 3\n"), node);
  expect(await cronCheck()).toMatch(/^fail.*not executable/i);
  chmodSync(home.path("broken"), 0o700);
  expect(await cronCheck()).toMatch(/^fail.*exit code 3/i);
});

test("input far past a limit is refused in little memory", { timeout: 60_000 }, async () => {
  const home = makeHome();
  const capped = (...args) => home.start(args, { env: { NODE_OPTIONS: "--max-old-space-size=128" } }).ended;
  const deep = home.write("deep", "[".repeat(10_000_000));
  const long = home.write("long", '{"a":"');
  truncateSync(long, 200_000_000);
  const task = ["--task", "A"];
  for (const args of [
    ["--batch", deep],
    ["--raw", `@${deep}`],
    [...task, "--data", `@${deep}`],
    ["--batch", long],
    [...task, "--csv", home.write("wide", `a,b\n1,"${"some text\n".repeat(5_500_000)}`)],
  ])
    expect(await capped("add", ...args)).toMatchObject({
      code: 65,
      stderr: expect.stringMatching(/levels deep|limit of 50 MB/),
    });
  for (const name of ["config.json", ".env"]) {
    symlinkSync(long, home.path(name));
    expect(await capped("list")).toMatchObject({ code: 78, stderr: expect.stringContaining(`${name} is larger`) });
  }
});
