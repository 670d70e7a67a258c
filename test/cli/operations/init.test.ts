import { chownSync, existsSync, statSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { formatEnvLine, parseEnvFile } from "../../../src/config/env-file.js";
import { makeHome, modeOf, relayForTest } from "../../support/home.js";
import { lacksTerminal, onTerminal } from "../../support/shell.js";

const PASSWORD = ` p#ss 'w" $HOME \\n é `;
const RELAY = ["--smtp-host", "smtp.example.com", "--smtp-from", "app@example.com"];

test("creates a private home, and says what to do next", async () => {
  const home = makeHome();
  const { code, stdout } = await home.jobq("init", "--home", home.path("new"));
  expect(code).toBe(0);
  expect(stdout).toContain(`jobq cron --install --home ${home.path("new")}`);
  const modes = ["new", "new/.env", "new/config.json", "new/jobs.json"].map((name) => modeOf(home.path(name)));
  expect(modes).toEqual([0o700, 0o600, 0o600, 0o600]);
});

test.each([
  ["a flag", PASSWORD, undefined],
  ["stdin", "-", `${PASSWORD}\r\n`],
])("the relay gets exactly the password that came by %s", async (_, flag, input) => {
  const passwords = [];
  const relay = await relayForTest({
    onAuth: ({ password }, _session, reply) => reply(null, { user: passwords.push(password) }),
  });
  const home = makeHome();
  const flags = ["--smtp-host", "127.0.0.1", "--smtp-port", String(relay.port), "--smtp-from", "app@example.com"];
  await home.start(["init", ...flags, "--smtp-user", "app", "--smtp-pass", flag], { input }).ended;
  await home.addMail("ada@example.com");
  await home.jobq("run");
  expect(passwords).toEqual([PASSWORD]);
});

test("any password that is written to .env reads back exactly", () => {
  const unit = fc.constantFrom(..."#'\"\\$ \t\n\r=`<>n“”é😀\u00a0\ufeff");
  const readsBack = (password) => parseEnvFile(formatEnvLine("SMTP_PASS", password)).SMTP_PASS === password;
  fc.assert(fc.property(fc.string({ unit }), readsBack), { seed: 6, numRuns: 2000 });
});

test("a hand-written password that a # would cut short is refused, and not shown", async () => {
  const home = makeHome();
  home.write(".env", "SMTP_PASS=top#secret\n");
  const { code, stderr } = await home.jobq("run");
  expect(code).toBe(78);
  expect(stderr).toMatch(/SMTP_PASS.*#[\s\S]*Quote/);
  expect(stderr).not.toContain("secret");
});

test("overwrites nothing, and does not pass for having saved other settings", async () => {
  const home = makeHome({ config: { keepHistory: "1d" } });
  await home.jobq("init", ...RELAY);
  await home.addMail("ada@example.com");
  const files = () => [".env", "config.json", "jobs.json"].map(home.read);
  const before = files();
  expect(JSON.parse((await home.jobq("init", ...RELAY, "--json")).stdout).created).toEqual([]);
  const other = await home.jobq("init", "--smtp-host", "other.example.com");
  expect(other).toMatchObject({ code: 78, stderr: expect.stringContaining("SMTP_HOST") });
  expect(files()).toEqual(before);
});

test("fills in the blank .env that an earlier init left", async () => {
  const home = makeHome();
  await home.jobq("init");
  await home.jobq("init", ...RELAY);
  expect(parseEnvFile(home.read(".env"))).toEqual({ SMTP_HOST: "smtp.example.com", SMTP_FROM: "app@example.com" });
});

test.each([
  [[...RELAY, "--smtp-port", "smtp"], "--smtp-port"],
  [[...RELAY, "--smtp-user", "app"], "--smtp-pass"],
  [["--smtp-host", ""], "--smtp-host"],
])("creates nothing from %j, and blames %s", async (flags, blamed) => {
  const home = makeHome();
  expect(await home.jobq("init", ...flags)).toMatchObject({ code: 64, stderr: expect.stringContaining(blamed) });
  expect(existsSync(home.path(".env"))).toBe(false);
});

describe.skipIf(lacksTerminal())("on a terminal", () => {
  test("asks for the relay, again after a bad answer, and hides the password", async () => {
    const home = makeHome();
    const terminal = onTerminal("jobq init", { env: { JOBQ_HOME: home.dir } });
    await terminal.answer("SMTP host", "smtp://example.com\r");
    await terminal.answer("bare name", "smtp.example.com\r");
    await terminal.answer("Port", "\r");
    await terminal.answer("User name", "app@example.com\r");
    await terminal.answer("Password", `${PASSWORD}\r`);
    await terminal.answer("Sender", "\r");
    expect(await terminal.ended).toBe(0);
    expect(terminal.screen()).not.toContain("p#ss");
    expect(parseEnvFile(home.read(".env"))).toEqual({
      SMTP_HOST: "smtp.example.com",
      SMTP_PORT: "587",
      SMTP_USER: "app@example.com",
      SMTP_PASS: PASSWORD,
      SMTP_FROM: "app@example.com",
    });
  });

  test("takes a provider in place of a host, and hides its key", async () => {
    const home = makeHome();
    const terminal = onTerminal("jobq init", { env: { JOBQ_HOME: home.dir } });
    await terminal.answer("SMTP host", "SES\r");
    await terminal.answer("region", "eu-west-1\r");
    await terminal.answer("key ID", "DUMMYID\r");
    await terminal.answer("not shown", "dummy-secret\r");
    await terminal.answer("Sender", "app@example.com\r");
    expect(await terminal.ended).toBe(0);
    expect(terminal.screen()).not.toContain("dummy-secret");
    expect(parseEnvFile(home.read(".env"))).toEqual({
      SMTP_API: "ses",
      SMTP_API_REGION: "eu-west-1",
      SMTP_API_KEY_ID: "DUMMYID",
      SMTP_API_KEY: "dummy-secret",
      SMTP_FROM: "app@example.com",
    });
  });

  test("Ctrl-C leaves nothing behind", async () => {
    const home = makeHome();
    const terminal = onTerminal("jobq init", { env: { JOBQ_HOME: home.path("new") } });
    await terminal.answer("SMTP host", "\x03");
    expect(await terminal.ended).toBe(64);
    expect(existsSync(home.path("new"))).toBe(false);
  });
});

test.skipIf(process.getuid() !== 0)("what root creates in another user's home is that user's", async () => {
  const home = makeHome();
  chownSync(home.dir, 4001, 4002);
  expect((await home.jobq("init", "--account", "news", ...RELAY)).code).toBe(0);
  for (const name of ["accounts", "accounts/news.env", "config.json", "jobs.json"])
    expect(statSync(home.path(name)), name).toMatchObject({ uid: 4001, gid: 4002 });
  expect(modeOf(home.path("accounts"))).toBe(0o700);
});
