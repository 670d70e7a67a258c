// Which of a server's queues a home takes, and what it says about its jobs in the others.
import { describe, expect, onTestFinished, test } from "vitest";
import { Job, JobQueue, QueueManager } from "#dist/index";
import { collect } from "../../src/contract/case-context.js";
import { makeHome, relayForTest } from "../support/home.js";
import { lacks } from "../support/programs.js";
import { startBeanstalkd } from "../support/servers/beanstalkd.js";
import { startPostgres } from "../support/servers/postgres.js";
import { forTest } from "../support/servers/queries.js";
import { startRedis } from "../support/servers/redis.js";
import { sqsError, startSqs } from "../support/servers/sqs.js";
import { until } from "../support/wait.js";

const MAILING = { mail: { email: "{{email}}", subject: "News", text: "Hello" } };
const mailTo = (email: string) => new Job("Send Email", { email, subject: "Hi", text: "Hello" });

function homeOn(server, queue: string, env = {}, tasks = {}) {
  const home = makeHome({
    config: { default: "server", connections: { server: { ...server.connection, queue } }, tasks },
    env,
  });
  const jobs = new JobQueue({ home: home.dir });
  onTestFinished(() => jobs.close());
  return { home, jobs };
}

const pendingIn = async (jobs, queue?) =>
  Object.fromEntries((await jobs.counts({ queue })).map((count) => [count.queue, count.pending]));

describe.for([
  { name: "PostgreSQL", program: "postgres", start: startPostgres },
  { name: "Redis", program: "redis-server", start: () => startRedis({ durable: false }) },
  { name: "beanstalkd", program: "beanstalkd", start: startBeanstalkd },
  { name: "SQS", start: startSqs },
])("on $name", ({ name, program, start }) => {
  const missing = program !== undefined && lacks(program);

  test.skipIf(missing)("status, doctor and move name a queue that no run takes, but not Laravel's", async () => {
    const server = await forTest(start());
    for (const queue of ["reports", "app"]) await server.createQueue?.(queue);
    const { home, jobs } = homeOn(server, "default", (await relayForTest()).env);
    await jobs.addJob(new Job("App\\Jobs\\Invoice", {}), { queue: "app" });
    await jobs.addJob(mailTo("ada@example.com"), { queue: "reports" });
    await jobs.executeJobs();
    expect((await jobs.check()).ok).toBe(true);

    const overdue = await until(() => jobs.check({ maxAge: "1s" }).then(({ ok, problems }) => !ok && problems));
    expect(overdue).toEqual([expect.stringContaining('"reports"')]);
    expect((await home.jobq("status")).stdout).toMatch(
      /^reports +~?1 .*^Problem +1 job waits in the queue "reports"/ms,
    );
    expect((await collect(jobs.diagnose())).filter(({ check }) => check === "jobs")).toMatchObject([
      { state: "failed", cure: expect.stringContaining("run --queue reports") },
    ]);
    expect(await home.jobq("move", "--to", "file")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/--to file --queue reports$/m),
    });

    await jobs.executeJobs({ queue: "reports" });
    await jobs.addJob(mailTo("bo@example.com"), { queue: "reports" });
    expect(await jobs.status()).toMatchObject({ stranded: [], problems: [] });
  });

  if (name === "SQS") return;

  test.skipIf(missing)("a mailing in NAME.bulk leaves a tenth of the rate limit to single mails", async () => {
    const [server, relay] = [await forTest(start()), await relayForTest()];
    const { jobs } = homeOn(server, "shop", relay.env, { "Send Email": { rateLimit: "10/1h" } });
    const rows = Array.from({ length: 12 }, (_, n) => `reader${n}@example.com`);
    await jobs.addMerge("Send Email", ["email", ...rows].join("\n"), MAILING);
    expect((await jobs.executeJobs()).done).toBe(9);
    await jobs.addJob(mailTo("single@example.com"));
    await jobs.executeJobs();
    expect(relay.mails.slice(9).map(({ parsed }) => parsed.to.text)).toEqual(["single@example.com"]);
  });

  test.skipIf(missing)("a mailing yields to single mails, and no other home takes it", async () => {
    const [server, relay] = [await forTest(start()), await relayForTest()];
    const [shop, plain] = [homeOn(server, "shop", relay.env), homeOn(server, "default", relay.env)];
    await shop.jobs.addMerge("Send Email", "email\nshop-list@example.com", MAILING);
    await shop.jobs.addJob(mailTo("shop-late@example.com"), { queue: "bulk" });
    await shop.jobs.addJob(mailTo("shop-single@example.com"));
    await plain.jobs.addMerge("Send Email", "email\nplain-list@example.com", MAILING);
    expect(await pendingIn(shop.jobs)).toEqual({ shop: 1, "shop.bulk": 2 });
    expect(await pendingIn(shop.jobs, "bulk")).toEqual({ "shop.bulk": 2 });
    expect(await pendingIn(shop.jobs, "default.bulk")).toEqual({ bulk: 1 });

    await shop.jobs.executeJobs({ concurrency: 1 });
    expect(relay.mails.map(({ parsed }) => parsed.to.text.split("@")[0])).toEqual([
      "shop-single",
      "shop-list",
      "shop-late",
    ]);
    expect(await pendingIn(plain.jobs)).toEqual({ bulk: 1 });
  });
});

