import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { makeHome } from "../support/home.js";
import { goodRelay, MAIL } from "../support/mailer.js";
import { DROP, STALL, startScriptedRelay } from "../support/scripted-relay.js";
import { until } from "../support/wait.js";

const LOGIN = { SMTP_USER: "app", SMTP_PASS: "correct horse battery" };
const said = ({ stdout, stderr }) => stdout + stderr;
const mailsTo = (addresses) => addresses.map((email) => ({ taskName: "Send Email", taskData: { ...MAIL, email } }));
const crowd = (count) => Array.from({ length: count }, (_, n) => `user${n}@example.com`);

test("every mail flag reaches the reader, and a 25 MB attachment outlives its file", async () => {
  const relay = await goodRelay();
  const home = makeHome({ env: relay.env });
  const report = randomBytes(25 * 1024 * 1024);
  const files = [home.write("Bericht März.bin", report), home.write("logo.png", "PNG")];
  await home.add(
    ...["--task", "Send Email", "--to", "Ada <ada@example.com>", "--to", "bob@example.com", "--subject", "Café"],
    ...["--cc", "cy@example.com", "--bcc", "secret@example.com", "--reply-to", "help@example.com"],
    ...["--from", "shop@example.com", "--header", "X-Campaign: spring", "--message", '<p>Hi<img src="cid:logo.png">'],
    ...["--attach", files[0], "--inline", files[1]],
  );
  for (const file of files) rmSync(file);
  expect(await home.jobq("run")).toMatchObject({ code: 0 });

  const [{ from, recipients, parsed }] = relay.mails;
  expect(from).toBe("shop@example.com");
  expect(recipients).toEqual(["ada@example.com", "bob@example.com", "cy@example.com", "secret@example.com"]);
  expect(parsed).toMatchObject({ subject: "Café", text: "Hi", replyTo: { text: "help@example.com" } });
  expect(parsed.headers.get("x-campaign")).toBe("spring");
  expect(parsed.html).toContain("data:image/png;base64,UE5H");
  expect(parsed.attachments.find(({ filename }) => filename === "Bericht März.bin").content.equals(report)).toBe(true);
});

test("add names a bad address and queues nothing", async () => {
  const home = makeHome();
  const result = await home.jobq(
    "add",
    "--task",
    "Send Email",
    "--to",
    "a@example.com, bob",
    "--subject",
    "S",
    "--text",
    "T",
  );
  expect(result).toMatchObject({ code: 65, stdout: "", stderr: expect.stringContaining('bad address: "bob"') });
  expect(await home.list()).toEqual([]);
});

test("with no relay set, mail waits and run names the setting", async () => {
  const home = makeHome();
  await home.addMail("ada@example.com");
  expect(await home.jobq("run")).toMatchObject({ code: 78, stderr: expect.stringContaining("SMTP_HOST") });
  expect(await home.list()).toMatchObject([{ state: "pending", attempts: 0 }]);
});

test("with the relay down, 1,000 mails wait while other tasks run, and then go in order", async () => {
  const relay = await startScriptedRelay({ greeting: "421 4.3.2 Down for repairs" });
  const home = makeHome({ env: relay.env, config: { tasks: { Touch: { command: ["touch", "touched"] } } } });
  const addresses = crowd(1000);
  home.write("jobs.json", JSON.stringify([...mailsTo(addresses), { taskName: "Touch", taskData: {} }]));

  expect(await home.jobq("run")).toMatchObject({ code: 69, stderr: expect.stringContaining("Down for repairs") });
  expect(relay.counts.connections).toBe(1);
  expect(home.read("touched")).toBe("");
  expect((await home.list()).map(({ attempts }) => attempts)).toEqual(addresses.map(() => 0));

  relay.script.greeting = undefined;
  expect(await home.jobq("run", "--quiet")).toMatchObject({ code: 0 });
  expect(relay.mails.map(({ recipients }) => recipients[0])).toEqual(addresses);
});

test.each([
  ["the password is changed", (home, relay) => home.setEnv({ ...relay.env, ...LOGIN, SMTP_PASS: "another one" })],
  ["jobq retry", (home) => home.jobq("retry", "--all")],
])("after a refused login, cron's runs leave the relay alone until %s", async (_, lift) => {
  const relay = await startScriptedRelay({ AUTH: `535 5.7.8 ${LOGIN.SMTP_PASS} is wrong` });
  const home = makeHome({ env: { ...relay.env, ...LOGIN } });
  await home.addMail("ada@example.com");
  for (const result of [await home.jobq("run"), await home.jobq("run"), await home.jobq("list")]) {
    expect(said(result)).toMatch(/refused the login \(535 5\.7\.8 \[hidden\] is wrong\).*SMTP_PASS/s);
  }
  expect(relay.heard("AUTH")).toHaveLength(1);
  expect(await home.list()).toMatchObject([{ attempts: 0 }]);

  relay.script.AUTH = undefined;
  await lift(home, relay);
  expect(await home.jobq("run")).toMatchObject({ code: 0 });
  expect(relay.mails).toHaveLength(1);
});

