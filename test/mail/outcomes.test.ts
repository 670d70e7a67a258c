import { describe, expect, test } from "vitest";
import { backoffAfter } from "../../src/model/policy.js";
import { makeMailer } from "../support/mailer.js";
import { freePort } from "../support/ports.js";
import { DROP, STALL, startScriptedRelay } from "../support/scripted-relay.js";

const LOGIN = { SMTP_USER: "app", SMTP_PASS: "correct horse battery" };
const QUARTER_HOUR = 15 * 60_000;
const HELD = { kind: "hold", cause: "unavailable" };
const UNREACHABLE = { ...HELD, reason: expect.stringContaining("cannot connect") };
const ACCOUNT_HELD = { ...HELD, firstRest: 1000 };
const LOCKED_OUT = { ...HELD, firstRest: QUARTER_HOUR };
const QUEUE_HELD = { kind: "deferred", refusal: { about: "account" } };
const DEFERRED = { kind: "deferred", refusal: { about: "unknown" } };
const RETRY = { kind: "retry" };
const FAILED = { kind: "failed" };

const unverified = (address) =>
  `554 Message rejected: Email address is not verified. The following identities failed the check in region EU-WEST-1: ${address}`;

const unauthorized = (identity) =>
  `554 Access denied: User 'arn:aws:iam::1:user/app' is not authorized to perform 'ses:SendRawEmail' on resource 'arn:aws:ses:eu-west-1:1:identity/${identity}'`;

const SENDER_REFUSALS = [
  ["MAIL", "550 5.7.1 Not yours"],
  ["RCPT", "553 5.7.1 <app@example.com>: Sender address rejected: not owned by user"],
  ["dot", "550 5.7.60 SMTP; Client does not have permissions to send as this sender"],
  ["dot", "554 5.2.252 SendAsDenied; someone not allowed to send as another"],
  ["dot", "550 The from address does not match a verified Sender Identity"],
  ["dot", unverified("ada@example.com, app@example.com")],
  ["dot", unauthorized("app@example.com")],
  ["dot", unauthorized("example.com")],
  ["dot", "550 The example.com domain is not verified"],
];

