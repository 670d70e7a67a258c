import { setImmediate as nextTurn, setTimeout as pause } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { InputError, Job, JobFailedError, JobQueue, QueueManager, SettingsError, UsageError } from "../../src/index.js";
import { makeHome, relayForTest } from "../support/home.js";
import { mailEntry, SHELL_TASKS } from "../support/jobs.js";
import { until } from "../support/wait.js";

function open(tasks = {}, settings = {}) {
  const home = makeHome(settings);
  const queue = new JobQueue({ home: home.dir, tasks });
  onTestFinished(() => queue.close());
  return { home, queue };
}

describe("JobQueue", () => {
  test("shares its queue with the command", async () => {
    const { home, queue } = open();
    const { taskData } = mailEntry("ada@example.com");
    const id = await queue.addJob(new Job("Send Email", taskData), { delay: "10m" });
    expect(JSON.parse(home.read("jobs.json"))).toMatchObject([{ id }]);
    expect(await queue.getJobs()).toEqual(await home.list());
    expect([await queue.removeJobById("unknown"), await queue.removeJobById(id), await queue.getJobs()]).toEqual([
      false,
      true,
      [],
    ]);
  });

  test("hands a handler its data exactly, with the method and the attempt", async () => {
    const calls = [];
    const { queue } = open({ "Acme\\Foo": (data, { method, attempt }) => calls.push([data, method, attempt]) });
    await queue.addJob(new Job("acme\\foo", { order: 130775545883395173n, items: [], meta: {} }));
    await queue.pushRaw('{"job":"Acme\\\\Foo@archive","data":[9007199254740993]}');
    expect(await queue.executeJobs()).toEqual({ done: 2, retried: 0, failed: 0, holds: [] });
    expect(calls).toEqual([
      [{ order: 130775545883395173n, items: [], meta: {} }, "fire", 1],
      [[9007199254740993n], "archive", 1],
    ]);
  });

  test("finds a task whose name was pasted with a no-break space or loose accents", async () => {
    const { queue } = open({ "Café Report": () => {} });
    await queue.addJob(new Job("cafe\u0301\u00a0report "));
    expect(await queue.executeJobs()).toMatchObject({ done: 1 });
  });

  test("adds many jobs in one commit, or none", async () => {
    const { queue } = open();
    await expect(queue.addJobs([new Job("A"), new Job("Send Email", { email: "nobody" })])).rejects.toThrow(InputError);
    const ids = await queue.addJobs([new Job("A", 1), { job: new Job("A", 2), queue: "own" }], { queue: "shared" });
    expect(await queue.getJobs()).toMatchObject([
      { id: ids[0], queue: "shared" },
      { id: ids[1], queue: "own" },
    ]);
  });

  test("announces each job as it starts and ends", async () => {
    const { queue } = open({
      Flaky: {
        attempts: 2,
        backoff: [0],
        handler: (_, { attempt }) => (attempt === 1 ? Promise.reject(new Error("not yet")) : undefined),
      },
      Hopeless: (_, { fail }) => fail("no use"),
    });
    const events = [];
    for (const name of ["started", "done", "retried", "failed"])
      queue.on(name, ({ taskData, error }) => events.push([name, taskData, error].join(" ").trim()));
    await queue.addJobs([new Job("Flaky", "a"), new Job("Hopeless", "b")]);
    expect(await queue.executeJobs()).toMatchObject({ done: 1, retried: 1, failed: 1 });
    expect(events).toEqual(["started a", "retried a not yet", "started b", "failed b no use", "started a", "done a"]);
  });

  test("a listener that throws ends the run, but only after its job is settled", async () => {
    const { queue } = open({ A: () => {} });
    await queue.addJobs([new Job("A", 1), new Job("A", 2)]);
    queue.on("started", () => {
      throw new Error("listener");
    });
    await expect(queue.executeJobs()).rejects.toThrow("listener");
    expect(await queue.getJobs()).toMatchObject([{ taskData: 2, state: "pending", attempts: 0 }]);
  });

  test("a run that is told to stop waits for its running jobs, and not for one that was held earlier", async () => {
    const stop = new AbortController();
    const { queue } = open({ Stop: () => stop.abort() });
    await queue.addJobs([new Job("Send Email", mailEntry("ada@example.com").taskData), new Job("Stop")]);
    const seen = [];
    queue.on("started", ({ taskName }) => seen.push(`started ${taskName}`));
    queue.on("stopping", (jobs) => seen.push(`waits for ${jobs.map(({ taskName }) => taskName)}`));
    await queue.executeJobs({ signal: stop.signal });
    expect(seen).toEqual(["started Send Email", "waits for Stop", "started Stop"]);
  });

  test("a timeout counts the time for which its handler blocked the process", async () => {
    const events = [];
    const handler = async (_, { signal }) => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
      await nextTurn();
      await pause(100);
      events.push(signal.aborted ? "timed out" : "not timed out");
    };
    const { queue } = open({ Slow: { handler, timeout: "200ms", attempts: 1 } });
    await queue.addJob(new Job("Slow"));
    await queue.executeJobs();
    expect(await until(() => events[0])).toBe("timed out");
  });

  test("a timeout aborts the handler's signal, and the run does not wait for a handler that ignores it", async () => {
    let signal: AbortSignal;
    const handler = (_, context) => new Promise(() => ({ signal } = context));
    const { queue } = open({ Stuck: { handler, timeout: "50ms", attempts: 1 } });
    await queue.addJob(new Job("Stuck"));
    expect(await queue.executeJobs()).toMatchObject({ failed: 1 });
    expect([signal.aborted, (await queue.getJobs())[0].lastError]).toEqual([true, "timed out after 50ms"]);
  });

  test("runs no more jobs at once than its concurrency", async () => {
    const releases = [];
    const { queue } = open({ A: () => new Promise((release) => releases.push(release)) });
    await queue.addJobs(Array.from({ length: 5 }, () => new Job("A")));
    const run = queue.executeJobs({ concurrency: 3 });
    for (const count of [3, 2]) {
      await until(() => releases.length >= count);
      expect(await queue.getJobs({ state: "running" })).toHaveLength(count);
      for (const release of releases.splice(0)) release();
    }
    expect(await run).toMatchObject({ done: 5 });
  });

  test("a pause stops the claiming of its queue until it is resumed", async () => {
    const { queue } = open({ A: () => {} });
    await queue.pause({ queue: "bulk" });
    await queue.addJobs([new Job("A"), { job: new Job("A"), queue: "bulk" }]);
    expect(await queue.executeJobs()).toMatchObject({ done: 1 });
    await queue.resume();
    expect(await queue.executeJobs()).toMatchObject({ done: 1 });
  });

  test("close ends a watching run once its job is done", async () => {
    let release: () => void;
    const { queue } = open({ A: () => new Promise((resolve) => (release = resolve)) });
    const run = queue.executeJobs({ watch: true });
    await queue.addJob(new Job("A"));
    await until(() => release);
    const closed = queue.close();
    release();
    await closed;
    expect(await run).toMatchObject({ done: 1 });
  });

  test("jobs that never wait for anything still let a signal stop the run", async () => {
    const stop = new AbortController();
    const { queue } = open({
      Spin() {
        setImmediate(() => stop.abort());
        for (const end = Date.now() + 20; Date.now() < end; );
      },
    });
    await queue.addJobs([new Job("Spin"), new Job("Spin")]);
    expect(await queue.executeJobs({ signal: stop.signal })).toMatchObject({ done: 1 });
  });

  test("removeJobs empties the queue only when it is told to", async () => {
    const { queue } = open();
    const [id] = await queue.addJobs([new Job("A"), new Job("A")]);
    for (const slip of [[id], { id }, { status: "failed" }, {}, { ids: undefined }]) {
      await expect(queue.removeJobs(slip)).rejects.toThrow(UsageError);
    }
    expect((await queue.removeJobs({ all: true })).changed).toHaveLength(2);
  });

  test("removing the failed jobs spares one that is retried after they were listed", async () => {
    const { home, queue } = open();
    const id = await queue.addJob(new Job("Run Command"));
    await queue.executeJobs();
    const driver = await queue.connection.driver();
    const remove = driver.remove.bind(driver);
    driver.remove = (...args) => home.jobq("retry", id).then(() => remove(...args));
    expect(await queue.removeJobs({ state: "failed" })).toMatchObject({ changed: [], running: [id] });
    expect(await home.list()).toMatchObject([{ id, state: "pending" }]);
  });

  test("refuses an option that it does not know, and names the nearest", async () => {
    const { queue } = open();
    expect(() => new JobQueue("mine.json")).toThrow(UsageError);
    expect(() => new QueueManager({ defualt: "null" })).toThrow('"default"');
    await expect(queue.pause({ queues: "bulk" })).rejects.toThrow('"queue"');
    expect(() => queue.on("completed", () => {})).toThrow(UsageError);
    await expect(queue.addJob(new Job("A"), { dely: "1h" })).rejects.toThrow('"delay"');
    await expect(queue.addJobs([{ job: new Job("A"), runAt: 1 }])).rejects.toThrow(UsageError);
    await expect(queue.pushRaw({ job: "A", data: 1 })).rejects.toThrow(UsageError);
    expect(await queue.getJobs()).toEqual([]);
  });

  test("a listener that rejects ends the run, and not the process", async () => {
    const { queue } = open({ A: () => {} });
    await queue.addJobs([new Job("A"), new Job("A")]);
    queue.on("done", () => Promise.reject(new Error("listener")));
    await expect(queue.executeJobs({ watch: true })).rejects.toThrow("listener");
  });

  test("runs that overlap in one process do not pile up on a task", async () => {
    const releases = [];
    const { queue } = open({ A: () => new Promise((release) => releases.push(release)) });
    await queue.addJobs([new Job("A"), new Job("A")]);
    const first = queue.executeJobs({ maxJobs: 1 });
    await until(() => releases.length);
    expect(await queue.executeJobs()).toMatchObject({ done: 0 });
    releases[0]();
    await first;
  });

  test("a job with no limit on its attempts and no backoff neither starves the rest nor keeps the run going", async () => {
    const { queue } = open({ Bad: () => Promise.reject({ message: "declined" }), Good: () => {} });
    await queue.pushRaw('{"job": "Bad", "data": {}, "maxTries": 0, "backoff": 0}');
    await queue.addJob(new Job("Good"));
    expect(await queue.executeJobs()).toMatchObject({ done: 1 });
    expect(await queue.getJobs()).toMatchObject([{ lastError: "declined" }]);
  });

  test("throws typed errors", async () => {
    const { home, queue } = open();
    await expect(queue.addJob(new Job("A"), { delay: "soon" })).rejects.toThrow(UsageError);
    await expect(queue.addJob({ taskName: "A" })).rejects.toThrow(UsageError);
    await expect(queue.executeJobs({ concurrency: 0 })).rejects.toThrow(UsageError);
    await expect(queue.pushRaw('{"job":"A"}')).rejects.toThrow(InputError);
    expect(() => new JobQueue({ home: home.dir, connection: "none" })).toThrow(SettingsError);
  });
});

