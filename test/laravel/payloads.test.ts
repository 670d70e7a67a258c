// The fixture's payloads have the shapes that Laravel 12 and 13 and Horizon 5 write. These tests need no PHP.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { JobQueue } from "#dist/index";
import { DAY } from "../../src/util/duration.js";
import { useQueue } from "../drivers/broker/support.js";
import { query, useServer } from "../drivers/database/databases.js";
import { fixture, makeHome } from "../support/home.js";
import { lacks } from "../support/programs.js";
import { askBeanstalkd, startBeanstalkd } from "../support/servers/beanstalkd.js";
import { startRedis } from "../support/servers/redis.js";
import { startSqs } from "../support/servers/sqs.js";

const SHAPES = JSON.parse(readFileSync(fixture("laravel-payloads.json"), "utf8"));
const PAYLOADS = Object.entries(SHAPES).map(([name, fields]) => [name, JSON.stringify(fields)]);
const BEHIND = JSON.stringify({ ...SHAPES["a class job"], uuid: "behind" });

/** Runs the queue, and expects it to be left to Laravel with no job failed. */
async function run(connection, home = makeHome()) {
  home.configure({ default: "app", connections: { app: connection } });
  const queue = new JobQueue({ home: home.dir });
  try {
    expect(await queue.executeJobs()).toMatchObject({ done: 0, failed: 0, holds: [{ cause: "settings" }] });
  } finally {
    await queue.close();
  }
}

test.each(PAYLOADS)("SQL keeps the row of %s", async (_, payload) => {
  const home = makeHome();
  const url = `sqlite:${join(home.dir, "app.sqlite")}`;
  await query(
    url,
    `CREATE TABLE jobs (id integer PRIMARY KEY AUTOINCREMENT, queue, payload, attempts, reserved_at, available_at, created_at)`,
  );
  for (const text of [payload, BEHIND])
    await query(url, "INSERT INTO jobs VALUES (NULL, 'default', ?, 0, NULL, 1, 1)", [text]);
  const before = await query(url, "SELECT * FROM jobs");
  await run({ driver: "database", url }, home);
  expect(await query(url, "SELECT * FROM jobs")).toEqual(before);
});

describe.skipIf(lacks("redis-server"))("Redis", () => {
  const server = useServer(() => startRedis({ durable: false }));

  test.each(PAYLOADS.filter(([, payload]) => payload.includes("uuid")))(
    "keeps %s first, as it was",
    async (_, payload) => {
      await server.cli("flushdb");
      await server.cli("rpush", "queues:default", payload, BEHIND);
      const home = makeHome();
      await run(server.connection, home);
      await home.jobq("move", "--to", "file");
      expect(await server.cli("lrange", "queues:default", "0", "-1")).toBe(`${payload}\n${BEHIND}`);
    },
  );
});

describe.skipIf(lacks("beanstalkd"))("beanstalkd", () => {
  const server = useServer(() => startBeanstalkd());
  const ask = (queue, ...lines) => askBeanstalkd(server.connection.port, `use ${queue}`, ...lines);

  test.each(PAYLOADS)("keeps %s first, as it was", async (_, payload) => {
    const { queue } = await useQueue(server);
    for (const text of [payload, BEHIND]) await ask(queue, `put 1024 0 600 ${Buffer.byteLength(text)}`, text);
    await run({ ...server.connection, queue });
    expect(await ask(queue, "peek-ready")).toContain(`\r\n${payload}\r\n`);
  });

  test.each([
    ["Acme\\Jobs\\Slow", 43200],
    ["Report", 60],
  ])("gives %s a time to run of %d seconds", async (taskName, seconds) => {
    const { queue, open, job } = await useQueue(server);
    await (await open()).push([job({ taskName })]);
    const number = /FOUND (\d+)/.exec(await ask(queue, "peek-ready"))[1];
    expect(await ask(queue, `stats-job ${number}`)).toContain(`ttr: ${seconds}\n`);
  });
});

describe("SQS", () => {
  const server = useServer(startSqs);
  const receive = async (queue) =>
    (await server.call("ReceiveMessage", queue, { MaxNumberOfMessages: 10, MessageSystemAttributeNames: ["All"] }))
      .Messages;

  test.each(PAYLOADS)("keeps %s as it was, with all of its attempts", async (_, payload) => {
    const { queue } = await useQueue(server);
    await server.call("SendMessage", queue, { MessageBody: payload });
    await run({ ...server.connection, queue });
    expect(await receive(queue)).toMatchObject([{ Body: payload, Attributes: { ApproximateReceiveCount: "1" } }]);
  });

  test.each(PAYLOADS)("keeps %s first in its FIFO group", async (_, payload) => {
    const { queue } = await useQueue(server, { suffix: ".fifo" });
    for (const [at, MessageBody] of [payload, BEHIND].entries()) {
      await server.call("SendMessage", queue, {
        MessageBody,
        MessageGroupId: "customer-7",
        MessageDeduplicationId: `${at}`,
      });
    }
    await run({ ...server.connection, queue });
    expect((await receive(queue))[0].Body).toBe(payload);
  });

  test("costs a class job in a FIFO queue one delivery however many runs follow, until flush", async () => {
    const { queue } = await useQueue(server, { suffix: ".fifo" });
    await server.call("SendMessage", queue, { MessageBody: BEHIND, MessageGroupId: "7", MessageDeduplicationId: "1" });
    const home = makeHome();
    for (let runs = 0; runs < 3; runs++) await run({ ...server.connection, queue }, home);
    expect(await home.jobq("run")).toMatchObject({ code: 78, stderr: expect.stringContaining("flush") });
    const [{ Attributes, ReceiptHandle }] = await receive(queue);
    expect(Attributes.ApproximateReceiveCount).toBe("2");

    await server.call("DeleteMessage", queue, { ReceiptHandle });
    await home.jobq("flush");
    expect((await home.jobq("run")).code).toBe(0);
  });
});

describe("a broker", () => {
  const server = useServer(startSqs);

  test("frees the key of a PHP job 7 days after it was due", async () => {
    const { open, job } = await useQueue(server);
    const driver = await open();
    const added = async () => (await driver.push([job({ taskName: "Acme\\Jobs\\FooJob", key: "report" })]))[0].added;
    const start = Date.now();
    onTestFinished(() => void vi.useRealTimers());
    const results = [];
    for (const days of [0, 6.9, 7.1]) {
      vi.setSystemTime(start + days * DAY);
      results.push(await added());
    }
    expect(results).toEqual([true, false, true]);
  });
});