describe.each([
  ["with pipelining", ["PIPELINING", "AUTH PLAIN"]],
  ["without pipelining", ["AUTH PLAIN"]],
])("%s", (_, extensions) => {
  test.each([
    ["greeting", "554 5.3.2 No service", ACCOUNT_HELD],
    ["greeting", "421 4.3.2 Too busy", ACCOUNT_HELD],
    ["EHLO", "421 4.3.2 Too busy", ACCOUNT_HELD],
    ["AUTH", "421 4.3.2 Too busy", ACCOUNT_HELD],
    ["MAIL", "421 4.3.2 Shutting down", QUEUE_HELD],
    ["RCPT", "421 4.3.2 Shutting down", QUEUE_HELD],
    ["dot", "421 4.3.2 Shutting down", QUEUE_HELD],
    ["AUTH", "535 5.7.8 Authentication failed", LOCKED_OUT],
    ["AUTH", "454 4.7.0 Temporary authentication failure", LOCKED_OUT],
    ["MAIL", "530 5.7.0 Authentication required", QUEUE_HELD],
    ["RCPT", "530 5.7.0 Authentication required", QUEUE_HELD],
    ["MAIL", "530 5.7.0 Must issue a STARTTLS command first", QUEUE_HELD],
    ["MAIL", "550 5.4.5 Daily user sending limit exceeded", QUEUE_HELD],
    ["DATA", "550 5.4.5 Daily user sending limit exceeded", QUEUE_HELD],
    ["dot", "554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException", QUEUE_HELD],
    ["dot", "550 5.2.251 Sender throttled", QUEUE_HELD],
    ["RCPT", "550 5.2.255 Sender throttled", QUEUE_HELD],
    ["dot", "432 4.3.2 Concurrent connections limit exceeded", QUEUE_HELD],
    ["dot", "454 Throttling failure: Maximum sending rate exceeded", QUEUE_HELD],
    ["RCPT", "550 SMTP AUTH is required for message submission on port 587", QUEUE_HELD],
    ["RCPT", "550 Domain example.com has exceeded the max emails per hour (60/60 (100%)) allowed.", QUEUE_HELD],
    ["RCPT", "554 5.7.1 Service unavailable; Client host [192.0.2.1] blocked using list.example.com", QUEUE_HELD],
    ["RCPT", "450 4.7.25 Client host rejected: cannot find your hostname, [192.0.2.1]", QUEUE_HELD],
    ["RCPT", "504 5.5.2 <web1>: Helo command rejected: need fully-qualified hostname", QUEUE_HELD],
    ["RCPT", "550 5.7.233 Your tenant exceeded its daily limit for sending email to external recipients", QUEUE_HELD],
    ["dot", "550 5.7.705 Access denied, tenant has exceeded threshold", QUEUE_HELD],
    ["dot", "550 5.7.708 Service unavailable. Access denied, traffic not accepted from this IP", QUEUE_HELD],
    ["MAIL", "451 5.7.3 STARTTLS is required to send mail", QUEUE_HELD],
    ["MAIL", "450 4.4.2 Message submission rate for this client has exceeded the configured limit", QUEUE_HELD],
    ["MAIL", "450 4.7.1 Error: too much mail from 192.0.2.1", QUEUE_HELD],
    ["MAIL", "451 Authentication failed: Maximum credits exceeded", QUEUE_HELD],
    ["dot", unauthorized("ada@example.com"), DEFERRED],
    ["RCPT", "554 5.7.1 <ada@example.com>: Relay access denied", DEFERRED],
    ["RCPT", "454 4.7.1 <ada@example.com>: Relay access denied", DEFERRED],
    ["RCPT", "550 relay not permitted", DEFERRED],
    ["RCPT", "550 5.7.54 SMTP; Unable to relay recipient in non-accepted domain", DEFERRED],
    ["dot", "550 5.7.1 Relaying denied", DEFERRED],
    ["RCPT", "450 4.1.8 <app@example.com>: Sender address rejected: Domain not found", DEFERRED],
    ...SENDER_REFUSALS.map(([step, reply]) => [step, reply, DEFERRED]),
    ["MAIL", "451 4.3.0 Try later", DEFERRED],
    ["RCPT", "450 4.2.0 Greylisted", DEFERRED],
    ["DATA", "451 4.3.0 Try later", DEFERRED],
    ["dot", "452 4.3.1 Out of space", DEFERRED],
    ["RCPT", "550 5.1.1 Recipient address rejected: User unknown in relay recipient table", FAILED],
    ["RCPT", "550 5.4.1 Recipient address rejected: Access denied", FAILED],
    ["dot", "421 4.4.2 relay Error: timeout exceeded", QUEUE_HELD],
    ["RCPT", "550 5.7.1 RESOLVER.RST.AuthRequired; authentication required", DEFERRED],
    ["RCPT", "550 5.7.133 The sender was not authenticated for this group", DEFERRED],
    ["RCPT", "550 5.1.1 Undeliverable address: host mx.example.com said: 530 Authentication required", DEFERRED],
    ["RCPT", "554 5.7.1 <ada@example.com>: Recipient address rejected: Access denied", DEFERRED],
    ["RCPT", "552 5.2.2 The recipient is over quota", FAILED],
    ["RCPT", "452 4.2.2 Mailbox full", { ...RETRY, refusal: { about: "recipient" } }],
    ["RCPT", "550 5.1.1 <sendasdenied@example.com>: No such user", FAILED],
    ["DATA", "554 5.7.1 Not this one", DEFERRED],
    ["dot", "552 5.3.4 Message too big", FAILED],
    ["dot", unverified("ada@example.com"), DEFERRED],
  ])("at %s, %s is laid at the right door, in the relay's words", async (step, reply, expected) => {
    const relay = await startScriptedRelay({ [step]: reply }, { extensions });
    const outcome = await makeMailer({ ...relay.env, ...LOGIN }).send();
    expect(outcome).toMatchObject({ ...expected, delivery: { recipients: ["ada@example.com"] } });
    expect(outcome.reason).toContain(`(${reply})`);
    expect(outcome.reason).not.toContain("may have been delivered");
    expect(relay.counts.connections).toBe(1);
  });

  test.each(SENDER_REFUSALS)(
    "a job's own sender, refused at %s with %s, defers that job alone",
    async (step, reply) => {
      const script = { [step]: ({ from, address }) => ((from || address) === "app@example.com" ? reply : undefined) };
      const relay = await startScriptedRelay(script, { extensions });
      const { send } = makeMailer({ ...relay.env, SMTP_FROM: "default@example.com" });
      expect(await send({ from: "app@example.com" })).toMatchObject(DEFERRED);
      expect(await send()).toMatchObject({ kind: "done" });
      expect(relay.counts.connections).toBe(1);
    },
  );

  test("a relay that hangs up after too many refused recipients still serves the others, once", async () => {
    const errors = [];
    const hangUp = ({ number }) => (errors[number] >= 20 ? "421 4.7.0 Error: too many errors" : undefined);
    const refuse = ({ number }) => {
      errors[number] = (errors[number] ?? 0) + 1;
      return "450 4.1.2 Domain not found";
    };
    const RCPT = (turn) => hangUp(turn) ?? (turn.address.includes("dead") ? refuse(turn) : undefined);
    const relay = await startScriptedRelay({ RCPT, DATA: hangUp }, { extensions });
    const bcc = [...Array.from({ length: 42 }, (_, n) => `x@dead${n}.example.com`), "bob@example.com"];
    expect(await makeMailer(relay.env).send({ bcc })).toMatchObject(RETRY);
    expect(relay.mails).toMatchObject([{ recipients: ["ada@example.com", "bob@example.com"] }]);
  });

  test.each(["greeting", "EHLO", "AUTH"])("a connection lost at %s holds the mail", async (step) => {
    const relay = await startScriptedRelay({ [step]: DROP }, { extensions });
    expect(await makeMailer({ ...relay.env, ...LOGIN }).send()).toMatchObject(UNREACHABLE);
  });

  test.each(["MAIL", "RCPT", "DATA"])("a connection lost at %s defers mail that nobody has", async (step) => {
    const relay = await startScriptedRelay({ [step]: DROP }, { extensions });
    const outcome = await makeMailer(relay.env).send();
    expect(outcome).toMatchObject({ ...DEFERRED, reason: expect.stringContaining("before the message was sent") });
  });

  test("a connection lost after the final dot is a retry that may have been delivered, and is not resent at once", async () => {
    const relay = await startScriptedRelay({ dot: ({ carried }) => (carried ? DROP : undefined) }, { extensions });
    const { send } = makeMailer(relay.env);
    await send();
    expect(await send()).toMatchObject({ kind: "retry", reason: expect.stringContaining("may have been delivered") });
    expect(relay.heard("DATA")).toHaveLength(2);
    expect(await send()).toMatchObject({ kind: "done" });
  });
});