test("Job.execute runs a job now, with no queue, and rejects unless it is done", async () => {
  const relay = await relayForTest();
  const home = makeHome({ env: relay.env, config: { tasks: SHELL_TASKS } });
  await new Job("Send Email", mailEntry("ada@example.com").taskData).execute({ home: home.dir });
  await expect(new Job("Broken").execute({ home: home.dir })).rejects.toThrow(JobFailedError);
  expect([relay.mails.length, await home.list()]).toEqual([1, []]);
});

describe("QueueManager", () => {
  test("pushes to its default, and reuses a connection", async () => {
    const home = makeHome();
    const connections = { other: { driver: "file", path: "other.json", queue: "mine" } };
    const manager = new QueueManager({ home: home.dir, default: "other", connections });
    const id = await manager.later("1h", new Job("A"));
    expect(manager.connection()).toBe(manager.connection("other"));
    await manager.close();
    expect(await home.list("--file", home.path("other.json"))).toMatchObject([{ id, queue: "mine", state: "delayed" }]);
  });

  test("connects a driver of the user's own on first use, with its own options", async () => {
    const seen = [];
    const manager = new QueueManager({
      home: makeHome().dir,
      connections: { mine: { driver: "custom", colour: "red" } },
    });
    const driver = { push: async (jobs) => jobs.map(({ id }) => ({ id, added: true })) };
    manager.addConnector("custom", () => ({ connect: (config) => seen.push(config) && driver }));
    const queue = manager.connection("mine");
    expect(seen).toEqual([]);
    await Promise.all([queue.push(new Job("A")), queue.push(new Job("A"))]);
    expect(seen).toMatchObject([{ name: "mine", colour: "red", queue: "default", retryAfter: 60_000 }]);
  });

  test("sync gives the caller the job's error, and null stores nothing", async () => {
    const manager = new QueueManager({
      home: makeHome().dir,
      tasks: { A: () => Promise.reject(new Error("declined")) },
    });
    await expect(manager.connection("sync").push(new Job("A"))).rejects.toThrow(/declined/);
    await manager.connection("null").push(new Job("A"));
    expect(await manager.connection("null").getJobs()).toEqual([]);
  });
});
