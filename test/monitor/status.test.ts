import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { Job } from "../../src/queue/job.js";
import { QueueManager } from "../../src/queue/queue-manager.js";
import { queueKeys } from "../../src/state/keys.js";
import { LastRuns } from "../../src/state/last-runs.js";
import { Notes } from "../../src/state/notes.js";
import { makeHome } from "../support/home.js";
import { lacks } from "../support/programs.js";
import { startScriptedRelay } from "../support/scripted-relay.js";
import { startBeanstalkd } from "../support/servers/beanstalkd.js";
import { startRedis } from "../support/servers/redis.js";
import { type SqsServer, startSqs } from "../support/servers/sqs.js";
import { until } from "../support/wait.js";
import { simulatedQueue } from "../worker/support.js";

const HOUR = 3_600_000;
const local = (connection) => async () => ({ connection, stop() {} });

const BACKENDS = [
  { name: "file", start: local({ driver: "file" }), lists: true },
  { name: "SQLite", start: local({ driver: "database", url: "sqlite:queue.sqlite" }), lists: true },
  { name: "Redis", start: () => startRedis({ durable: false }), lists: true, missing: lacks("redis-server") },
  { name: "beanstalkd", start: startBeanstalkd, missing: lacks("beanstalkd") },
  { name: "SQS", start: startSqs },
];

const TASKS = {
  Work: () => {},
  Fail: (_, context) => context.fail("no such account"),
  Later: (_, context) => context.retryLater("10m"),
  Paced: { handler: () => {}, rateLimit: "1/1h" },
  Roomy: { handler: () => {}, rateLimit: "100/1h" },
};
const MAIL = new Job("Send Email", { email: "ada@example.com", subject: "Hi", text: "Hi" });

for (const { name, start, lists, missing } of BACKENDS) {
  describe.skipIf(missing)(`the check on ${name}`, () => {
    let server: Partial<SqsServer>;
    let opened = 0;
    beforeAll(async () => {
      server = await start();
    });
    afterAll(() => server.stop());

    async function open(named = undefined) {
      opened++;
      // Without a prefix of its own, a test would find the jobs that earlier ones left stranded.
      const apart = name === "Redis" ? { prefix: `test-${opened}:` } : {};
      const connection = { ...server.connection, ...apart, queue: named ?? `queue-${opened}` };
      await server.createQueue?.(connection.queue);
      const manager = new QueueManager({ home: makeHome().dir, connections: { connection }, tasks: TASKS });
      onTestFinished(() => manager.close());
      const queue = manager.connection("connection");
      const status = (maxAge: number) => queue.status({ maxAge: `${maxAge}ms` });
      const { driver, queues } = await queue.connection.scope();
      return {
        queue,
        status,
        add: (task: string, options?) => queue.addJob(new Job(task, {}), options),
        problems: async (maxAge: number) => (await status(maxAge)).problems,
        alarm: () => until(async () => (await status(1)).problems.join("; ")),
        async stopRuns() {
          const notes = await Notes.read(driver);
          for (const subject of queueKeys(queues)) await new LastRuns(notes).record(subject, Date.now() - HOUR);
        },
      };
    }

    test("reports a failure until it is old, and charts it once", async () => {
      const { queue, add, problems } = await open();
      const id = await add("Fail");
      await add("Work");
      await queue.executeJobs();
      expect(await problems(HOUR)).toEqual([`1 job failed in the last 1 hour (${id}: no such account)`]);
      await until(async () => (await problems(1)).length === 0);
      expect((await queue.activity()).at(-1)).toMatchObject({ done: 1, failed: 1 });
    });

    test("reports runs that have stopped, even with nothing due, but not a delay or a backoff", async () => {
      const { queue, add, problems, alarm, stopRuns } = await open();
      await add("Later");
      await add("Work", { delay: "10m" });
      await queue.executeJobs();
      expect(await problems(1)).toEqual([]);
      await stopRuns();
      expect(await problems(2 * HOUR)).toEqual([]);
      expect(await alarm()).toContain("Nothing is running the queue");
    });

    test("reports a job that waits for a pause, though runs go on", async () => {
      const { queue, add, problems, alarm } = await open();
      await queue.pause();
      await add("Work");
      await queue.executeJobs();
      expect(await problems(HOUR)).toEqual([]);
      expect(await alarm()).toContain("Work is paused");
    });

    test("reports a held job with the hold's reason", async () => {
      const { queue, status, alarm } = await open();
      await queue.addJob(MAIL);
      await queue.executeJobs();
      expect(await status(HOUR)).toMatchObject({ problems: [], holds: [{ task: "Send Email" }] });
      expect(await alarm()).toContain("missing or wrong (SMTP_HOST is not set");
    });

    test("reports a job outside bulk that waits for its rate limit, and says until when", async () => {
      const { queue, add, status, alarm } = await open();
      await add("Paced");
      await add("Paced");
      expect((await queue.executeJobs()).done).toBe(1);
      const until = expect.closeTo(Date.now() + HOUR, -5);
      expect(await status(HOUR)).toMatchObject({ problems: [], rateWaits: [{ task: "Paced", until }] });
      expect(await alarm()).toContain('"Paced" jobs are waiting until');
    });

    test("lets a mailing wait for its rate limit, as long as runs go on", async () => {
      const { queue, add, status, alarm, stopRuns } = await open(name === "SQS" ? "bulk" : "mail.bulk");
      await add("Paced");
      await add("Paced");
      expect((await queue.executeJobs()).done).toBe(1);
      expect(await status(1)).toMatchObject({ problems: [], rateWaits: [{ task: "Paced" }] });
      await stopRuns();
      expect(await alarm()).toContain("Nothing is running the queue");
    });

    if (lists)
      test("does not blame a rate limit that has room", async () => {
        const { queue, add, alarm } = await open();
        await add("Roomy");
        await add("Roomy");
        await queue.executeJobs({ maxJobs: 1 });
        expect(await alarm()).toContain("Runs are behind");
      });

    if (lists)
      test("forgets a hold whose jobs are gone", async () => {
        const { queue, add, status } = await open();
        const id = await queue.addJob(MAIL);
        await add("Work", { delay: "10m" });
        await queue.executeJobs();
        await queue.removeJobById(id);
        expect(await status(1)).toMatchObject({ problems: [], holds: [] });
      });
  });
}