test("a delivered mail keeps the relay's reply and its Message-ID", async () => {
  const relay = await startScriptedRelay({ dot: "250 2.0.0 Ok: queued as 4XyZ12" });
  const { kind, delivery } = await makeMailer(relay.env).send();
  expect(kind).toBe("done");
  expect(delivery).toMatchObject({ recipients: ["ada@example.com"], reply: "250 2.0.0 Ok: queued as 4XyZ12" });
  expect(relay.mails[0].raw).toContain(`Message-ID: ${delivery.messageId}`);
});

test("a relay that refuses the host's greeting is answered with the setting that names the host", async () => {
  const relay = await startScriptedRelay({ EHLO: "421 4.7.0 Try again later, closing connection. (EHLO)" });
  expect(await makeMailer(relay.env).send()).toMatchObject({ ...HELD, advice: expect.stringContaining("SMTP_HELO") });
});

test.each([
  ["530 5.7.0 Must issue a STARTTLS command first", "SMTP_TLS"],
  ["451 Authentication failed: Maximum credits exceeded", "rateLimit"],
])("a login that is refused with %s does not blame the password", async (AUTH, cure) => {
  const outcome = await makeMailer({ ...(await startScriptedRelay({ AUTH })).env, ...LOGIN }).send();
  expect(outcome).toMatchObject({ ...HELD, advice: expect.stringContaining(cure) });
});

test("a relay that is down holds the mail, and the job is left as it was", async () => {
  const port = await freePort();
  const outcome = await makeMailer({ SMTP_HOST: "localhost", SMTP_PORT: `${port}`, SMTP_FROM: "a@example.com" }).send();
  expect(outcome).toMatchObject({ ...UNREACHABLE, progress: undefined });
  expect(outcome.reason).toMatch(new RegExp(`cannot connect to localhost:${port} .*ECONNREFUSED`));
});

