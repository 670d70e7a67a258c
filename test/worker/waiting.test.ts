// Nothing keeps an urgent job waiting: neither a slow task, nor a mailing that has used up a rate limit.
import { once } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { Job } from "../../src/index.js";
import { until } from "../support/wait.js";
import { onBackends } from "./backends.js";

const numbered = (task: string, count: number) => Array.from({ length: count }, (_, number) => new Job(task, number));

onBackends(["the file store", "PostgreSQL", "Redis", "beanstalkd", "SQS"], (open, name) => {
  test("a slow task holds up no other under --watch, and its own jobs keep their order and attempts", async () => {
    const ran = [];
    const slow = new AbortController();
    const [release, released] = [() => slow.abort(), once(slow.signal, "abort")];
    const Slow = (number, { attempt }) => ran.push([number, attempt]) && released;
    const { queue, watch } = await open({ tasks: { Slow, Quick: () => ran.push("quick") } });
    await queue.addJobs(numbered("Slow", 30));
    watch();
    onTestFinished(release);
    await until(() => ran.length === 1);
    await queue.addJob(new Job("Quick"));
    await until(() => ran.length === 2);
    release();
    await until(() => ran.length === 31);
    const rest = ran.splice(2);
    expect(ran).toEqual([[0, 1], "quick"]);
    // A standard SQS queue has no order, and a job that is handed back there is sent again.
    if (name === "SQS") rest.sort(([a], [b]) => a - b);
    expect(rest).toEqual(numbered("Slow", 29).map((_, number) => [number + 1, 1]));
  });

  test("urgent is the connection's own queue, and goes first where there can be one", async () => {
    const ran = [];
    const { queue } = await open({ tasks: { Note: (data) => ran.push(data) } });
    await queue.addJob(new Job("Note", "plain"));
    const { jobs } = await queue.addBatch('{"taskName": "Note", "taskData": "reset"}', { queue: "urgent" });
    const own = queue.info.queue;
    expect(jobs[0].queue).toBe({ "the file store": "urgent", SQS: own }[name] ?? `${own}.urgent`);
    expect(await queue.executeJobs()).toMatchObject({ done: 2 });
    if (name !== "SQS") expect(ran).toEqual(["reset", "plain"]);
  });

  if (name === "beanstalkd")
    test("a watching run reaches a job behind 200 of a slow task", async () => {
      const quick = new AbortController();
      const released = once(quick.signal, "abort");
      const { queue, watch } = await open({ tasks: { Slow: () => released, Quick: () => quick.abort() } });
      await queue.addJobs([...numbered("Slow", 200), new Job("Quick")]);
      watch();
      onTestFinished(() => quick.abort());
      expect(await until(() => quick.signal.aborted)).toBe(true);
    });

  if (name === "SQS")
    test("a FIFO queue keeps its order while a watching run looks past a slow job", async () => {
      const ran = [];
      let looks = () => 0;
      async function Slow(number, { attempt }) {
        if (number === 0) await until(() => looks() > 3);
        ran.push([number, attempt]);
      }
      const { queue, driver, watch } = await open({ tasks: { Slow }, suffix: ".fifo" });
      const claim = vi.spyOn(driver, "claim");
      looks = () => claim.mock.calls.length;
      await queue.addJobs(numbered("Slow", 5));
      watch();
      await until(() => ran.length === 5);
      expect(ran).toEqual([0, 1, 2, 3, 4].map((number) => [number, 1]));
    });
});

onBackends(["the file store", "PostgreSQL", "Redis", "beanstalkd"], (open) => {
  async function withLimit(rateLimit: string) {
    const ran = [];
    const opened = await open({ tasks: { Paced: { handler: (data) => ran.push(data), rateLimit } } });
    const own = opened.queue.info.queue;
    await opened.queue.addJobs(numbered("Paced", 100), { queue: "bulk" });
    onTestFinished(async () => {
      const claims = await opened.driver.claim({ queues: ["bulk"], limit: 200 });
      await opened.driver.settle(claims.map((claim) => ({ claim, action: "finish", job: claim.job })));
    });
    return { ...opened, ran, queues: `${own},bulk` };
  }

  test("a job in urgent gets the next slot ahead of a flood, with no queue named to the run", async () => {
    const ran = [];
    const { queue, watch } = await open({ tasks: { Paced: { handler: (data) => ran.push(data), rateLimit: "3/1s" } } });
    await queue.addJobs(numbered("Paced", 100));
    watch();
    await until(() => ran.length === 3);
    await queue.addJob(new Job("Paced", "reset"), { queue: "urgent" });
    await until(() => ran.length > 3);
    expect(ran[3]).toBe("reset");
  });

  test("a single job goes at once after a mailing has had its share of the day", async () => {
    const { queue, ran, queues } = await withLimit("20/1d");
    expect(await queue.executeJobs({ queue: queues })).toMatchObject({ done: 18 });
    await queue.addJob(new Job("Paced", "urgent"));
    expect(await queue.executeJobs({ queue: queues })).toMatchObject({ done: 1 });
    expect(ran.at(-1)).toBe("urgent");
  });

  test("the next slot goes to a job in an urgent queue, ahead of a mailing that was waiting for it", async () => {
    const { queue, ran, queues, watch } = await withLimit("3/2s");
    watch({ queue: queues });
    await until(() => ran.length === 3);
    await queue.addJob(new Job("Paced", "urgent"));
    await until(() => ran.length > 4);
    expect(ran.slice(0, 5)).toEqual([0, 1, 2, "urgent", 3]);
  });
});

onBackends(["SQLite", "PostgreSQL", "Redis"], (open) => {
  test("a backlog of a busy task is read once, and not again for each job behind it", async () => {
    const { queue, driver } = await open({ tasks: { Busy() {}, Other() {} } });
    await queue.addJobs([...numbered("Busy", 3000), ...numbered("Other", 10)]);
    const reasonFor = vi.fn(({ taskName }) => (taskName === "Busy" ? "busy" : undefined));
    const none = new Set();
    const skip = { queues: none, tasks: none, bulkTasks: none, reasons: new Set(["busy"]), reasonFor };
    const claimed = [];
    for (let poll = 0; poll < 15; poll++)
      claimed.push(...(await driver.claim({ queues: [queue.info.queue], limit: 1, skip })));
    expect(claimed.map(({ job }) => Number(job.data))).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
    // On a database, rows that were added a moment ago are read once more, in case one was committed late.
    expect(reasonFor.mock.calls.length).toBeLessThan(3 * 3000);
  });
});
