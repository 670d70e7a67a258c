import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { fakeClock, makeMailer } from "../support/mailer.js";
import { DROP, startScriptedRelay } from "../support/scripted-relay.js";
import { until } from "../support/wait.js";

const LOGIN = { SMTP_USER: "app", SMTP_PASS: "correct horse battery" };

/** Sends `count` mails as a worker with this concurrency would, and gives the kinds of outcome that it met. */
async function drain(send, count, concurrency = 1, dataOf = (n) => ({ email: `user${n}@example.com` })) {
  const kinds = new Set();
  let next = 0;
  const work = async () => {
    while (next < count) kinds.add((await send(dataOf(next++))).kind);
  };
  await Promise.all(Array.from({ length: concurrency }, work));
  return [...kinds];
}

test("one connection and one login carry a whole drain, refusals included", async () => {
  const relay = await startScriptedRelay({
    RCPT: ({ address }) => (/3/.test(address) ? "550 User unknown" : undefined),
  });
  expect(await drain(makeMailer({ ...relay.env, ...LOGIN }).send, 20)).toEqual(["done", "failed"]);
  expect(relay.mails).toHaveLength(18);
  expect(relay.counts.connections).toBe(1);
  expect(relay.heard("AUTH")).toHaveLength(1);
});

test.each([
  ["MAIL", DROP],
  ["MAIL", "421 4.7.0 Too many messages"],
  ["MAIL", "452 4.4.5 Start a new session"],
  ["MAIL", "554 5.7.0 Session is over"],
  ["MAIL", "530 5.7.0 Login has expired"],
  ["RCPT", "421 4.7.0 Too many messages"],
  ["RCPT", "451 Too many messages in this session"],
])("a relay that ends a used connection at %s with %s costs no attempt", async (step, reply) => {
  const relay = await startScriptedRelay({ [step]: ({ carried }) => (carried === 3 ? reply : undefined) });
  expect(await drain(makeMailer(relay.env).send, 10)).toEqual(["done"]);
  expect(relay.mails.map(({ recipients }) => recipients[0])).toEqual(
    Array.from({ length: 10 }, (_, n) => `user${n}@example.com`),
  );
  expect(relay.counts.connections).toBe(4);
});

test.each(["", "421 4.4.2 Idle too long\r\n"])(
  "an idle connection that is closed with %j is replaced",
  async (words) => {
    const relay = await startScriptedRelay();
    const { send } = makeMailer(relay.env);
    await send();
    for (const socket of relay.sockets) socket.end(words);
    await until(() => relay.sockets.size === 0);
    expect(await send()).toMatchObject({ kind: "done" });
  },
);

test("a relay that hangs up after a refusal costs the next mail nothing", async () => {
  const relay = await startScriptedRelay({
    RCPT: ({ number }) => (number === 1 ? "550 User unknown" : undefined),
    RSET: DROP,
  });
  expect(await drain(makeMailer(relay.env).send, 2)).toEqual(["failed", "done"]);
});

test("a relay that still counts the old connection for a moment does not end the drain", async () => {
  const relay = await startScriptedRelay({
    MAIL: ({ carried }) => (carried ? "421 Enough" : undefined),
    greeting: ({ number }) => (number === 2 ? "421 Too many connections" : undefined),
  });
  expect(await drain(makeMailer(relay.env).send, 2)).toEqual(["done"]);
});

test("concurrent mails each get a connection, and no more are opened", async () => {
  const relay = await startScriptedRelay({
    dot: () => until(() => relay.counts.mostAtOnce === 4).then(() => undefined),
  });
  expect(await drain(makeMailer(relay.env).send, 40, 4)).toEqual(["done"]);
  expect(relay.counts.connections).toBe(4);
});

test.each([
  ["greeting", "421 4.7.0 Too many connections"],
  ["greeting", DROP],
  ["AUTH", "454 4.7.0 Too many logins"],
  ["MAIL", "421 4.7.0 Too many connections"],
  ["dot", "432 4.3.2 Concurrent connections limit exceeded"],
])("a relay that allows two connections, and meets more at %s with %s, gets every mail once", async (step, reply) => {
  let refusals = 0;
  const limit = async ({ open }) => {
    await nextTurn();
    if (open <= 2) return undefined;
    refusals++;
    return reply;
  };
  const relay = await startScriptedRelay({ [step]: limit });
  expect(await drain(makeMailer({ ...relay.env, ...LOGIN }).send, 60, 8)).toEqual(["done"]);
  expect(new Set(relay.mails.map(({ recipients }) => recipients[0])).size).toBe(60);
  expect(relay.mails).toHaveLength(60);
  expect(refusals).toBeGreaterThan(0);
  expect(relay.counts.connections).toBeLessThan(12);
});

test("once one connection has worked, the others are opened side by side", async () => {
  const relay = await startScriptedRelay({
    // Only the first login is answered before all eight connections are there.
    AUTH: async () => void (relay.counts.connections > 1 && (await until(() => relay.counts.connections === 8))),
  });
  expect(await drain(makeMailer({ ...relay.env, ...LOGIN }).send, 16, 8)).toEqual(["done"]);
  expect(relay.counts.connections).toBe(8);
});

test("a relay that refuses everything midway defers the rest", async () => {
  const relay = await startScriptedRelay({ MAIL: () => (relay.mails.length >= 20 ? "421 Going down" : undefined) });
  expect(await drain(makeMailer(relay.env).send, 30, 4)).toEqual(["done", "deferred"]);
});

test("a wrong password is tried once, however many mails are waiting on it", async () => {
  const relay = await startScriptedRelay({ AUTH: "535 5.7.8 No" });
  expect(await drain(makeMailer({ ...relay.env, ...LOGIN }).send, 16, 16)).toEqual(["hold"]);
  expect(relay.heard("AUTH")).toHaveLength(1);
});

test("the same task sends again once the relay is back", async () => {
  const relay = await startScriptedRelay({ greeting: "421 Not now" });
  const { send } = makeMailer(relay.env);
  expect(await send()).toMatchObject({ kind: "hold" });
  relay.script.greeting = undefined;
  expect(await send()).toMatchObject({ kind: "done" });
});

test("closing says goodbye to the relay, and the task works again afterwards", async () => {
  const relay = await startScriptedRelay();
  const { task, send } = makeMailer(relay.env);
  await send();
  await task.close();
  expect(relay.heard("QUIT")).toHaveLength(1);
  expect(await send()).toMatchObject({ kind: "done" });
});

test("a connection left idle is closed, but not before a rate limit's wait is over", async () => {
  const relay = await startScriptedRelay();
  const { send } = makeMailer(relay.env);
  fakeClock(["setTimeout", "clearTimeout"]);
  await send();
  vi.advanceTimersByTime(61_000);
  await send();
  expect(relay.counts.connections).toBe(1);
  vi.advanceTimersByTime(120_000);
  await until(() => relay.sockets.size === 0);
  expect(relay.heard("QUIT")).toHaveLength(1);
});

test("a login that never finishes is given up after a minute", async () => {
  const relay = await startScriptedRelay({ AUTH: () => new Promise(() => vi.advanceTimersByTime(60_000)) });
  fakeClock(["setTimeout", "clearTimeout"]);
  const outcome = await makeMailer({ ...relay.env, ...LOGIN }).send();
  expect(outcome).toMatchObject({ kind: "hold", reason: expect.stringContaining("no answer within a minute") });
});
