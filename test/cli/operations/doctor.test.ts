import { chmodSync, readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { JobQueue } from "../../../src/queue/job-queue.js";
import { LastRuns } from "../../../src/state/last-runs.js";
import { BIN } from "../../support/command.js";
import { makeHome, relayForTest } from "../../support/home.js";
import { startScriptedRelay } from "../../support/scripted-relay.js";
import { makeShell } from "../../support/shell.js";
import { until } from "../../support/wait.js";

function makePatient(settings = {}) {
  const home = makeHome(settings);
  const shell = makeShell();
  const jobq = (args, env = {}) => shell.jobq(args, { env: { JOBQ_HOME: home.dir, ...env } });
  async function doctor(env = {}) {
    const { code, stdout } = await jobq(["doctor", "--json"], env);
    const { checks } = JSON.parse(stdout);
    const failed = checks.filter(({ state }) => state === "failed");
    for (const finding of failed) expect(finding.cure, finding.check).toBeTruthy();
    expect(code).toBe(failed.length > 0 ? 1 : 0);
    return { failed: failed.map(({ check }) => check), ...Object.fromEntries(checks.map((one) => [one.check, one])) };
  }
  return { home, shell, jobq, doctor };
}

test("passes a sound set-up, having logged in and sent nothing", async () => {
  const relay = await relayForTest({ onAuth: ({ username }, _session, reply) => reply(null, { user: username }) });
  const { home, jobq, doctor } = makePatient({
    env: { ...relay.env, SMTP_USER: "app", SMTP_PASS: "secret" },
    config: { tasks: { Report: { command: ["true"] }, Pay: { module: "./pay.cjs" } } },
  });
  home.write("pay.cjs", "module.exports = () => {};");
  await jobq(["cron", "--install"]);
  expect(await doctor()).toMatchObject({
    failed: [],
    relay: { detail: expect.stringContaining("logged in as app") },
    "task Pay": { state: "ok" },
    cron: { state: "ok" },
    "last run": { state: "warning" },
  });
  expect(relay.mails).toEqual([]);
});

test("names every fault at once, each with its cure, and creates nothing", async () => {
  const relay = await relayForTest({ onAuth: (_login, _session, reply) => reply(new Error("Wrong password")) });
  const { home, doctor } = makePatient({
    env: { ...relay.env, SMTP_USER: "app" },
    config: { tasks: { Report: { command: ["./missing.sh"] }, Pay: { module: "./missing.js" } } },
  });
  const found = await doctor({ SMTP_PASS: "secret" });
  expect(found.failed).toEqual(["environment", "relay", "task Report", "task Pay", "cron", "last run"]);
  expect(found.environment.detail).toContain("SMTP_PASS");
  expect(JSON.stringify(found)).not.toContain("secret");
  expect(readdirSync(home.dir).sort()).toEqual([".env", "config.json"]);
});

test("goes on past a broken config.json, a broken .env or a damaged queue", async () => {
  const relay = await relayForTest();
  const { home, jobq, doctor } = makePatient({ env: relay.env });
  await jobq(["cron", "--install"]);
  home.write("jobs.json", "[{");
  expect(await doctor()).toMatchObject({ failed: ["queue"], relay: { state: "ok" }, cron: { state: "ok" } });
  home.configure({ taks: {} });
  expect(await doctor()).toMatchObject({
    failed: ["settings", "queue"],
    relay: { state: "ok" },
    cron: { state: "ok" },
  });
  home.write(".env", "JOBQ_FILE=a#b");
  expect(await doctor()).toMatchObject({ failed: ["settings"], relay: { state: "skipped" }, cron: { state: "ok" } });
});

test("a recent run needs no cron line, and no relay is needed until there is mail", async () => {
  const { home, doctor } = makePatient();
  await home.jobq("run");
  expect(await doctor()).toMatchObject({ failed: [], cron: { state: "warning" }, relay: { state: "skipped" } });
  await home.addMail("ada@example.com");
  expect((await doctor()).failed).toEqual(["relay"]);
});

test("judges the last run by the line's schedule, and notices a line for another Node", async () => {
  const { home, shell, jobq, doctor } = makePatient();
  const queue = new JobQueue({ home: home.dir });
  await (await LastRuns.read(await queue.connection.driver())).record("*", Date.now() - 20 * 60_000);
  await queue.close();
  await jobq(["cron", "--install", "--every", "30m"]);
  expect((await doctor()).failed).toEqual([]);
  await jobq(["cron", "--install", "--every", "5m"]);
  expect((await doctor()).failed).toEqual(["last run"]);
  shell.setCrontab(shell.crontab().replace(process.execPath, "/gone/node"));
  expect((await doctor()).cron).toMatchObject({ state: "failed", cure: expect.stringContaining("--every 5m") });
});

test("notices a password and a queue that every user can read", async () => {
  const { home, doctor } = makePatient({ env: { TOKEN: "secret" } });
  home.write("jobs.json", "[]");
  for (const name of [".", ".env", "jobs.json"]) chmodSync(home.path(name), 0o755);
  expect(await doctor()).toMatchObject({ settings: { state: "failed" }, permissions: { state: "warning" } });
});

test("fails for mail that the relay keeps refusing, though the login works and the check is still quiet", async () => {
  const { home, doctor } = makePatient({ env: (await startScriptedRelay({ MAIL: "451 4.3.0 Not today" })).env });
  await home.addMail("ada@example.com");
  await home.addMail("bob@example.com");
  await home.jobq("run");
  const told = expect.stringMatching(/Mail is not going out: .*Not today/s);
  expect((await doctor()).jobs).toMatchObject({ state: "failed", detail: told });
  expect((await home.jobq("status")).stdout).toEqual(told);
  expect(await home.jobq("status", "--check")).toMatchObject({ code: 0 });
});

test("during a cool-off, the cure is flush, and the next try is told once", async () => {
  const { home, doctor } = makePatient({
    env: { ...(await startScriptedRelay({ AUTH: "535 No" })).env, SMTP_USER: "app", SMTP_PASS: "secret" },
  });
  await home.addMail("ada@example.com");
  await home.jobq("run");
  expect((await home.jobq("run")).stderr.match(/next try/g)).toHaveLength(1);
  expect((await home.jobq("status")).stdout.match(/next try/gi)).toHaveLength(1);
  expect((await doctor()).jobs.cure).toContain("flush");
});

test("passes settings in the environment and no crontab, while a run watches the queue", async () => {
  const { env } = await relayForTest();
  const { home, doctor } = makePatient();
  home.start(["run", "--watch", "--unless-running"], { env });
  await until(async () => (await home.jobq("status", "--alive")).code === 0);
  expect(await doctor(env)).toMatchObject({ failed: [], cron: { state: "ok" }, relay: { state: "ok" } });
});

test("names the old copy of jobq that the cron line starts, though it runs the queue", async () => {
  const { home, shell, jobq, doctor } = makePatient();
  await jobq(["cron", "--install"]);
  await home.jobq("run");
  const old = home.write("old-clone/bin/jobq.js", "");
  shell.setCrontab(shell.crontab().replace(BIN, old));
  expect(await doctor()).toMatchObject({ failed: ["cron"], cron: { detail: expect.stringContaining(old) } });
});

test("names a setting that does not exist, in any account, and leaves other variables alone", async () => {
  const { env } = await relayForTest();
  const { home, jobq } = makePatient({ env: { ...env, SMTP_BCC: "x", SMPT_USER: "x", JOBQ_HOME: "x", DB_HOST: "x" } });
  home.write("accounts/news.env", `${home.read(".env").split("SMTP_BCC")[0]}SMTP_PASSWORD=hunter22\n`);
  const { stdout } = await jobq(["doctor"]);
  const named = [...stdout.matchAll(/^warning +settings: (\w+) in /gm)].map(([, name]) => name);
  expect(named).toEqual(["SMTP_BCC", "SMPT_USER", "JOBQ_HOME", "SMTP_PASSWORD"]);
  expect(stdout).not.toContain("hunter22");
});
