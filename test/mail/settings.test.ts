import { expect, test } from "vitest";
import { readRelaySettings } from "../../src/mail/smtp/settings.js";
import { SettingsError, UnavailableError } from "../../src/util/errors.js";
import { makeMailer } from "../support/mailer.js";
import { startScriptedRelay } from "../support/scripted-relay.js";

const BASE = { SMTP_HOST: "127.0.0.1", SMTP_FROM: "app@example.com" };
const OAUTH = { SMTP_USER: "app", SMTP_OAUTH_CLIENT_ID: "id", SMTP_OAUTH_TOKEN_URL: "https://127.0.0.1/token" };
const read = (variables) =>
  readRelaySettings({ envFile: "/home/app/.jobq/.env", variables: { ...BASE, ...variables } });

test.each([
  [{ SMTP_HOST: "smtp.example.com" }, { port: 587, tls: "starttls" }],
  [{ SMTP_HOST: "smtp.example.com", SMTP_PORT: "25" }, { tls: "starttls" }],
  [{ SMTP_HOST: "smtp.example.com", SMTP_PORT: " 465 " }, { tls: "implicit" }],
  [{ SMTP_HOST: "smtp.example.com", SMTP_TLS: "None" }, { tls: "none" }],
  [{ SMTP_HOST: "127.0.0.1.example.com" }, { tls: "starttls" }],
  [{ SMTP_HOST: "localhost.example.com" }, { tls: "starttls" }],
  [{ SMTP_HOST: "localhost", SMTP_TLS: "" }, { tls: "none" }],
  [{ SMTP_HOST: "[::1]" }, { host: "::1", tls: "none" }],
  [{ SMTP_USER: " app ", SMTP_PASS: " p " }, { login: { user: "app", password: " p " } }],
  [{ SMTP_CA_FILE: "ca.pem" }, { caFile: "/home/app/.jobq/ca.pem" }],
])("reads %j as %j", (variables, expected) => {
  expect(read(variables)).toMatchObject(expected);
});

test.each([
  [{ SMTP_HOST: "" }, "SMTP_HOST"],
  [{ SMTP_HOST: "smtp://app:hunter2@127.0.0.1:25" }, "SMTP_HOST"],
  [{ SMTP_PORT: "smtp" }, "SMTP_PORT"],
  [{ SMTP_PORT: "70000" }, "SMTP_PORT"],
  [{ SMTP_TLS: "true" }, "SMTP_TLS"],
  [{ SMTP_FROM: "The App" }, "SMTP_FROM"],
  [{ SMTP_USER: "app" }, "SMTP_PASS"],
  [{ SMTP_PASS: "hunter2" }, "SMTP_USER"],
  [{ SMTP_HELO: "two words" }, "SMTP_HELO"],
  [{ SMTP_CA_FILE: "absent.pem" }, "SMTP_CA_FILE"],
  [{ SMTP_CA_FILE: import.meta.filename }, "SMTP_CA_FILE"],
  [{ SMTP_OAUTH_CLIENT_ID: "id" }, "SMTP_OAUTH_TOKEN_URL"],
  [OAUTH, "SMTP_OAUTH_CLIENT_SECRET"],
  [{ SMTP_DKIM_DOMAIN: "example.com" }, "SMTP_DKIM_SELECTOR"],
])("with %j, mail waits and the hold names %s", async (variables, name) => {
  const { task, send } = makeMailer({ ...BASE, ...variables });
  const outcome = await send();
  expect(outcome).toMatchObject({ kind: "hold", cause: "settings", delivery: { recipients: ["ada@example.com"] } });
  expect(outcome.reason).toMatch(new RegExp(`^${name} `));
  expect(outcome.advice).toContain("/home/app/.jobq/.env");
  expect(outcome.reason).not.toContain("hunter2");
  await expect(task.diagnose()).rejects.toThrow(SettingsError);
});

test("OAuth secrets are never posted in clear to another host", () => {
  const variables = { ...OAUTH, SMTP_OAUTH_CLIENT_SECRET: "s", SMTP_OAUTH_TOKEN_URL: "http://example.com/token" };
  expect(() => read(variables)).toThrow("SMTP_OAUTH_TOKEN_URL must be an https:// address");
});

test("without SMTP_FROM, a mail with a sender of its own still goes", async () => {
  const { task, send } = makeMailer({ ...(await startScriptedRelay()).env, SMTP_FROM: "" });
  expect(await send()).toMatchObject({
    kind: "needsSetting",
    reason: expect.stringMatching(/^SMTP_FROM /),
    advice: expect.stringContaining("/home/app/.jobq/.env"),
  });
  await expect(task.diagnose()).rejects.toThrow(SettingsError);
  expect(await send({ from: "shop@example.com" })).toMatchObject({ kind: "done" });
});

test("the digest follows the mail settings alone, and is too short to confirm a guess at the password", async () => {
  const digestOf = (variables) => makeMailer({ ...BASE, SMTP_PASS: "one", ...variables }).task.settingsDigest();
  const [first, same, changed] = await Promise.all([{}, { PWD: "/tmp" }, { SMTP_PASS: "two" }].map(digestOf));
  expect(first).toMatch(/^[\da-f]{6}$/);
  expect(same).toBe(first);
  expect(changed).not.toBe(first);
});

test("a diagnosis logs in, sends nothing, and says what it found or what to do", async () => {
  const relay = await startScriptedRelay();
  const { task } = makeMailer({ ...relay.env, SMTP_USER: "app", SMTP_PASS: "hunter2", SMTP_HELO: "web.example.com" });
  expect(await task.diagnose()).toMatch(/connected to 127.0.0.1:\d+ without encryption, logged in as app/);
  expect(relay.heard("").map((line) => line.slice(0, 4))).toEqual(["EHLO", "AUTH", "QUIT"]);
  expect(relay.heard("EHLO")).toEqual(["EHLO web.example.com"]);

  relay.script.AUTH = "535 5.7.8 No";
  const error = await task.diagnose().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UnavailableError);
  expect(error.message).toContain("refused the login (535 5.7.8 No)");
  expect(error.advice).toBe("Check SMTP_USER and SMTP_PASS in /home/app/.jobq/.env");
});
