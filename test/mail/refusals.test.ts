// The rules of docs/mail-refusals.md, against a relay that says what each test makes it say.
import { describe, expect, test } from "vitest";
import { Job } from "../../src/index.js";
import { makeHome } from "../support/home.js";
import { addresses, mailEntry } from "../support/jobs.js";
import { startScriptedRelay } from "../support/scripted-relay.js";
import { Random } from "../torture/rig/random.js";
import { simulatedQueue } from "../worker/support.js";

const [SECOND, MINUTE, DAY] = [1000, 60_000, 86_400_000];
const LOGIN = { SMTP_USER: "app", SMTP_PASS: "correct horse battery" };
const named = (count, name, domain: (number) => string = () => "example.com") =>
  Array.from({ length: count }, (_, number) => `${name}${number}@${domain(number)}`);
const isOdd = ({ address, recipients }) => (address ?? recipients[0]).startsWith("odd");

async function setUp(script = {}, options = {}) {
  const relay = await startScriptedRelay(script);
  const simulated = simulatedQueue({ env: { ...relay.env, ...LOGIN }, ...options });
  const received = () => relay.mails.flatMap(({ recipients }) => recipients);
  return {
    ...simulated,
    relay,
    received,
    asked: () => relay.heard("MAIL").length,
    logins: () => relay.heard("AUTH").length,
  };
}

/** A reply that no list knows, which carries a different id, host and address each time. */
function inventedReply(seed: number) {
  const random = new Random(seed);
  const pick = (items) => random.pick(items);
  const words = Array.from({ length: 5 }, () =>
    pick(["Konto", "gesperrt", "límite", "envoi", "上限", "отказ", "zorp", "blocked"]),
  );
  const codes = pick(["550", "554 5.7.1", "550 5.7.0", "553", "552 5.7.0", "521 5.3.0"]);
  const reply = () => {
    const id = random.between(0, 1e9).toString(36);
    return `${codes} ${words.join(" ")} <u${id}@example.com> [192.0.2.${id.length}] x7${id} mx${id}.example.net`;
  };
  return [pick(["MAIL", "RCPT", "DATA", "dot"]), reply] as const;
}

const ACCOUNT_FAULTS = [
  ["dot", () => "550 User app@example.com has exceeded its 24-hour sending limit."],
  ["DATA", () => "550 5.7.0 Requested action not taken: too many emails per second"],
  ["RCPT", () => "550 5.7.606 Access denied, banned sending IP [192.0.2.7]"],
  ["dot", () => "554 Your account is on probation and domains are limited to 100 messages / hour"],
  ["RCPT", () => "550 Requested action not taken: mailbox unavailable. Mail send limit exceeded."],
  ["dot", () => "554 5.2.2 mailbox full; STOREDRV.Submission.Exception"],
  ["RCPT", () => "550 5.1.90 You have reached your daily limit for message recipients"],
  ...[1, 2, 3, 4, 5, 6, 7, 8].map(inventedReply),
].map(([step, reply]) => ({ step, reply, example: reply() }));