test("a connection lost early in a large body is not said to have been delivered", async () => {
  const relay = await startScriptedRelay({ DATA: ({ socket }) => void socket.once("data", () => socket.destroy()) });
  const content = Buffer.alloc(16 * 1024 * 1024).toString("base64");
  const outcome = await makeMailer(relay.env).send({ attachments: [{ filename: "big.bin", content }] });
  expect(outcome).toMatchObject({ ...DEFERRED, reason: expect.stringContaining("before the message was sent") });
});

test.each([
  ["greeting", { kind: "hold", reason: expect.stringContaining("timed out") }],
  ["RCPT", { kind: "retry", reason: expect.stringMatching(/before the message was sent.*timed out/) }],
  ["dot", { kind: "retry", reason: expect.stringMatching(/may have been delivered.*timed out/) }],
])("a timeout ends an attempt that is stuck at %s", async (step, expected) => {
  const timeout = new AbortController();
  const stall = () => {
    timeout.abort(new Error("timed out"));
    return STALL;
  };
  const relay = await startScriptedRelay({ [step]: stall });
  expect(await makeMailer(relay.env).send({}, {}, timeout.signal)).toMatchObject(expected);
});

test("a message over the relay's stated size fails without being sent", async () => {
  const relay = await startScriptedRelay({}, { extensions: ["SIZE 1048576"] });
  const { send } = makeMailer(relay.env);
  const outcome = await send({ attachments: [{ filename: "a.bin", content: "A".repeat(2 * 1024 * 1024) }] });
  expect(outcome).toMatchObject({ kind: "failed", reason: expect.stringMatching(/2\.1 MB .* takes 1 MB/) });
  expect(relay.heard("MAIL")).toEqual([]);
  expect(await send()).toMatchObject({ kind: "done" });
});

test("mail is retried for about five days, and may wait ten minutes for a reply", () => {
  const { attempts, backoff, timeout } = makeMailer({}).task.policy;
  const waits = Array.from({ length: attempts - 1 }, (_, used) => backoffAfter(used + 1, backoff));
  expect(waits.reduce((sum, wait) => sum + wait) / 86_400_000).toBeCloseTo(5, 0);
  expect(timeout).toBeGreaterThan(10 * 60_000);
});

describe("what a relay says", () => {
  const everything = (outcome) => JSON.stringify(outcome);

  test("is one line, with no terminal escapes", async () => {
    const relay = await startScriptedRelay({ dot: "550-5.7.1 First \x1b[2J\r\n550 5.7.1 second" });
    expect((await makeMailer(relay.env).send()).reason).toContain("(550 5.7.1 First \\u001b[2J second)");
  });

  test.each(["correct horse battery", "s3cret"])("never brings the password %s into a log", async (password) => {
    const relay = await startScriptedRelay({ AUTH: ({ line }) => `535 Bad: ${line} means ${password}` });
    const outcome = await makeMailer({ ...relay.env, SMTP_USER: "app", SMTP_PASS: password }).send();
    expect(outcome.reason).toContain("(535 Bad: AUTH PLAIN [hidden] means [hidden])");
    expect(everything(outcome)).not.toContain(password);
  });

  test("keeps the mail's own Message-ID whole, though the body names the same domain", async () => {
    const relay = await startScriptedRelay({ dot: ({ raw }) => `250 OK ${/Message-ID:\s*(\S+)/.exec(raw)[1]}` });
    const { delivery } = await makeMailer(relay.env).send({ message: "Write to help@example.com" });
    expect(delivery.reply).toBe(`250 OK ${delivery.messageId}`);
  });

  test.each(["250", "451", "554"])("never brings the body into a log, after a %s", async (code) => {
    const relay = await startScriptedRelay({ dot: `${code} Saw example.com/reset?token=abcdef and 482913` });
    const message = '<a href="https://example.com/reset?token=abcdefgh">Reset</a>, or type <b>482913</b>';
    const outcome = await makeMailer(relay.env).send({ message });
    expect(outcome.delivery.reply).toBe(`${code} Saw [hidden] and [hidden]`);
    expect(everything(outcome)).not.toMatch(/token=|482913/);
  });
});
