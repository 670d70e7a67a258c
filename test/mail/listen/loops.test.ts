// Mail that would come back to `jobq listen`, and the chains of listeners that are no loop.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Job, JobQueue, listenSmtp } from "../../../src/index.js";
import { makeHome, relayForTest } from "../../support/home.js";
import { lacksPostfix, startPostfix } from "../../support/servers/postfix.js";
import { until } from "../../support/wait.js";
import { dial, PASSWORD, portOf } from "./support.js";

const via = (port: number, host = "127.0.0.1") => ({ SMTP_HOST: host, SMTP_PORT: port, SMTP_FROM: "app@example.com" });
const asFile = (env: object) =>
  Object.entries(env)
    .map(([name, value]) => `${name}=${value}\n`)
    .join("");
const sentBy = async (home) => JSON.parse((await home.jobq("history", "--json", "--state", "done")).stdout).length;

async function makeListener(options = {}, home = makeHome({ config: {} })) {
  const listener = await listenSmtp({ port: 0, home: home.dir, allow: "127.0.0.1", ...options });
  onTestFinished(() => listener.close());
  return { home, port: listener.port };
}

async function serve(onClient) {
  const server = createServer((client) => onClient(client.on("error", () => {}))).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return server.address().port;
}

const forwarderTo = (port: number) =>
  serve((client) => client.pipe(connect(port, "127.0.0.1").on("error", () => {})).pipe(client));

/** `doctor` knows of the loop before there is any mail, and a mail then waits where it is. */
async function expectLoop(home, flags: string[] = [], env = {}) {
  const doctor = await home.start(["doctor"], { env }).ended;
  expect(doctor.stdout).toMatch(/^failed +(relay|account news): mail loop/m);
  expect(await home.list()).toEqual([]);
  const id = await home.addMail("ada@example.com", ...flags);
  expect((await home.start(["run"], { env }).ended).code).toBe(69);
  expect(await home.list()).toMatchObject([{ id, state: "pending" }]);
  expect(await sentBy(home)).toBe(0);
  expect(await home.jobq("status", "--check")).toMatchObject({ code: 1, stdout: expect.stringContaining("loop") });
}

describe("mail waits, and is handed to nobody", () => {
  test.each(["127.0.0.1", "localhost", "a forwarder"])("if the relay is the listener, as %s", async (host) => {
    const home = makeHome({ config: {} });
    const port = await portOf(home.start(["listen", "--smtp", "0", "--allow", "127.0.0.1"]));
    home.setEnv(host === "a forwarder" ? via(await forwarderTo(port)) : via(port, host));
    await expectLoop(home);
    const relay = await relayForTest();
    home.setEnv(relay.env);
    expect((await home.jobq("run")).code).toBe(0);
    expect(relay.mails).toMatchObject([{ recipients: ["ada@example.com"] }]);
    expect((await home.jobq("status", "--check")).code).toBe(0);
  });

  test("if only the run's environment names the listener", async () => {
    const { home, port } = await makeListener();
    await expectLoop(home, [], via(port));
  });

  test("if a named account names the listener", async () => {
    const { home, port } = await makeListener();
    home.setEnv((await relayForTest()).env);
    home.write("accounts/news.env", asFile({ ...via(port), SMTP_FROM: "news@example.com" }));
    await expectLoop(home, ["--account", "news"]);
  });

  test("if homes point at each other, until any one of them is corrected", async () => {
    const [first, second] = [await makeListener(), await makeListener()];
    const third = await makeListener({ allow: [], password: PASSWORD });
    first.home.setEnv(via(second.port));
    second.home.setEnv({ ...via(third.port), SMTP_USER: "app", SMTP_PASS: PASSWORD });
    third.home.setEnv(via(first.port));
    await expectLoop(first.home);
    const relay = await relayForTest();
    third.home.setEnv(relay.env);
    for (const { home } of [first, second, third]) expect((await home.jobq("run")).code).toBe(0);
    expect(relay.mails).toMatchObject([{ recipients: ["ada@example.com"] }]);
  });
});