test("on SQS, the first job of a queue that was never run is overdue only once it has waited", async () => {
  const { jobs } = homeOn(await forTest(startSqs()), "default");
  await jobs.addJob(mailTo("ada@example.com"));
  expect(await jobs.check()).toEqual({ ok: true, problems: [] });
  const overdue = await until(() => jobs.check({ maxAge: "1s" }).then(({ ok, problems }) => !ok && problems));
  expect(overdue).toEqual([expect.stringMatching(/^Nothing is running/)]);
});

test.skipIf(lacks("redis-server"))("on Redis, the search for stranded jobs changes no payload", async () => {
  const server = await forTest(startRedis({ durable: false }));
  const payloads = ['{"job":"Theirs","data":{}}', '{"job":"Send Email","data":{}}', "not JSON"];
  await server.cli("rpush", "queues:other", ...payloads);
  await server.cli("zadd", "queues:other:delayed", "9999999999", payloads[0]);
  expect((await homeOn(server, "default").jobs.status()).stranded).toMatchObject([{ queue: "other", pending: 1 }]);
  expect(await server.cli("lrange", "queues:other", "0", "-1")).toBe(payloads.join("\n"));
  expect(await server.cli("zrange", "queues:other:delayed", "0", "-1")).toBe(payloads[0]);
});

test("a move and a restore keep a mailing in the bulk queue", async () => {
  const { home, jobs } = homeOn({ connection: { driver: "database", url: "sqlite:queue.sqlite" } }, "shop");
  const manager = new QueueManager({ home: home.dir });
  onTestFinished(() => manager.close());
  const file = manager.connection("file");
  await jobs.addMerge("Send Email", "email\nada@example.com", MAILING);
  const serverBackup = JSON.stringify(await home.list());
  await manager.move("file");
  expect(await pendingIn(file)).toEqual({ bulk: 1 });
  const fileBackup = JSON.stringify(await home.list("--connection", "file"));
  await manager.move("server", { from: "file" });
  expect(await pendingIn(jobs)).toEqual({ "shop.bulk": 1 });

  await jobs.removeJobs({ all: true });
  await jobs.addBatch(fileBackup);
  await file.addBatch(serverBackup);
  expect([await pendingIn(jobs), await pendingIn(file)]).toEqual([{ "shop.bulk": 1 }, { bulk: 1 }]);
});

test.for(["add", "run"])(
  "status counts a batch that the broker took in part, and the next %s sends the rest",
  async (next) => {
    const server = await forTest(startSqs());
    await server.createQueue("app");
    const { home, jobs } = homeOn(server, "default");
    let batches = 0;
    server.intercept = async (action) =>
      action === "SendMessageBatch" && ++batches > 1 ? sqsError("AccessDenied") : undefined;
    await jobs.addJobs(
      Array.from({ length: 50 }, (_, n) => new Job("App\\Jobs\\Invoice", n)),
      { queue: "app" },
    );
    expect((await jobs.status()).stranded).toMatchObject([{ queue: "app", pending: 40 }]);
    expect(await collect(jobs.diagnose())).toContainEqual(
      expect.objectContaining({ detail: expect.stringContaining('the ledger holds 40 jobs for the queue "app"') }),
    );

    server.intercept = undefined;
    await (next === "add" ? home.addMail("ada@example.com") : home.jobq("run"));
    const { Attributes } = await server.call("GetQueueAttributes", "app", { AttributeNames: ["All"] });
    expect([Attributes.ApproximateNumberOfMessages, (await jobs.status()).stranded]).toEqual(["50", []]);
  },
);