describe("a refusal that one mail after another draws", () => {
  test.each(ACCOUNT_FAULTS)("fails nothing, and all goes once it ends: $example at $step", async ({ step, reply }) => {
    const { relay, addMail, run, cron, states, received } = await setUp();
    relay.script[step] = () => (relay.mails.length < 2 ? undefined : reply());
    await addMail(addresses(12));
    expect(await run()).toMatchObject({ done: 2, failed: 0, holds: [{ cause: "unavailable" }] });
    expect(await states()).toEqual(Array(10).fill("waiting"));
    relay.script[step] = undefined;
    expect(await cron(1)).toMatchObject([{ done: 10, holds: [] }]);
    expect(received().sort()).toEqual(addresses(12).sort());
  });

  test("is the account's even when the three come in separate runs", async () => {
    const { addMail, cron, states } = await setUp({ dot: "554 Zorp" });
    const runs = [];
    for (const address of addresses(3)) {
      await addMail([address]);
      runs.push(...(await cron(1)));
    }
    expect(runs).toMatchObject([
      { failed: 1, holds: [] },
      { failed: 1, holds: [] },
      { failed: 0, holds: [{}] },
    ]);
    expect(await states()).toEqual(Array(3).fill("waiting"));
  });

  test.each([
    ["an id without digits", (_, id) => `554 Kontingent erschöpft, Vorgang ${id}`],
    ["the subject in quotes", (subject) => `550 Le message « ${subject} » est refusé`],
    ["a word of one subject", () => "554 Your bill is unpaid"],
    ["the bare subject", (subject) => `550-Cuenta bloqueada\r\n550 Asunto: ${subject}.`],
  ])("is the same refusal although it carries %s", async (_, reply) => {
    const subjects = ["Your bill is due", "Tea, anyone?", "Hi"];
    const ids = ["qhzkrmwpxv", "aXbKq", "fade-cab-bead"];
    const { addMail, run, states } = await setUp({
      dot: ({ raw }) => {
        const index = subjects.findIndex((subject) => raw.includes(`Subject: ${subject}`));
        return reply(subjects[index], ids[index]);
      },
    });
    for (const subject of subjects) await addMail(["ada@example.com"], { subject });
    await run();
    expect(await states()).toEqual(Array(3).fill("waiting"));
  });

  test("leaves no failure in the history or the health check, unless a mail later fails in earnest", async () => {
    const { relay, addMail, run, cron, queue } = await setUp({ dot: "554 Zorp" });
    const history = async () => {
      const found = [];
      for await (const { state } of queue.history()) found.push(state);
      return found.sort();
    };
    await addMail(["odd@example.com", ...addresses(2)]);
    await run();
    expect([await history(), await queue.check()]).toEqual([[], { ok: true, problems: [] }]);
    Object.assign(relay.script, { dot: undefined, RCPT: (turn) => (isOdd(turn) ? "550 5.1.1 Zorp" : undefined) });
    await cron(2);
    expect(await history()).toEqual(["done", "done", "failed"]);
    expect((await queue.check()).problems).toEqual([expect.stringContaining("1 job failed")]);
  });

  test("is the account's after ten, even if its words never repeat", async () => {
    const { relay, addMail, run, states } = await setUp();
    relay.script.dot = () => `554${" z".repeat(relay.heard("MAIL").length)}`;
    await addMail(addresses(30));
    await run();
    expect(await states()).toEqual(Array(30).fill("waiting"));
  });

  test("makes the command exit 69, and say which jobs it has queued again", async () => {
    const relay = await startScriptedRelay({ dot: "554 Zorp" });
    const home = makeHome({ env: relay.env });
    home.write("jobs.json", JSON.stringify(addresses(3).map((to, id) => ({ id: `job${id}`, ...mailEntry(to) }))));
    const { code, stderr } = await home.jobq("run", "--max-time", "1s");
    expect([code, stderr]).toEqual([69, expect.stringMatching(/held.*554 Zorp.*queued again.*job0 job1/s)]);
    expect(await home.list("--state", "failed")).toEqual([]);
  });
});

describe("a mail's own fault", () => {
  test.each(["550 5.1.1 Zorp", "550 No such user here", "552 5.2.2 Voll"])("%s fails one by one", async (reply) => {
    const { addMail, run, received } = await setUp({ RCPT: (turn) => (isOdd(turn) ? reply : undefined) });
    await addMail([...named(60, "odd"), "ada@example.com"]);
    expect(await run()).toMatchObject({ failed: 60, done: 1, holds: [], took: 0 });
    expect(received()).toEqual(["ada@example.com"]);
  });

  test("refused messages with accepted ones between them each fail, and hold nothing", async () => {
    const { addMail, run } = await setUp({ dot: (turn) => (isOdd(turn) ? "554 5.7.1 Spam" : undefined) });
    await addMail(named(12, "").map((address, number) => (number % 3 ? "odd" : "good") + address));
    expect(await run()).toMatchObject({ failed: 8, done: 4, holds: [], took: 0 });
  });

  test("one mail that is retried by hand and refused again counts once", async () => {
    const { addMail, run, queue } = await setUp({ dot: "554 5.7.1 Spam" });
    await addMail(addresses(1));
    for (let times = 0; times < 4; times++) {
      expect(await run()).toMatchObject({ failed: 1, holds: [] });
      await queue.retryAll();
    }
  });
});

