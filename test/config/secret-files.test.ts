// NAME_FILE in place of a secret setting NAME.
import { expect, test } from "vitest";
import { loadSettings, secretOf } from "../../src/config/settings.js";
import { JobQueue } from "../../src/index.js";
import { readRelaySettings } from "../../src/mail/smtp/settings.js";
import { base64, dial, PASSWORD, portOf } from "../mail/listen/support.js";
import { makeHome, relayForTest } from "../support/home.js";
import { until } from "../support/wait.js";

const SECRET = " pä$$ 'word' #1 ";

function secretFrom(content: string | Buffer, env = {}) {
  const home = makeHome({ env: { SMTP_PASS_FILE: "secret", ...env } });
  home.write("secret", content);
  return secretOf(loadSettings({ home: home.dir }), "SMTP_PASS");
}

test.each([SECRET, `${SECRET}\n`, `\ufeff${SECRET}\r\n\r\n`, Buffer.from(`\ufeff${SECRET}\r\n`, "utf16le")])(
  "a secret reads back exactly, however its file was saved (%#)",
  (content) => {
    expect(secretFrom(content)).toBe(SECRET);
    expect(secretFrom(content, { SMTP_PASS: "" })).toBe(SECRET);
  },
);

test.each([
  ["it is empty", "\n", {}],
  ["it has more than one line", "user\nhunter2", {}],
  ["the limit of 64 KB", "hunter2".repeat(10_000), {}],
  ["not valid text", Buffer.from("hunter2\xe9", "latin1"), {}],
  ["SMTP_PASS and SMTP_PASS_FILE are both set", "hunter2", { SMTP_PASS: "hunter2" }],
  ["there is no such file", "", { SMTP_PASS_FILE: "hunter2" }],
  ["name too long", "", { SMTP_PASS_FILE: "hunter2".repeat(50) }],
  ["not an ordinary file", "", { SMTP_PASS_FILE: "/dev/zero" }],
])("a file that cannot be used is refused with the cause, and no secret: %s", (cause, content, env) => {
  expect(() => secretFrom(content, env)).toThrow(new RegExp(`^(?!.*hunter2).*${cause}`));
});

test("every part of a login can be a file, and SMTP_DKIM_KEY_FILE stays a path", () => {
  const home = makeHome();
  const names = ["USER", "OAUTH_CLIENT_ID", "OAUTH_CLIENT_SECRET", "OAUTH_REFRESH_TOKEN"];
  const variables = {
    ...Object.fromEntries(names.map((name) => [`SMTP_${name}_FILE`, home.write(name, `the ${name}\n`)])),
    ...{ SMTP_HOST: "127.0.0.1", SMTP_OAUTH_TOKEN_URL: "http://127.0.0.1/token" },
    ...{ SMTP_DKIM_DOMAIN: "example.com", SMTP_DKIM_SELECTOR: "s", SMTP_DKIM_KEY_FILE: "dkim.pem" },
  };
  expect(readRelaySettings({ variables, envFile: home.path(".env") })).toMatchObject({
    login: { user: "the USER", clientId: "the OAUTH_CLIENT_ID", refreshToken: "the OAUTH_REFRESH_TOKEN" },
    secrets: ["the OAUTH_CLIENT_SECRET", "the OAUTH_REFRESH_TOKEN"],
    dkim: { keyFile: home.path("dkim.pem") },
  });
});

test("mail is queued and held while the file is missing or wrong, and goes once it is right", async () => {
  const onAuth = ({ username, password }, _, done) =>
    password === SECRET ? done(null, { user: username }) : done(new Error(`${password} is wrong`));
  const relay = await relayForTest({ onAuth, authOptional: false });
  const home = makeHome({ config: {} });
  const account = { ...relay.env, SMTP_USER: "app", SMTP_PASS_FILE: "news.pass" };
  home.write(
    "accounts/news.env",
    Object.entries(account).reduce((text, [name, value]) => `${text}${name}=${value}\n`, ""),
  );
  const run = async () => Object.values(await home.jobq("run")).join();
  await home.addMail("ada@example.com", "--account", "news");
  expect(await run()).toContain("cannot read the file that SMTP_PASS_FILE names: there is no such file");
  home.write("accounts/news.pass", "last-years-password\n");
  expect(await run()).toContain("[hidden] is wrong");
  home.write("accounts/news.pass", `${SECRET}\n`);
  await run();
  expect(relay.mails).toMatchObject([{ user: "app" }]);
});

test("the listener and the dashboard take theirs from files", async () => {
  const home = makeHome({ config: {} });
  const env = { JOBQ_LISTEN_PASS_FILE: home.write("pass", `${PASSWORD}\n`), JOBQ_WEB_TOKEN_FILE: "token" };
  home.write("token", "0123456789abcdef\n");
  const [listener, web] = [home.start(["listen", "--smtp", "0"], { env }), home.start(["web", "--port", "0"], { env })];
  const client = await dial(await portOf(listener));
  expect(await client.codes(`AUTH PLAIN ${base64(`\0\0${PASSWORD}`)}`)).toBe("235");
  const address = await until(() => web.output.stdout.trim());
  expect((await fetch(`${address}?token=0123456789abcdef`, { redirect: "manual" })).status).toBe(303);
});

test("a connection's variable can be a file, and what a file holds is hidden as the setting would be", () => {
  const config = { default: "redis", connections: { redis: { driver: "redis", url: `\${REDIS_URL}` } } };
  const home = makeHome({ config, env: { REDIS_URL_FILE: "url", SMTP_API_KEY_FILE: "key" } });
  home.write("url", "redis://:sesame-open@127.0.0.1:1\n");
  home.write("key", "re_123456789\n");
  const queue = new JobQueue({ home: home.dir });
  expect(queue.connection.config.url).toBe("redis://:sesame-open@127.0.0.1:1");
  expect(queue.hideSecrets("sesame-open, re_123456789")).toBe("[hidden], [hidden]");
});

test("a task sees neither jobq's secrets nor their files, and its own NAME_FILE is left alone", async () => {
  const names = ["SMTP_PASS", "SMTP_API_KEY", "JOBQ_LISTEN_PASS", "JOBQ_WEB_TOKEN", "BOUNCE_IMAP_PASS"];
  const env = Object.fromEntries(names.map((name) => [name, "hunter2"]));
  const home = makeHome({ config: { tasks: { Env: { command: ["sh", "-c", "env > seen"] } } }, env });
  const files = Object.fromEntries([...names, "OWN_TOKEN"].map((name) => [`${name}_FILE`, "/run/secrets/hunter2"]));
  await home.add("--task", "Env");
  await home.start(["run"], { env: files }).ended;
  expect(home.read("seen").match(/^.*hunter2/gm)).toEqual(["OWN_TOKEN_FILE=/run/secrets/hunter2"]);
});

test("doctor names a NAME_FILE that cron will not see, and one that stands for no secret", async () => {
  const home = makeHome({ env: { SMTP_SAVE_TO: "outbox", SMTP_USER_FILE: "user", SMTP_FROM_FILE: "from" } });
  const { stdout } = await home.start(["doctor"], { env: { SMTP_PASS_FILE: "pass" } }).ended;
  expect(stdout.match(/SMTP_\w+_FILE(?= in)|shell's SMTP_\w+/g)).toEqual(["SMTP_FROM_FILE", "shell's SMTP_PASS_FILE"]);
});
