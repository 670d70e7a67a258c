import { expect, test, vi } from "vitest";
import { makeHome } from "../support/home.js";
import { mailEntry } from "../support/jobs.js";
import { fakeClock, makeMailer } from "../support/mailer.js";
import { startScriptedRelay } from "../support/scripted-relay.js";

const DENIED = "554 5.7.1 Relay access denied";
const strangers = (count) => Array.from({ length: count }, (_, n) => `odd@host${n}.example.com`);

/** Each call is a run, which stops at a hold on the whole task and returns it. */
function queueOf(relay, addresses) {
  const { task, send } = makeMailer(relay.env);
  const jobs = new Map(addresses.map((email) => [email, undefined]));
  return async () => {
    await task.close();
    for (const [email, progress] of jobs) {
      const outcome = await send({ email }, { progress });
      if (outcome.kind === "done") jobs.delete(email);
      else jobs.set(email, outcome.progress ?? progress);
      if (outcome.scope === "task") return outcome;
    }
  };
}

test.each([
  ["RCPT", "530 5.7.0 Authentication required"],
  ["dot", "421 4.3.0 Filter crashed"],
])("a mail that provokes a hold at %s stops the others only once", async (step, reply) => {
  const provoke = ({ address, recipients }) => ((address ?? recipients[0]).startsWith("odd") ? reply : undefined);
  const relay = await startScriptedRelay({ [step]: provoke });
  const home = makeHome({ env: relay.env });
  home.write("jobs.json", JSON.stringify(["odd@example.com", "ada@example.com"].map((to) => mailEntry(to))));
  expect((await home.jobq("run")).code).toBe(69);
  expect(relay.mails).toEqual([]);
  await home.jobq("retry", "--all");
  expect((await home.jobq("run")).code).toBe(69);
  await home.addMail("bob@example.com");
  await home.jobq("run");
  expect(relay.mails.flatMap(({ recipients }) => recipients)).toEqual(["ada@example.com", "bob@example.com"]);
  expect(await home.list()).toMatchObject([{ attempts: 0, lastError: expect.stringContaining(reply) }]);
});

test("however many such mails gather at the head of the queue, the mail behind them goes", async () => {
  const relay = await startScriptedRelay({ RCPT: ({ address }) => (/^odd/.test(address) ? "530 No" : undefined) });
  const run = queueOf(relay, [...strangers(12), "ada@example.com"]);
  for (let runs = 0; runs < 13; runs++) await run();
  expect(relay.mails).toMatchObject([{ recipients: ["ada@example.com"] }]);
});

test("a relay that refuses every mail is asked about a few, holds the task, and gets them in order once it is back", async () => {
  const relay = await startScriptedRelay({ RCPT: "530 No" });
  const run = queueOf(relay, strangers(30));
  fakeClock(["performance"]);
  for (let runs = 0; runs < 25; runs++) await run();
  const before = relay.heard("RCPT").length;
  expect(await run()).toMatchObject({ scope: "task", coolOff: 900_000 });
  expect(relay.heard("RCPT").length - before).toBe(21);
  relay.script.RCPT = undefined;
  await run();
  expect(relay.mails.flatMap(({ recipients }) => recipients)).toEqual(strangers(30));
});

test("a quota holds every mail, however often the same mail meets it", async () => {
  const run = queueOf(await startScriptedRelay({ dot: "550 5.4.5 Daily limit exceeded" }), strangers(1));
  await run();
  expect(await run()).toMatchObject({ scope: "task", coolOff: 900_000 });
});

test("mail that was denied relaying to many domains costs later runs a few questions, and each has its turn", async () => {
  fakeClock(["performance", "Date"]);
  const taken = ["ada@example.com"];
  const relay = await startScriptedRelay({ RCPT: ({ address }) => (taken.includes(address) ? undefined : DENIED) });
  const run = queueOf(relay, [...strangers(100), ...taken]);
  await run();
  expect(relay.mails).toHaveLength(1);
  await run();
  expect(relay.heard("RCPT").length - 101).toBe(20);
  taken.push(strangers(100)[99]);
  vi.advanceTimersByTime(16 * 60_000);
  await run();
  expect(relay.mails.flatMap(({ recipients }) => recipients)).toEqual(taken);
});

test.each(["554 5.7.1 Recipient address rejected: Access denied", DENIED])(
  "refusals of some addresses with %s do not keep back their whole domain",
  async (reply) => {
    const relay = await startScriptedRelay({ RCPT: ({ address }) => (/^odd/.test(address) ? reply : undefined) });
    const home = makeHome({ env: relay.env });
    const odd = [1, 2, 3, 4, 5].map((number) => `odd${number}@example.com`);
    home.write("jobs.json", JSON.stringify([odd, ...odd, "ada@example.com"].map((to) => mailEntry(to))));
    for (let runs = 0; runs < 2; runs++) await home.jobq("run");
    expect(relay.mails).toMatchObject([{ recipients: ["ada@example.com"] }]);
  },
);