test.skipIf(lacksPostfix()).each(["composed", "raw"])(
  "%s mail that Postfix hands back fails with that reason, blocks nobody, and goes after a retry",
  async (kind) => {
    const { home, port } = await makeListener();
    const postfix = await startPostfix(port);
    onTestFinished(postfix.stop);
    home.setEnv(postfix.env);
    if (kind === "composed") await home.addMail("ada@example.com", "--mailing", "april");
    else await home.start(["sendmail", "ada@example.com"], { input: "No headers\n" }).ended;
    const queue = new JobQueue({ home: home.dir });
    onTestFinished(() => queue.close());
    await until(async () => {
      await queue.executeJobs();
      return (await queue.getJobs({ state: "failed" })).length > 0;
    });
    const [failed, ...others] = await home.list();
    expect([failed.lastError, others, await sentBy(home)]).toEqual([expect.stringContaining("mail loop"), [], 5]);
    expect(await home.jobq("status", "--check")).toMatchObject({ code: 1, stdout: expect.stringContaining("loop") });
    expect((await home.jobq("doctor")).stdout).toContain('1 mail kept coming back to "jobq listen"');
    expect((await home.jobq("blocklist")).stdout).not.toContain("ada@");

    const relay = await relayForTest();
    home.setEnv(relay.env);
    await home.jobq("retry", failed.id);
    await home.jobq("run");
    expect(relay.mails).toMatchObject([{ recipients: ["ada@example.com"] }]);
  },
);

describe("a mail that another server keeps handing back", () => {
  async function makeLoop(config = {}) {
    const relay = await relayForTest();
    const { home, port } = await makeListener({}, makeHome({ config, env: relay.env }));
    const queue = new JobQueue({ home: home.dir });
    onTestFinished(() => queue.close());
    const client = await dial(port);
    async function runUntilQuiet() {
      await queue.executeJobs();
      const sent = relay.mails.splice(0);
      for (const { raw, recipients } of sent)
        await client.codes("MAIL FROM:<>", `RCPT TO:<${recipients[0]}>`, "DATA", `${raw}.`);
      if (sent.length > 0) await runUntilQuiet();
    }
    await queue.addJob(new Job("Send Email", { email: "ada@example.com", subject: "Hello", text: "x" }));
    await runUntilQuiet();
    const [{ id }] = await queue.getJobs({ state: "failed" });
    return { home, queue, id, runUntilQuiet };
  }

  test("causes one notice, although that loops and fails too", async () => {
    const { queue, runUntilQuiet } = await makeLoop({ notify: { to: "ops@example.com" } });
    onTestFinished(() => void vi.useRealTimers());
    for (let hour = 0; hour < 3; hour++) {
      vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 3_600_000, shouldAdvanceTime: true });
      await runUntilQuiet();
    }
    expect(await queue.getJobs()).toMatchObject([
      { state: "failed", taskData: { email: ["ada@example.com"] } },
      { state: "failed", taskData: { email: ["ops@example.com"] } },
    ]);
  });

  test("is delivered after a retry through another jobq", async () => {
    const { home, id } = await makeLoop();
    const [relay, { home: hub, port }] = [await relayForTest(), await makeListener()];
    hub.setEnv(relay.env);
    home.setEnv(via(port));
    await home.jobq("retry", id);
    for (const own of [home, hub]) await own.jobq("run");
    expect(relay.mails).toMatchObject([{ recipients: ["ada@example.com"] }]);
  });

  test("is no longer called a loop once a retry has failed for another reason", async () => {
    const { home, id } = await makeLoop();
    expect((await home.jobq("doctor")).stdout).toContain("kept coming back");
    const tooLarge = Object.assign(new Error("5.3.4 Message too large"), { responseCode: 552 });
    home.setEnv((await relayForTest({ beforeReply: () => Promise.reject(tooLarge) })).env);
    await home.jobq("retry", id);
    await home.jobq("run");
    expect(await home.list()).toMatchObject([{ state: "failed", lastError: expect.stringContaining("552") }]);
    expect((await home.jobq("doctor")).stdout).not.toContain("kept coming back");
  });
});

test.each([
  ["another home's notice is news", "gone@example.com", 1],
  ["a notice to this home's own address is not", "ops@example.com", 0],
])("when the relay refuses what the listener took, %s", async (_, to, notices) => {
  const unknown = Object.assign(new Error("5.1.1 No such user"), { responseCode: 550 });
  let isFirst = true;
  const relay = await relayForTest({
    onRcptTo(_address, _session, answer) {
      answer(isFirst ? unknown : undefined);
      isFirst = false;
    },
  });
  const { home, port } = await makeListener(
    {},
    makeHome({ config: { notify: { to: "Ops@example.com" } }, env: relay.env }),
  );
  await (await dial(port)).codes("MAIL FROM:<>", `RCPT TO:<${to}>`, "DATA", "X-Jobq-Notice: yes\r\n\r\nx\r\n.");
  for (const _ of ["fails it", "sends any notice"]) await home.jobq("run");
  expect(await home.list()).toMatchObject([{ state: "failed" }]);
  expect(relay.mails).toHaveLength(notices);
});