describe("an acceptable mail behind refused ones", () => {
  test.each([
    ["their domain", "RCPT", "554 5.7.1 Zorp", named(150, "odd", () => "bad.example"), {}],
    ["their domain, after the body", "dot", "554 5.7.1 Zorp", named(150, "odd", () => "bad.example"), {}],
    ["their 150 domains", "RCPT", "554 5.7.1 Relay access denied", named(150, "odd", (n) => `d${n}.example`), {}],
    ["their addresses", "RCPT", "554 5.7.1 Relay access denied", named(150, "odd"), {}],
    ["want of a login", "RCPT", "530 5.7.0 Authentication required", named(8, "odd"), {}],
    ["their sender", "MAIL", "553 Zorp", named(150, "user"), { from: "odd@example.com" }],
  ])("goes in the first run, when they are refused for %s", async (_, step, reply, refused, fields) => {
    const { addMail, run, received, states, asked } = await setUp({
      [step]: (turn) => (isOdd(turn) ? reply : undefined),
    });
    await addMail(refused, fields);
    await addMail(["ada@example.com"]);
    await run();
    expect(received()).toEqual(["ada@example.com"]);
    expect(await states()).toEqual(refused.map(() => "waiting"));
    expect(asked()).toBeLessThan(30);
  });

  test("does not wait for the dead addresses in a list, although the relay's words for them are unknown", async () => {
    const RCPT = (turn) => (isOdd(turn) ? "550 Postfach existiert nicht" : undefined);
    const { addMail, run, received } = await setUp({ RCPT });
    const list = named(60, "").map((address, number) => (number % 10 < 5 ? "good" : "odd") + address);
    await addMail(list);
    await run({ deadline: Date.now() + SECOND });
    expect(received().sort()).toEqual(list.filter((address) => address.startsWith("good")).sort());
  });

  test("goes from a sender of its own, while the default sender is refused", async () => {
    const MAIL = ({ address }) => (address === "app@example.com" ? "553 Zorp" : undefined);
    const { addMail, run, received, asked } = await setUp({ MAIL });
    await addMail(named(1000, "user", (number) => `d${number}.example`));
    await addMail(["ada@example.com"], { from: "shop@example.com" });
    expect(await run()).toMatchObject({ failed: 0, holds: [{ advice: expect.stringContaining("SMTP_FROM") }] });
    expect(received()).toEqual(["ada@example.com"]);
    expect(asked()).toBeLessThan(10);
  });

  test("goes in the second run, when each of them makes the relay hang up", async () => {
    const { addMail, run, cron, received } = await setUp({ RCPT: (turn) => (isOdd(turn) ? "421 Zorp" : undefined) });
    await addMail([...named(20, "odd"), "ada@example.com"]);
    await run();
    await cron(1);
    expect(received()).toEqual(["ada@example.com"]);
  });

  test("a newsletter that the relay calls spam does not stop a password reset, however long it has been held", async () => {
    const dot = ({ raw }) => (raw.includes("Subject: News") ? "554 5.7.1 Spam" : undefined);
    const { addMail, cron, run, received } = await setUp({ dot });
    await addMail(
      named(200, "reader", (number) => `d${number}.example`),
      { subject: "News" },
      { queue: "bulk" },
    );
    await cron(30);
    await addMail(["reader0@d0.example"], { subject: "Reset" });
    expect(await run()).toMatchObject({ done: 1, failed: 0 });
    expect(received()).toEqual(["reader0@d0.example"]);
  });

  test("a new mail is tried at once, although it looks like three that have been refused for an hour", async () => {
    const { addMail, cron, run } = await setUp({ RCPT: (turn) => (isOdd(turn) ? "554 Suppressed" : undefined) });
    await addMail(named(3, "odd"));
    await cron(60);
    await addMail(["ada@example.com"]);
    expect(await run()).toMatchObject({ done: 1 });
  });
});

