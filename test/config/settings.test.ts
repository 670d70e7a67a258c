import { chmodSync, existsSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { connectionConfig } from "../../src/config/connection.js";
import { formatEnvLine, parseEnvFile } from "../../src/config/env-file.js";
import { loadSettings } from "../../src/config/settings.js";
import { makeHome, temporaryFolder } from "../support/home.js";

function setEnv(name, value) {
  vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

describe(".env", () => {
  test("any value reads back exactly", () => {
    const awkward = fc.string({
      unit: fc.oneof(
        fc.constantFrom(..."#'\"`$\\ \t\n\rn=>“”\u2028"),
        fc.string({ unit: "grapheme", minLength: 1, maxLength: 1 }),
      ),
    });
    fc.assert(
      fc.property(
        awkward,
        (value) => void expect(parseEnvFile(formatEnvLine("SMTP_PASS", value))).toEqual({ SMTP_PASS: value }),
      ),
      { seed: 7, numRuns: 2000 },
    );
  });

  test("a setting in lower case is an error, and not ignored", () => {
    expect(() => parseEnvFile("smtp_host=mail.example.com")).toThrow("SMTP_HOST");
  });

  test("reads lines as people write them", () => {
    const text =
      '# relay\r\nexport SMTP_HOST = mail.example.com \r\n\r\nSMTP_PORT=587 # submission\nSMTP_PASS="a#b" # quoted\nSMTP_USER=a$b c\nSMTP_FROM="Acme, Inc." <app@example.com>\nEMPTY=';
    expect(parseEnvFile(text)).toEqual({
      SMTP_HOST: "mail.example.com",
      SMTP_PORT: "587",
      SMTP_PASS: "a#b",
      SMTP_USER: "a$b c",
      SMTP_FROM: '"Acme, Inc." <app@example.com>',
      EMPTY: "",
    });
  });

  test.each([
    "SMTP_PASS=hunter#2",
    "SMTP_PASS=hunter # 2",
    "SMTP_PASS=#hunter",
    "SMTP_USER=hunter#2",
    'SMTP_PASS="hunter',
  ])("%s is an error that says to quote it, and does not show it", async (line) => {
    const home = makeHome();
    home.write(".env", `SMTP_PORT=25\n${line}\n`);
    const { code, stderr } = await home.jobq("run");
    expect({ code, stderr }).toEqual({ code: 78, stderr: expect.stringMatching(/\.env: line 2.*Quote/s) });
    expect(stderr).not.toContain("hunter");
  });
});

describe("config.json", () => {
  test.each([
    [{ taks: {} }, 'unknown key "taks"; the nearest known key is "tasks"'],
    [{ tasks: { A: { timout: "1m" } } }, '"timout" in tasks.A; the nearest known key is "timeout"'],
    [{ connections: { c: { driver: "redis", ulr: "x" } } }, '"ulr" in connections.c; the nearest known key is "url"'],
    [{ tasks: { A: { command: [] } } }, "tasks.A.command must be a line for /bin/sh, or a list"],
    [{ tasks: { A: { command: ["a"], module: "a.js" } } }, "not both"],
    [{ tasks: { A: { rateLimit: "30" } } }, "tasks.A.rateLimit must be a rate"],
    [{ tasks: { A: { attempts: 0 } } }, "tasks.A.attempts must be a whole number"],
    [{ tasks: { A: {}, a: {} } }, "twice"],
    [[], "must be an object"],
  ])("finds fault with %j", (config, words) => {
    const { dir } = makeHome({ config });
    expect(loadSettings({ home: dir }).faults).toMatchObject([
      { error: { code: "SETTINGS", message: expect.stringContaining(words) } },
    ]);
  });

  test("fills in a connection from the environment over .env, and names what is not set", () => {
    const variable = (name) => `\${${name}}`;
    const connections = {
      a: { driver: "beanstalkd", host: variable("Q_HOST"), port: variable("Q_PORT"), retryAfter: 90 },
      b: { driver: "redis", url: variable("Q_URL") },
    };
    setEnv("Q_HOST", "127.0.0.2");
    const settings = loadSettings({
      home: makeHome({ config: { connections }, env: { Q_HOST: "127.0.0.3", Q_PORT: 11301 } }).dir,
    });
    expect(connectionConfig(settings, "a")).toMatchObject({
      host: "127.0.0.2",
      port: 11301,
      retryAfter: 90_000,
      queue: "default",
    });
    expect(() => connectionConfig(settings, "b")).toThrow("Q_URL");
    expect(() => connectionConfig(settings, "fiel")).toThrow('the nearest is "file"');
  });

  test("a misspelt Send Email is an error, since its rate limit would never apply", async () => {
    const home = makeHome({ config: { tasks: { "Send Emial": { rateLimit: "1/1m" } } } });
    expect(await home.jobq("run")).toMatchObject({ code: 78, stderr: expect.stringContaining('"Send Email"') });
  });

  test("runs no command from a file that anyone can write", async () => {
    const home = makeHome({ config: { tasks: { A: { command: ["touch", "ran"] } } } });
    chmodSync(home.path("config.json"), 0o666);
    await home.add("--task", "A");
    expect((await home.jobq("run")).code).toBe(78);
    expect(existsSync(home.path("ran"))).toBe(false);
  });
});

describe("which queue", () => {
  test("a flag comes before the environment, then .env, then config.json", () => {
    const home = makeHome({ config: { default: "from-config" } });
    const chosen = (overrides) => loadSettings({ home: home.dir, ...overrides });
    expect(chosen().defaultConnection).toBe("from-config");
    home.setEnv({ JOBQ_FILE: "shared/queue.json" });
    expect(chosen()).toMatchObject({ defaultConnection: "file", file: home.path("shared/queue.json") });
    setEnv("JOBQ_CONNECTION", "from-environment");
    expect(chosen().defaultConnection).toBe("from-environment");
    expect(chosen({ file: "/srv/jobs.json" })).toMatchObject({ defaultConnection: "file", file: "/srv/jobs.json" });
  });

  test("a path that starts with ~ is in the user's home folder", () => {
    const { dir } = makeHome({ env: { JOBQ_FILE: "~/q/jobs.json" } });
    expect(loadSettings({ home: dir }).file).toBe(`${process.env.HOME}/q/jobs.json`);
  });

  test("the default is ~/.jobq, and nothing is looked up in the current directory", async () => {
    const [elsewhere, user] = [
      makeHome({ config: { default: "null" }, env: { JOBQ_FILE: "other.json" } }),
      temporaryFolder(),
    ];
    await elsewhere.start(["add", "--task", "A"], { cwd: elsewhere.dir, env: { JOBQ_HOME: undefined, HOME: user } })
      .ended;
    expect(await elsewhere.list("--home", `${user}/.jobq`)).toHaveLength(1);
  });
});
