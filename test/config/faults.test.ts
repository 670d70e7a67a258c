// A mistake in the settings stops only what it is about.
import { existsSync, readdirSync } from "node:fs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Job, JobQueue } from "../../src/index.js";
import { makeHome } from "../support/home.js";
import { fakeClock } from "../support/mailer.js";
import { startScriptedRelay } from "../support/scripted-relay.js";
import { until } from "../support/wait.js";

const MESSAGE = "To: ada@example.com\nSubject: Hi\n\nHello\n";
const MISSING_COMMA = '{"tasks": {"Backup": {"command": ["true"]}} "aliases": {}}';
const mail = (email, fields = {}) => new Job("Send Email", { email, subject: "Hi", text: "Hi", ...fields });

function open(home, options = {}) {
  const queue = new JobQueue({ home: home.dir, ...options });
  onTestFinished(() => queue.close());
  return queue;
}

const sendmail = (home, ...flags) => home.start(["sendmail", ...flags, "-t"], { input: MESSAGE }).ended;

describe("a wrong setting holds the jobs that use it, and no others", () => {
  const GOOD = {
    allowCommands: true,
    tasks: { Backup: { command: ["true"] }, Report: { command: ["true"] } },
    aliases: { root: "ops@example.com", default: "other@example.com" },
  };
  const ALL = ["mail", "news", "root", "Backup", "Report", "command", "Handler"];

  test.for<[object | string, string[]]>([
    [{ tasks: { ...GOOD.tasks, Backup: { command: ["true"], cwd2: "/srv" } } }, ["Backup"]],
    [{ tasks: { ...GOOD.tasks, backup: {} } }, ["Backup"]],
    [{ tasks: { ...GOOD.tasks, Handler: { attempts: 0 } } }, ["Handler"]],
    [{ tasks: { ...GOOD.tasks, "Send Email": { rateLimit: "30" } } }, ["mail", "news", "root"]],
    [{ tasks: { ...GOOD.tasks, "Send Emial": { rateLimit: "30/1m" } } }, ["mail", "news", "root"]],
    [{ taks: { Handler: { rateLimit: "1/1h" } } }, ["Handler"]],
    [{ tasks: [] }, ALL],
    [{ accounts: { News: { rateLimit: 5 } } }, ["news"]],
    [{ aliases: { ...GOOD.aliases, root: 5 } }, ["root"]],
    [{ allowCommands: "yes" }, ["command"]],
    [{ notify: {}, keepHistory: "1 yeer", comment: "ours", connections: { pg: { ulr: "" } } }, []],
    ["SMTP_PASS=hunter#2", ["mail", "root"]],
    ["API_TOKEN: abc", ["Backup", "Report", "command"]],
  ])("%j holds %j, until it is corrected", async ([mistake, held]) => {
    const relay = await startScriptedRelay();
    const home = makeHome({ config: GOOD, env: relay.env });
    const env = home.read(".env");
    home.write("accounts/news.env", env.replace("app@", "news@"));
    const tasks = { Handler: () => {} };
    const command = await open(home).addCommand(["true"], { cwd: "/" });
    if (typeof mistake === "string") home.write(".env", `${env}${mistake}\n`);
    else home.configure({ ...GOOD, ...mistake });

    const queue = open(home, { tasks });
    const ids = {
      mail: await queue.addJob(mail("ada@example.com")),
      news: await queue.addJob(mail("bob@example.com", { smtpAccount: "news" })),
      root: await queue.sendmail(MESSAGE, { to: "root" }),
      Backup: await queue.addJob(new Job("Backup")),
      Report: await queue.addJob(new Job("Report")),
      Handler: await queue.addJob(new Job("Handler")),
      command,
    };
    const warnings = [];
    await queue.on("warning", (error) => warnings.push(error.code)).executeJobs();
    expect(warnings).toContain("SETTINGS");
    const waiting = (await queue.getJobs()).map(({ id, state, attempts }) => [id, state, attempts]);
    expect(waiting.sort()).toEqual(held.map((name) => [ids[name], "pending", 0]).sort());

    home.write(".env", env);
    home.configure(GOOD);
    expect(await open(home, { tasks }).executeJobs()).toMatchObject({ done: held.length, holds: [] });
    const recipients = relay.mails.flatMap(({ recipients }) => recipients);
    expect(recipients.sort()).toEqual(["ada@example.com", "bob@example.com", "ops@example.com"]);
  });

  test("while keepHistory is wrong, no history is deleted", async () => {
    fakeClock(["Date"]);
    const home = makeHome({ config: { keepHistory: "1 yeer" } });
    const queue = open(home, { tasks: { A: () => {} } });
    const id = await queue.addJob(new Job("A"));
    await queue.executeJobs();
    vi.setSystemTime(Date.now() + 100 * 86_400_000);
    await queue.executeJobs();
    expect((await queue.findJob(id)).finished.state).toBe("done");
  });

  test.for([{ defualt: "pg" }, { default: 5 }, { connection: "pg" }, { connections: { file: { pth: "x" } } }])(
    "%j does not fall back to the home's queue file",
    async (config) => {
      const home = makeHome();
      await open(home).executeJobs();
      home.configure(config);
      expect(() => open(home)).toThrow(expect.objectContaining({ code: "SETTINGS" }));
      await open(home, { file: home.path("jobs.json") }).addJob(new Job("A"));
    },
  );
});