test("the check reports an entry of jobs.json that could not be read as a job", async () => {
  const home = makeHome();
  home.write("jobs.json", '[{"taskData": {}}]');
  expect(await home.jobq("status", "--check")).toMatchObject({ code: 1, stdout: expect.stringContaining("task name") });
});

test("the check is quiet while the last batch of a rate-limited backlog goes out", async () => {
  const tasks = { Paced: { handler: () => {}, rateLimit: "5/1h" } };
  const manager = new QueueManager({ home: makeHome().dir, connections: { file: { driver: "file" } }, tasks });
  onTestFinished(() => manager.close());
  const queue = manager.connection("file");
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => vi.useRealTimers());
  for (let jobs = 0; jobs < 7; jobs++) await queue.addJob(new Job("Paced", {}), { queue: "bulk" });
  expect((await queue.executeJobs()).done).toBe(4);
  vi.setSystemTime(Date.now() + HOUR + 5000);
  expect((await queue.executeJobs({ maxJobs: 1 })).done).toBe(1);
  const problems = async () => (await queue.check()).problems;
  expect(await problems()).toEqual([]);
  vi.setSystemTime(Date.now() + HOUR / 2);
  const notes = await Notes.read(await queue.connection.driver());
  await new LastRuns(notes).record("*", Date.now());
  expect(await problems()).toEqual([expect.stringContaining("Runs are behind")]);
});

test("a hold on one queue is not shown once only other mail is left", async () => {
  const RCPT = () => "550 5.4.5 Daily limit exceeded";
  const { queue, addMail, run, home } = simulatedQueue({ env: (await startScriptedRelay({ RCPT })).env });
  await addMail(["ada@bad.example"], {}, { queue: "bulk" });
  await run({ deadline: Date.now() + 1000 });
  const [{ id }] = await queue.getJobs();
  await addMail(["bob@example.com"]);
  expect((await queue.status()).holds).toMatchObject([{ scope: "queue", queue: "bulk" }]);
  await queue.removeJobById(id);
  expect((await queue.status()).holds).toEqual([]);
  expect((await home.jobq("list")).stderr).toBe("");
});

test("list, show and status say until when a mailing waits for its share of a rate limit", async () => {
  const home = makeHome({ config: { tasks: { Paced: { command: ["true"], rateLimit: "10/1h" } } } });
  const entries = Array.from({ length: 28 }, (_, id) => ({
    id: `job${id}`,
    taskName: "Paced",
    taskData: {},
    queue: "bulk",
  }));
  home.write("jobs.json", JSON.stringify(entries));
  await home.jobq("run");
  const hoursUntil = (time) => Math.round((Date.parse(time) - Date.now()) / HOUR);
  const json = async (...args) => JSON.parse((await home.jobq(...args, "--json")).stdout);
  const waits = (await json("list")).map(({ rateLimitedUntil }) => hoursUntil(rateLimitedUntil));
  expect(waits).toEqual([...Array(9).fill(1), ...Array(9).fill(2), 3]);
  expect(hoursUntil((await json("show", "job27")).rateLimitedUntil)).toBe(3);
  expect((await json("status")).rateWaits.map(({ until }) => hoursUntil(until))).toEqual([1]);
  expect((await home.jobq("list")).stdout).toMatch(/job27 .* in ~.* \(rate limit\)/);
  expect((await home.jobq("show", "job27")).stdout).toMatch(/Rate limit +waits until about/);
  expect((await home.jobq("status")).stdout).toMatch(/Note +"Paced" jobs are waiting until/);

  const restored = makeHome();
  await restored.start(["add", "--batch", "-"], { input: (await home.jobq("list", "--json")).stdout }).ended;
  expect((await restored.list()).map(({ rateLimitedUntil }) => rateLimitedUntil)).toEqual(Array(19).fill(undefined));
});
