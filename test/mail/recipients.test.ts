import { expect, test } from "vitest";
import { makeMailer } from "../support/mailer.js";
import { DROP, startScriptedRelay } from "../support/scripted-relay.js";

const email = ["ada@example.com", "bob@example.com", "eve@example.com"];
const refusing = (replies) => ({ RCPT: ({ address }) => replies[address.split("@")[0]] });
const served = (relay) => relay.mails.map(({ recipients }) => recipients.map((to) => to.split("@")[0]).join(" "));
const header = (mail, name) => new RegExp(`^${name}: (.*)`, "m").exec(mail.raw)[1];

test("each recipient is judged alone, gets the mail once, and a refusal for good fails the job at the end", async () => {
  const replies = { bob: "452 4.2.2 Mailbox full", eve: "550 5.1.1 Unknown" };
  const relay = await startScriptedRelay(refusing(replies));
  const { send } = makeMailer(relay.env);

  const first = await send({ email });
  expect(first.kind).toBe("retry");
  expect(first.reason).toMatch(/deferred bob@.*refused eve@.*delivered to 1 of 3 recipients/);

  delete replies.bob;
  const second = await send({ email }, { attempts: 2, progress: first.progress });
  expect(second).toMatchObject({
    kind: "failed",
    reason: expect.stringMatching(/eve@example.com \(550 5.1.1 Unknown/),
  });
  expect(relay.heard("RCPT TO:<eve")).toHaveLength(1);

  delete replies.eve;
  expect(await send({ email }, { attempts: 1, progress: second.progress })).toMatchObject({ kind: "done" });
  expect(served(relay)).toEqual(["ada", "bob", "eve"]);
  expect(relay.mails.map((mail) => header(mail, "To"))).toEqual(Array(3).fill(email.join(", ")));
});

test("jobq retry asks the refused again when the job had run out of attempts", async () => {
  const relay = await startScriptedRelay(refusing({ bob: "452 Mailbox full", eve: "550 User unknown" }));
  const { send } = makeMailer(relay.env);
  const { progress } = await send({ email });
  relay.script.RCPT = undefined;
  expect(await send({ email }, { attempts: 1, progress })).toMatchObject({ kind: "done" });
  expect(served(relay)).toEqual(["ada", "bob eve"]);
});

test("a deferral of one recipient keeps what became of the others", async () => {
  const relay = await startScriptedRelay(refusing({ bob: "554 5.7.1 Relay access denied", eve: "550 User unknown" }));
  const { send } = makeMailer(relay.env);
  const held = await send({ email });
  expect(held).toMatchObject({ kind: "deferred", partlyDone: true });
  expect(await send({ email }, { progress: held.progress })).toMatchObject({ kind: "deferred", partlyDone: false });
  relay.script.RCPT = undefined;
  expect(await send({ email }, { progress: held.progress })).toMatchObject({ kind: "failed" });
  expect(served(relay)).toEqual(["ada", "bob"]);
});

test.each([
  ["deferred", "451 Later", "deferred"],
  ["left unanswered", DROP, "retry"],
])("a recipient who was accepted is still owed the mail when its body is %s", async (_, dot, expected) => {
  const relay = await startScriptedRelay({ ...refusing({ eve: "550 User unknown" }), dot });
  const { send } = makeMailer(relay.env);
  const { kind, progress } = await send({ email });
  expect(kind).toBe(expected);
  relay.script.dot = undefined;
  expect(await send({ email }, { attempts: 2, progress })).toMatchObject({ kind: "failed" });
  expect(served(relay)).toEqual(["ada bob"]);
  expect(relay.heard("RCPT TO:<eve")).toHaveLength(1);
});

test("a relay's limit on recipients costs no attempt", async () => {
  const RCPT = ({ recipients }) => (recipients.length === 2 ? "452 4.5.3 Too many recipients" : undefined);
  const relay = await startScriptedRelay({ RCPT });
  expect(await makeMailer(relay.env).send({ email })).toMatchObject({ kind: "done" });
  expect(served(relay)).toEqual(["ada bob", "eve"]);
});

test("a relay's limit on recipients is learned from the first group", async () => {
  const RCPT = ({ recipients }) => (recipients.length === 10 ? "452 4.5.3 Too many recipients" : undefined);
  const relay = await startScriptedRelay({ RCPT });
  const bcc = Array.from({ length: 99 }, (_, n) => `user${n}@example.com`);
  expect(await makeMailer(relay.env).send({ bcc })).toMatchObject({ kind: "done" });
  expect(new Set(relay.mails.flatMap(({ recipients }) => recipients)).size).toBe(100);
  expect(relay.heard("RCPT")).toHaveLength(100 + 90);
});

test("a dead address that the relay finds only after the final dot does not fail the others", async () => {
  const dot = ({ recipients }) => (recipients.includes("bob@example.com") ? "550 User unknown" : undefined);
  const relay = await startScriptedRelay({ dot });
  const outcome = await makeMailer(relay.env).send({ email });
  expect(outcome).toMatchObject({ kind: "failed", reason: expect.stringContaining("delivered to 2 of 3") });
  expect(served(relay)).toEqual(["ada", "eve"]);
});

test("someone named twice gets one mail", async () => {
  const relay = await startScriptedRelay();
  await makeMailer(relay.env).send({ cc: "Ada <ADA@Example.com>", bcc: "ada@example.com" });
  expect(served(relay)).toEqual(["ada"]);
});

test("a relay without SMTPUTF8 is given no address that needs it, and the others get the mail", async () => {
  const relay = await startScriptedRelay();
  const outcome = await makeMailer(relay.env).send({ email: "ada@example.com, 用户@example.com" });
  expect(outcome).toMatchObject({ kind: "failed", reason: expect.stringMatching(/用户@example.com.*SMTPUTF8/) });
  expect(served(relay)).toEqual(["ada"]);
  expect(relay.mails[0].raw).not.toMatch(/\P{ASCII}/u);
});

test("progress that cannot be read fails the job, where a guess could send the mail twice", async () => {
  const relay = await startScriptedRelay();
  const outcome = await makeMailer(relay.env).send({}, { progress: { format: 2 } });
  expect(outcome).toMatchObject({ kind: "failed", reason: expect.stringContaining('"progress"') });
  expect(relay.mails).toEqual([]);
});

test("Message-ID and Date stay the same after a crash, a change of sender and jobq retry", async () => {
  const relay = await startScriptedRelay(refusing({ bob: "450 Later" }));
  const job = { id: "1", createdAt: Date.UTC(2027, 0, 1), availableAt: Date.UTC(2027, 0, 8) };
  await makeMailer(relay.env).send({ email }, job);
  const { progress } = await makeMailer(relay.env).send({ email }, { ...job, attempts: 2 });
  relay.script.RCPT = undefined;
  const moved = makeMailer({ ...relay.env, SMTP_FROM: "app@example.org" });
  await moved.send({ email }, { ...job, availableAt: undefined, progress });

  expect(new Set(relay.mails.map((mail) => header(mail, "Message-ID"))).size).toBe(1);
  expect(relay.mails.map((mail) => header(mail, "Date"))).toEqual(Array(3).fill("Fri, 08 Jan 2027 00:00:00 +0000"));
});

test("jobs with the same hand-written id in different queues get different, valid Message-IDs", async () => {
  const { send } = makeMailer((await startScriptedRelay()).env);
  const [one, other] = await Promise.all([1, 2].map((createdAt) => send({}, { id: "1 <é>\r\n", createdAt })));
  expect(one.delivery.messageId).toMatch(/^<\w+@example\.com>$/);
  expect(one.delivery.messageId).not.toBe(other.delivery.messageId);
});