describe("when config.json does not parse", () => {
  test("sendmail uses the queue file that cron runs, and the mail goes once the file is mended", async () => {
    const relay = await startScriptedRelay();
    const home = makeHome({ env: relay.env });
    await home.jobq("run");
    home.write("config.json", MISSING_COMMA);
    expect(await sendmail(home)).toMatchObject({ code: 0, stderr: "" });
    expect(await home.jobq("run")).toMatchObject({ code: 78, stderr: expect.stringContaining("config.json") });
    expect(relay.mails).toEqual([]);
    home.configure({});
    expect([(await home.jobq("run")).code, relay.mails.length]).toEqual([0, 1]);
  });

  test("that lasts for as long as the runs come, and otherwise the file must be named", async () => {
    fakeClock(["Date"]);
    const home = makeHome();
    const add = (options = {}) => open(home, options).addJob(mail("ada@example.com"));
    home.write("config.json", MISSING_COMMA);
    await expect(add()).rejects.toThrow("config.json");
    expect(readdirSync(home.dir)).toEqual(["config.json"]);
    await open(home, { file: home.path("jobs.json") }).executeJobs();
    for (let runs = 0; runs < 6; runs++) {
      vi.setSystemTime(Date.now() + 600_000);
      await open(home).executeJobs();
    }
    await add();
    vi.setSystemTime(Date.now() + 3_600_000);
    await expect(add()).rejects.toThrow("config.json");
    await add({ file: home.path("jobs.json") });
  });
});

test("a job of an unknown task waits and is reported, and a forbidden command fails", async () => {
  const home = makeHome();
  const queue = open(home);
  await queue.addJobs([new Job("T"), new Job("Run Command", { command: ["touch", "ran"], cwd: home.dir })]);
  expect(await home.jobq("run")).toMatchObject({
    code: 78,
    stderr: expect.stringContaining("T is held: unknown task"),
  });
  expect((await queue.status()).holds).toMatchObject([{ task: "T", cause: "settings" }]);
  expect(await queue.getJobs()).toMatchObject([{ state: "pending", attempts: 0 }, { state: "failed" }]);
  expect((await home.jobq("run")).stderr.match(/T is held/g)).toHaveLength(1);
  home.configure({ tasks: { T: { command: ["true"] } } });
  expect(await home.jobq("run")).toMatchObject({ code: 0, stdout: expect.stringMatching(/done .* T/), stderr: "" });
  expect(existsSync(home.path("ran"))).toBe(false);
});

test("SMTP_SAVE_TO in the environment covers every account", async () => {
  const relay = await startScriptedRelay();
  const home = makeHome({ env: relay.env });
  home.write("accounts/news.env", home.read(".env").replace("app@", "news@"));
  await open(home).addJobs([mail("ada@example.com"), mail("bob@example.com", { smtpAccount: "news" })]);
  expect((await home.start(["run"], { env: { SMTP_HOST: "", SMTP_SAVE_TO: "outbox" } }).ended).code).toBe(0);
  const senders = readdirSync(home.path("outbox")).map((name) => /^From: (.*)$/m.exec(home.read(`outbox/${name}`))[1]);
  expect([senders.sort(), relay.counts.connections]).toEqual([["app@example.com", "news@example.com"], 0]);
});