test("mail that the relay will not relay waits, and the mail behind it goes", async () => {
  const RCPT = ({ address }) => (address.endsWith(".com") ? "554 5.7.1 Relay access denied" : undefined);
  const relay = await startScriptedRelay({ RCPT });
  const home = makeHome({ env: relay.env });
  home.write("jobs.json", JSON.stringify(mailsTo([...crowd(2), "ada@example.org"])));
  expect(await home.jobq("run")).toMatchObject({ code: 0, stdout: expect.stringContaining("Relay access denied") });
  expect(relay.mails).toMatchObject([{ recipients: ["ada@example.org"] }]);
  expect((await home.list()).map(({ attempts }) => attempts)).toEqual([0, 0]);
});

test("jobq retry sends a partly refused mail only to those who lack it", async () => {
  const relay = await startScriptedRelay({
    RCPT: ({ address }) => (/bob/.test(address) ? "550 User unknown" : undefined),
  });
  const home = makeHome({ env: relay.env });
  const id = await home.addMail("ada@example.com, bob@example.com");
  expect(await home.jobq("run")).toMatchObject({ code: 1 });
  expect(await home.list()).toMatchObject([{ state: "failed", lastError: expect.stringContaining("bob@example.com") }]);

  relay.script.RCPT = undefined;
  await home.jobq("retry", id);
  expect(await home.jobq("run")).toMatchObject({ code: 0 });
  expect(relay.mails.map(({ recipients }) => recipients)).toEqual([["ada@example.com"], ["bob@example.com"]]);
});

test("a hand-written mail that may have been delivered says so, and its repeat is the same message", async () => {
  const heads = [];
  const dot = ({ raw }) => (heads.push(raw.match(/^(Message-ID|Date): .*/gm)) === 1 ? DROP : undefined);
  const home = makeHome({ env: (await startScriptedRelay({ dot })).env });
  home.write("jobs.json", JSON.stringify(mailsTo(["ada@example.com"])));
  expect(await home.jobq("run")).toMatchObject({ code: 0 });
  expect(await home.list()).toMatchObject([
    { attempts: 1, lastError: expect.stringContaining("may have been delivered") },
  ]);

  await home.jobq("retry", "--all");
  await home.jobq("run");
  expect(heads[0]).toHaveLength(2);
  expect(heads[1]).toEqual(heads[0]);
});

test("a concurrent run drains through a relay that limits connections and what each may carry", async () => {
  const relay = await startScriptedRelay({
    greeting: ({ open }) => (open > 2 ? "421 Too many connections" : undefined),
    MAIL: ({ carried }) => (carried === 10 ? "421 Too many messages" : undefined),
  });
  const home = makeHome({ env: relay.env });
  home.write("jobs.json", JSON.stringify(mailsTo(crowd(100))));
  expect(await home.jobq("run", "--concurrency", "8")).toMatchObject({ code: 0 });
  expect(relay.mails.map(({ recipients }) => recipients[0]).sort()).toEqual(crowd(100).sort());
});

test("a timeout after the final dot is recorded as may have been delivered", async () => {
  const relay = await startScriptedRelay({ dot: STALL });
  const home = makeHome({ env: relay.env, config: { tasks: { "Send Email": { timeout: "4s" } } } });
  await home.addMail("ada@example.com");
  await home.jobq("run");
  expect(await home.list()).toMatchObject([
    { attempts: 1, lastError: expect.stringContaining("may have been delivered") },
  ]);
});

test("the repeat of a hand-written mail whose worker was killed is the same message", async () => {
  const raws = [];
  const relay = await startScriptedRelay({ dot: ({ raw }) => (raws.push(raw) === 1 ? STALL : undefined) });
  const home = makeHome({ env: relay.env });
  home.write("jobs.json", JSON.stringify([{ id: "1", ...mailsTo(["ada@example.com"])[0] }]));
  const worker = home.start(["run"]);
  await until(() => raws.length === 1);
  worker.child.kill("SIGKILL");
  await worker.ended;
  await home.jobq("run");
  const [first, second] = raws.map((raw) => raw.match(/^(Message-ID|Date): .*/gm));
  expect(first).toHaveLength(2);
  expect(second).toEqual(first);
});