describe("a held account", () => {
  test.each(["550 5.4.5 Daily limit exceeded", "554 Zorp"])(
    "is probed with one mail, ever more rarely: %s",
    async (dot) => {
      const { addMail, run, cron, asked } = await setUp({ dot });
      await addMail(addresses(100));
      await run();
      const probes = [];
      for (let minute = 0; minute < 90; minute++) {
        const before = asked();
        await cron(1);
        probes.push(asked() - before);
      }
      expect(probes.slice(0, 3)).toEqual([1, 1, 1]);
      expect(probes.slice(-45).join("")).toMatch(/^0*(10{14,15}){2}10*$/);
    },
  );

  test.each([
    ["dot", "454 Throttling failure: Maximum sending rate exceeded"],
    ["dot", "432 4.3.2 Concurrent connections limit exceeded"],
    ["AUTH", "454 4.7.0 Temporary authentication failure"],
  ])("goes on within seconds, and in order, after one %s %s", async (step, reply) => {
    let times = 0;
    const { addMail, run, received } = await setUp({ [step]: () => (times++ === 0 ? reply : undefined) });
    await addMail(addresses(10));
    expect(await run()).toMatchObject({ done: 10, retried: 0, holds: [], took: SECOND });
    expect(received()).toEqual(addresses(10));
  });

  test.each(["454 Throttling failure", "550 5.7.0 Zorp zorp", "451 Zorp"])(
    "finds the pace of a relay that says %s",
    async (reply) => {
      let [tokens, filledAt] = [5, undefined];
      const DATA = () => {
        [tokens, filledAt] = [Math.min(5, tokens + ((Date.now() - (filledAt ?? Date.now())) / SECOND) * 5), Date.now()];
        return tokens >= 1 ? void tokens-- : reply;
      };
      const { addMail, run, asked } = await setUp({ DATA });
      await addMail(addresses(200));
      const result = await run();
      expect(result).toMatchObject({ done: 200, failed: 0, holds: [] });
      expect(asked()).toBeLessThan(225);
      expect(result.took).toBeLessThan(60 * SECOND);
    },
  );

  test("sends everything at the slower pace, although a start comes due while the store is answering", async () => {
    const acceptedAt = [];
    const DATA = () =>
      acceptedAt.filter((at) => at > Date.now() - SECOND).length < 5
        ? void acceptedAt.push(Date.now())
        : "454 Throttling";
    const { addMail, run, queue, advance } = await setUp({ DATA });
    const driver = await queue.connection.driver();
    const claim = driver.claim.bind(driver);
    let emptyInARow = 0;
    driver.claim = async (request) => {
      const claims = await claim(request);
      emptyInARow = claims.length === 0 ? emptyInARow + 1 : 0;
      // A run always looks once more after a job has ended, so it is the later claims that must be slow.
      if (emptyInARow >= 2) advance(300);
      return claims;
    };
    await addMail(addresses(40));
    expect(await run()).toMatchObject({ done: 40 });
  });

  test("is left alone for 15 minutes after a refused login", async () => {
    const { addMail, run, cron, logins } = await setUp({ AUTH: "535 5.7.8 No" });
    await addMail(addresses(5));
    await run();
    await cron(14);
    expect(logins()).toBe(1);
    await cron(1);
    expect(logins()).toBe(2);
  });

  test("is probed at once when a clock that was 30 days fast has been corrected", async () => {
    const { relay, addMail, run, advance } = await setUp({ dot: "550 5.4.5 Daily limit exceeded" });
    await addMail(addresses(5));
    advance(30 * DAY);
    await run();
    advance(-30 * DAY);
    relay.script.dot = undefined;
    expect(await run()).toMatchObject({ done: 5, holds: [] });
  });
});