test("sendmail takes mail in a new home that only a watching run has used", async () => {
  const relay = await startScriptedRelay();
  const home = makeHome();
  expect((await sendmail(home)).code).toBe(78);
  home.start(["run", "--watch"], { env: relay.env });
  await until(async () => (await open(home).conditions()).lastRunAt);
  expect((await sendmail(home)).code).toBe(0);
  await until(() => relay.mails.length === 1);
});

describe("a key that is there twice", () => {
  const [A, B] = ["a", "b"].map((word) => `{ "cron": "@daily", "command": "echo ${word}" }`);

  test.for([
    [`"schedules": { "a": ${A} }, /* imported */ "schedules": { "b": ${B} }`, "schedules"],
    [`"schedules": { "a": ${A}, "a": ${B}, "b": ${B} }`, "schedules.a"],
    ['"schedules": { "a": { "cron": "@daily", "cron": "@hourly", "command": "true" } }', "schedules.a.cron"],
    ['"aliases": { "root": "ada@example.com", "root": "bob@example.com" }', "aliases.root"],
    ['"notify": { "to": "ada@example.com", "to": "bob@example.com" }', "notify.to"],
    ['"notify": { "to": "ada@example.com" }, "notify": {"to":"ada@example.com"}', undefined],
    ['"schedules": { "a": { "cron": "@daily", "task": "Ok", "data": { "n": 1, "n": 2 } } }', undefined],
  ])("in %s is named if it hides a setting, and stops nothing else", async ([members, path]) => {
    const home = makeHome();
    home.write("config.json", `\n{ "tasks": { "Ok": { "command": ["true"] } }, ${members} }`);
    const queue = open(home);
    await queue.addJob(new Job("Ok"));
    expect(await queue.executeJobs()).toMatchObject({ done: 1 });
    const reasons = (await queue.health()).map(({ reason }) => reason);
    expect(reasons).toEqual(path ? [expect.stringContaining(`config.json: ${path} is there twice`)] : []);
  });
});

test.for([
  [{ notify: { to: "root" } }, "notify.to"],
  [{ notify: { to: ["ops@example.com", "ada.example.com"] } }, "notify.to"],
  [{ schedules: { a: { cron: "@daily", command: "true", notify: "output", mailTo: "root" } } }, "schedules.a.mailTo"],
] as const)(
  "the wrong address in %j fails the check before any mail is needed, and stops no job",
  async ([config, path]) => {
    const queue = open(makeHome({ config }), { tasks: { Work() {} } });
    await queue.addJob(new Job("Work"));
    expect(await queue.executeJobs()).toMatchObject({ done: 1 });
    expect(await queue.health()).toMatchObject([
      { code: "setting-wrong", failsCheck: true, reason: expect.stringContaining(`${path} has a bad address`) },
    ]);
  },
);

test.for([MISSING_COMMA, '{"schedules": []}', '{"schedule": {"a": {}}}'])(
  "%s is not taken for a home with no schedules",
  async (config) => {
    const home = makeHome();
    home.write("config.json", config);
    const queue = open(home, { file: home.path("jobs.json") });
    await expect(queue.schedules()).rejects.toMatchObject({ code: "SETTINGS" });
    await expect(queue.runSchedule("a")).rejects.toMatchObject({ code: "SETTINGS" });
  },
);

test("the job of a schedule that has gone wrong waits, and its reason is that mistake", async () => {
  const dump = { cron: "@daily", command: "true" };
  const home = makeHome({ config: { schedules: { dump } } });
  await open(home).runSchedule("dump");
  home.configure({ schedules: { dump: { ...dump, cwd2: "/srv" } } });
  expect((await open(home).executeJobs()).holds).toMatchObject([{ reason: expect.stringContaining('key "cwd2"') }]);
});