describe("it is no loop", () => {
  test("when a jobq hands signed mail to another, which changes no byte and adds one header that names nobody", async () => {
    const [relay, { home: hub, port }] = [await relayForTest(), await makeListener()];
    hub.setEnv(relay.env);
    const home = makeHome();
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 1024 });
    const SMTP_DKIM_KEY_FILE = home.write("dkim.pem", privateKey.export({ type: "pkcs8", format: "pem" }));
    const input =
      "To: ada@example.com\nBcc: bob@example.com\nSubject: Één\nDate: 1 Jan 2026 00:00 +0000\nMessage-ID: <1@example.com>\n\nnaïve\n";
    for (const env of [relay.env, via(port)]) {
      home.setEnv({ ...env, SMTP_DKIM_DOMAIN: "example.com", SMTP_DKIM_SELECTOR: "jobq", SMTP_DKIM_KEY_FILE });
      await home.start(["sendmail", "-t"], { input }).ended;
      expect((await home.jobq("run")).code).toBe(0);
    }
    expect((await home.jobq("doctor")).stdout).toMatch(/^ok +relay/m);
    await hub.jobq("run");
    const [direct, relayed] = relay.mails;
    expect(direct.raw).toMatch(/^DKIM-Signature/);
    expect(relayed.recipients).toEqual(["ada@example.com", "bob@example.com"]);
    expect(relayed.raw.replace(/^Received: by localhost \(jobq listen\) with ESMTP; [\w ,:+]+\r\n/, "")).toBe(
      direct.raw,
    );
  });

  test.each([
    ["account", () => ({ smtpAccount: "real" })],
    ["queue", (home) => ({ file: home.path("other.json"), smtpAccount: undefined })],
  ])("when the home's own listener takes mail for another %s", async (kind, optionsFor) => {
    const relay = await relayForTest();
    const home = makeHome({ env: relay.env });
    if (kind === "account") home.write("accounts/real.env", asFile({ ...relay.env, SMTP_FROM: "real@example.com" }));
    const { port } = await makeListener(optionsFor(home), home);
    await home.addMail("ada@example.com");
    expect((await home.start(["run"], { env: via(port) }).ended).code).toBe(0);
    await home.jobq("run", ...(kind === "queue" ? ["--file", home.path("other.json")] : []));
    expect(relay.mails).toHaveLength(1);
  });

  test("when the listener's own relay says nothing", async () => {
    const { home: hub, port } = await makeListener();
    hub.setEnv(via(await serve(() => {})));
    const home = makeHome({ env: via(port) });
    await home.addMail("ada@example.com");
    expect((await home.jobq("run")).code).toBe(0);
    expect(await hub.list()).toHaveLength(1);
  });

  test("when a much-travelled message is handed over again and again, or is forwarded", async () => {
    const [relay, { home, port }] = [await relayForTest(), await makeListener()];
    home.setEnv(relay.env);
    const client = await dial(port);
    const submit = (message: string, to: string) =>
      client.codes("MAIL FROM:<>", `RCPT TO:<${to}>`, "DATA", `${message}.`);
    const message = `${"Received: by mx.example.net; 1 Jan 2026 00:00 +0000\r\n".repeat(30)}Message-ID: <1@example.net>\r\n\r\nx\r\n`;
    for (let count = 0; count < 6; count++) await submit(message, "ada@example.com");
    await home.jobq("run");
    for (const to of ["bob@example.com", "ada@example.com", "eve@example.com"]) {
      await submit(relay.mails.at(-1).raw, to);
      await home.jobq("run");
    }
    expect(relay.mails).toHaveLength(9);
  });
});

test("only a client that may send can ask about a loop", async () => {
  const { port } = await makeListener({ allow: [], password: PASSWORD });
  expect(await (await dial(port)).codes("XLOOP 0123 <app@example.com>")).toBe("530");
});
