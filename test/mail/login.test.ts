import { mkdirSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { SmtpAccount } from "../../src/mail/smtp/account.js";
import { heloName } from "../../src/mail/smtp/connection.js";
import { readRelaySettings } from "../../src/mail/smtp/settings.js";
import { temporaryFolder } from "../support/home.js";
import { fakeClock, goodRelay, makeMailer } from "../support/mailer.js";
import { STALL, startScriptedRelay } from "../support/scripted-relay.js";
import { startTokenServer } from "../support/token-server.js";

const settingsOf = (variables) => readRelaySettings({ envFile: join(temporaryFolder(), ".env"), variables });
const oauth = ({ url }) => ({
  SMTP_USER: "app",
  SMTP_OAUTH_TOKEN_URL: url,
  SMTP_OAUTH_CLIENT_ID: "id",
  SMTP_OAUTH_REFRESH_TOKEN: "first-grant",
});

test.each([
  ["web1.example.net", {}, "web1.example.net"],
  ["web1", {}, "example.com"],
  ["localhost.localdomain", {}, "example.com"],
  ["web1", { SMTP_FROM: "" }, "web1"],
  ["web1.example.net", { SMTP_HELO: "mx.example.org" }, "mx.example.org"],
])("the host %s with %j greets as %s", (host, variables, name) => {
  expect(heloName(settingsOf({ SMTP_HOST: "relay", SMTP_FROM: "app@example.com", ...variables }), host)).toBe(name);
});

test("a run waits over four minutes for a greeting, and a check says why it gives up sooner", async () => {
  const relay = await startScriptedRelay({ greeting: STALL });
  fakeClock(["setTimeout", "clearTimeout"]);
  const { task, send } = makeMailer(relay.env);
  const [sending, checking] = [send(), task.diagnose().catch((error) => error.message)];
  while (relay.sockets.size < 2) await new Promise(setImmediate);
  await new Promise(setImmediate);
  await vi.advanceTimersByTimeAsync(290_000);
  expect(await checking).toContain("no greeting within 12 seconds");
  for (const socket of relay.sockets) socket.write("220 ready at last\r\n");
  expect((await sending).kind).toBe("done");
});

test.each(["XOAUTH2", "PLAIN"])("a long %s secret is sent after the challenge", async (method) => {
  const secret = "t".repeat(1800);
  const lines = [];
  const relay = await goodRelay({
    authMethods: [method],
    onAuth: ({ accessToken, password }, _session, reply) => reply(null, { user: accessToken ?? password }),
  });
  relay.server.server.on("connection", (socket) => socket.on("data", (bytes) => lines.push(String(bytes))));
  const login =
    method === "PLAIN"
      ? { SMTP_USER: "app", SMTP_PASS: secret }
      : oauth(await startTokenServer(() => ({ access_token: secret })));
  await makeMailer({ ...relay.env, ...login }, temporaryFolder()).send();
  expect(relay.mails[0].user).toBe(secret);
  expect(lines).toContain(`AUTH ${method}\r\n`);
});

test.each([
  [429, "rate_limited", false],
  [503, undefined, false],
  [400, "temporarily_unavailable", false],
  [400, "invalid_grant", true],
])("HTTP %i with %s from the token server is a refusal: %s", async (status, error, refused) => {
  const tokens = await startTokenServer(() => ({ status, error, access_token: undefined }));
  const account = new SmtpAccount(settingsOf({ ...(await startScriptedRelay()).env, ...oauth(tokens) }));
  await expect(account.connect()).rejects.toMatchObject({ refused });
});

/** Each refresh token works once. */
async function rotatingSetUp() {
  const valid = new Set(["first-grant", "second-grant"]);
  const tokens = await startTokenServer(({ refresh_token: token }) => {
    if (!valid.delete(token)) return { status: 400, error: "invalid_grant", access_token: undefined };
    valid.add(`${token}+`);
    return { refresh_token: `${token}+` };
  });
  const home = temporaryFolder();
  const { env } = await startScriptedRelay();
  const send = async (variables = {}) =>
    (await makeMailer({ ...env, ...oauth(tokens), ...variables }, home).send()).kind;
  return { tokens, home, send };
}

test("senders that share a home take turns with a replaced refresh token, and keep it private", async () => {
  const { home, send } = await rotatingSetUp();
  expect(await Promise.all([send(), send(), send()])).toEqual(["done", "done", "done"]);
  const files = readdirSync(home).map((name) => join(home, name));
  expect(files.map((file) => statSync(file).mode & 0o777)).toEqual([0o600]);
  expect(readFileSync(files[0], "utf8")).toContain("first-grant+++");
});

test("a refresh token that the user sets takes the place of the saved one", async () => {
  const { tokens, send } = await rotatingSetUp();
  await send();
  await send({ SMTP_OAUTH_REFRESH_TOKEN: "second-grant" });
  await send({ SMTP_OAUTH_REFRESH_TOKEN: "second-grant" });
  expect(tokens.requests.map((request) => request.refresh_token)).toEqual([
    "first-grant",
    "second-grant",
    "second-grant+",
  ]);
});

test("a lock on the refresh token that a dead process left is taken over", async () => {
  const { home, send } = await rotatingSetUp();
  await send();
  const lock = join(home, `${readdirSync(home)[0]}.lock`);
  mkdirSync(lock);
  writeFileSync(join(lock, "dead"), "");
  utimesSync(join(lock, "dead"), 1, 1);
  expect(await send()).toBe("done");
  expect(readdirSync(home)).toHaveLength(1);
});

const SECRET = "hunter2-hunter2";
test.each([
  ...["USER", "PORT", "TLS", "FROM", "BOUNCE_TO", "CA_FILE"].map((name) => ({ [`SMTP_${name}`]: SECRET })),
  ...["USER", "HOST", "FROM", "CA_FILE"].map((name) => ({
    [`SMTP_${name}`]: `smtp://app:${SECRET}@relay`,
    SMTP_PASS: "other",
  })),
])("a check shows no secret when the settings have %j", async (variables) => {
  const { env } = await startScriptedRelay();
  const { task } = makeMailer({ ...env, SMTP_USER: "app", SMTP_PASS: SECRET, ...variables });
  const output = await task.diagnose().catch((error) => `${error.message} ${error.advice}`);
  expect(output).toMatch(/SMTP_|logged in as/);
  expect(output).not.toContain("hunter2");
});

test("a token server's echo of a secret is hidden, in the form in which it was posted", async () => {
  const echo = (request) => ({
    status: 401,
    access_token: undefined,
    error: `${new URLSearchParams(request)} url-secret-7`,
  });
  const { url } = await startTokenServer(echo);
  const { env } = await startScriptedRelay();
  const variables = { ...env, ...oauth({ url: `${url}?key=url-secret-7` }), SMTP_OAUTH_CLIENT_SECRET: "zq~/ zq" };
  const { reason } = await makeMailer(variables, temporaryFolder()).send();
  expect(reason).toContain("client_secret=[hidden]");
  expect(reason).not.toMatch(/zq|first-grant|url-secret/);
});