describe("a relay that refuses everything", () => {
  test.each([
    ["MAIL", "550 Zorp"],
    ["RCPT", "550 Zorp"],
    ["RCPT", "451 Zorp"],
    ["RCPT", "554 5.7.1 Relay access denied"],
    ["dot", "554 Zorp"],
    ["RCPT", "421 Zorp"],
    ["DATA", "421 4.7.0 recipient limit exceeded"],
  ])("at %s with %s sees one login and at most 50 refusals in each run", async (step, reply) => {
    const { queue, cron, asked, logins, states } = await setUp({ [step]: reply });
    const allDifferent = named(120, "user", (number) => `d${number}.example`).map((email, number) => ({
      job: new Job("Send Email", {
        email,
        from: `s${number % 40}@example.com`,
        subject: "x".repeat(number + 1),
        text: "Hi",
      }),
      queue: number % 2 ? "bulk" : "default",
    }));
    await queue.addJobs(allDifferent);
    for (let runs = 0; runs < 6; runs++) {
      const before = [asked(), logins()];
      await cron(1, { concurrency: runs % 2 ? undefined : 100 });
      expect(asked() - before[0]).toBeLessThanOrEqual(50);
      expect(logins() - before[1]).toBeLessThanOrEqual(1);
    }
    expect(await states()).not.toContain("failed");
  });
});

describe("after 5 days", () => {
  test("mail that is still refused while other mail goes fails, in the relay's words", async () => {
    const { addMail, run, advance, queue } = await setUp({
      RCPT: (turn) => (isOdd(turn) ? "554 5.7.1 Zorp" : undefined),
    });
    await addMail([...named(20, "odd", () => "bad.example"), "ada@example.com"]);
    await run();
    advance(5 * DAY - MINUTE);
    expect(await run()).toMatchObject({ failed: 0 });
    advance(20 * MINUTE);
    expect(await run()).toMatchObject({ failed: 20, holds: [] });
    expect(await queue.getJobs()).toMatchObject(
      Array(20).fill({ lastError: expect.stringContaining("554 5.7.1 Zorp") }),
    );
    advance(20 * MINUTE);
    await addMail(["bob@example.com"]);
    await run();
    expect((await queue.conditions()).holds).toEqual([]);
  });

  test("a good mail goes in the first run, behind 150 that are due to fail", async () => {
    const { addMail, run, cron, advance, states } = await setUp({
      RCPT: (turn) => (isOdd(turn) ? "554 5.7.1 Zorp" : undefined),
    });
    await addMail([...named(150, "odd", () => "bad.example"), "ada@example.com"]);
    await run();
    advance(5 * DAY + MINUTE);
    await addMail(["bob@example.com"]);
    expect(await run()).toMatchObject({ done: 1 });
    await cron(4);
    expect(await states()).toEqual(Array(150).fill("failed"));
  });

  test.each([
    ["an alias", { eml: "Subject: Cron\r\n\r\nDone\r\n", email: "root" }],
    ["an account", { email: "ada@example.com", subject: "Hi", text: "Hi", smtpAccount: "news" }],
  ])("mail that lacks %s still waits for it, while other mail goes", async (_, data) => {
    const { addMail, run, advance, queue } = await setUp();
    const id = await queue.addJob(new Job("Send Email", data));
    for (let day = 0; day < 8; day++) {
      await run();
      await addMail([`${day}@example.com`]);
      expect(await run()).toMatchObject({ done: 1, failed: 0 });
      advance(DAY);
    }
    expect(await queue.getJobs()).toMatchObject([{ id, state: "pending", attempts: 0 }]);
  });

  test("nothing fails while the whole account is down", async () => {
    const { relay, addMail, run, advance, states } = await setUp();
    relay.script.dot = () => (relay.mails.length < 2 ? undefined : "554 Zorp");
    await addMail(addresses(12));
    for (let day = 0; day < 12; day++) {
      await run({ concurrency: 4 });
      advance(DAY);
    }
    expect(await states()).toEqual(Array(10).fill("waiting"));
  });
});

test.each([
  [50, "554 Transaction failed: Recipient count exceeds 50."],
  [50, "554 Zorp"],
  [10, "452 4.5.3 Too many recipients"],
  [10, "552 Too many recipients"],
])("a relay that counts to %i recipients after the body, with %s, gets smaller groups", async (most, reply) => {
  const { addMail, run, received } = await setUp({
    dot: ({ recipients }) => (recipients.length > most ? reply : undefined),
  });
  await addMail([addresses(51).join()]);
  expect(await run()).toMatchObject({ done: 1 });
  expect(received()).toEqual(addresses(51));
});
