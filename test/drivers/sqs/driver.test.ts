import fc from "fast-check";
import { afterAll, afterEach, beforeAll, expect, test, vi } from "vitest";
import { escapeRefused, restoreRefused } from "../../../src/drivers/sqs/driver.js";
import { HOUR, MINUTE } from "../../../src/util/duration.js";
import { type SqsServer, sqsError, startSqs } from "../../support/servers/sqs.js";
import { settle, useQueue } from "../broker/support.js";

let server: SqsServer;
beforeAll(async () => {
  server = await startSqs();
});
afterEach(() => {
  server.intercept = undefined;
  vi.useRealTimers();
});
afterAll(() => server.stop());

/** The emulator runs in this process, so it sees the same clock. */
function skipAhead(milliseconds: number) {
  const now = Date.now() + milliseconds;
  vi.useFakeTimers({ toFake: ["Date"], now, shouldAdvanceTime: true });
}

/** Has the service fail the entries that `fails` picks, and accept the others. */
function failEntries(queue: string, fails: (entry) => boolean, SenderFault: boolean) {
  server.intercept = async (action, { Entries }) => {
    if (action !== "SendMessageBatch") return undefined;
    const failed = Entries.filter(fails);
    const rest = Entries.filter((entry) => !failed.includes(entry));
    const { Successful } = rest.length > 0 ? await server.call(action, queue, { Entries: rest }) : { Successful: [] };
    const Failed = failed.map(({ Id }) => ({ Id, SenderFault, Code: "InternalError" }));
    return { status: 200, body: { Successful, Failed } };
  };
}

test.each(["", ".fifo"])(
  "keeps a job back for longer than SQS can delay it, and uses no attempt %s",
  async (suffix) => {
    const { open, job, take, queues } = await useQueue(server, { suffix });
    const driver = await open();
    const [late, prompt] = [job({ availableAt: Date.now() + 13 * HOUR }), job()];
    await driver.push([late, prompt]);
    const first = await take(driver);
    expect(first.job.id).toBe(prompt.id);
    await settle(driver, first, "finish");
    for (const step of [16 * MINUTE, 12 * HOUR]) {
      skipAhead(step);
      expect(await driver.claim({ queues, limit: 10 })).toEqual([]);
    }
    skipAhead(HOUR);
    expect((await take(driver)).job).toMatchObject({ id: late.id, attempts: 1 });
  },
);

test("keeps the order of a FIFO queue, and takes a returned job for no duplicate", async () => {
  const { open, job, take, finishAll } = await useQueue(server, { suffix: ".fifo" });
  const driver = await open();
  const jobs = Array.from({ length: 12 }, () => job());
  await driver.push(jobs);
  await settle(driver, await take(driver), "return");
  expect(await finishAll(driver)).toEqual([...jobs.slice(1), jobs[0]].map(({ id }) => id));
});

test("finds a job that a short poll misses", async () => {
  const { open, job, queues } = await useQueue(server);
  const driver = await open();
  await driver.push([job()]);
  server.intercept = async (action, body) =>
    action === "ReceiveMessage" && !body.WaitTimeSeconds ? { status: 200, body: {} } : undefined;
  expect(await driver.claim({ queues, limit: 1 })).toHaveLength(1);
});

test("sends again just the entries of a batch that SQS failed", async () => {
  const { open, job, queue, finishAll } = await useQueue(server);
  const jobs = Array.from({ length: 25 }, () => job());
  let seen = 0;
  failEntries(queue, () => ++seen % 3 === 0, false);
  await (await open()).push(jobs);
  expect((await finishAll(await open({ name: "another-host" }))).sort()).toEqual(jobs.map(({ id }) => id));
});

test("keeps the rest of a batch that was refused halfway, and sends it later", async () => {
  const { open, job, queue, finishAll } = await useQueue(server);
  const driver = await open();
  const jobs = Array.from({ length: 25 }, () => job());
  let seen = 0;
  failEntries(queue, () => ++seen > 14, true);
  expect(await driver.push(jobs)).toEqual(jobs.map(({ id }) => ({ id, added: true })));
  server.intercept = undefined;
  expect((await finishAll(driver)).sort()).toEqual(jobs.map(({ id }) => id));
});

test("queues nothing for an account that may not send, and repeats no secret", async () => {
  const { open, job, queues } = await useQueue(server);
  const driver = await open({ token: "session-token" });
  server.intercept = async (action) =>
    action === "SendMessageBatch" ? sqsError("AccessDenied", "x-amz-security-token:session-token", 403) : undefined;
  const error = await driver.push([job({ key: "k" }), job()]).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "UNAVAILABLE", message: expect.stringContaining("AccessDenied") });
  expect(`${error.stack} ${error.advice} ${error.cause}`).not.toMatch(/session-token|dummy-secret/);
  server.intercept = undefined;
  expect(await driver.count(queues)).toEqual([]);
  expect(await driver.push([job({ key: "k" })])).toMatchObject([{ added: true }]);
});

test("splits a batch of large jobs to fit a request", async () => {
  const { open, job, finishAll } = await useQueue(server);
  const driver = await open();
  const jobs = Array.from({ length: 4 }, () => job({ data: JSON.stringify("x".repeat(400_000)) }));
  await driver.push(jobs);
  expect(await finishAll(driver)).toHaveLength(4);
});

test("carries the characters that SQS forbids", async () => {
  const { open, job, take } = await useQueue(server);
  const driver = await open();
  const data = '"\ufffe \uffff 🙂 \\ud83d\\ude42 \\uD83D\\uDE42 \\\\🙂"';
  await driver.push([job({ data })]);
  expect((await take(driver)).job.data).toBe(data);
});

test("escapes any text so that other readers get the same value, and jobq the same text", () => {
  const pieces = fc.array(
    fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("\\", "\uffff", "\\ufFFF", "\ud800")),
  );
  fc.assert(
    fc.property(pieces, (parts) => {
      const json = JSON.stringify(parts.join(""));
      expect(escapeRefused(json)).not.toMatch(/[\ud800-\udfff\ufffe\uffff]/);
      expect(JSON.parse(escapeRefused(json))).toBe(parts.join(""));
      expect(restoreRefused(escapeRefused(json))).toBe(json);
    }),
    { seed: 5 },
  );
});

test("adds the suffix to a queue's name, and names a queue that does not exist", async () => {
  const { open, job, queue } = await useQueue(server, { suffix: "-live.fifo" });
  const plain = job({ queue: queue.replace("-live", "") });
  expect(await (await open({ suffix: "-live" })).push([plain])).toMatchObject([{ added: true }]);
  await expect((await open()).push([plain])).rejects.toMatchObject({
    code: "SETTINGS",
    message: expect.stringContaining(plain.queue),
  });
});
