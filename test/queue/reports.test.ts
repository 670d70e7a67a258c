import { expect, onTestFinished, test } from "vitest";
import { Job, JobQueue, QueueManager } from "../../src/index.js";
import { makeHome, relayForTest } from "../support/home.js";

const tasks = {
  Work: () => {},
  Fail: (_, context) => context.fail("no such account"),
  Flaky: () => Promise.reject(new Error("try later")),
};

function open(settings = {}) {
  const home = makeHome(settings);
  const queue = new JobQueue({ home: home.dir, tasks });
  onTestFinished(() => queue.close());
  return { home, queue };
}

async function all(items) {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

test("status, check, activity and retries tell what a run left behind", async () => {
  const { queue } = open();
  expect(await queue.check()).toEqual({ ok: false, problems: [expect.stringContaining("there is no queue")] });
  const [, failed] = await queue.addJobs(["Work", "Fail", "Flaky"].map((task) => new Job(task)));
  await queue.executeJobs();
  const problems = [`1 job failed in the last 15 minutes (${failed}: no such account)`];
  expect(await queue.check()).toEqual({ ok: false, problems });
  expect(await queue.status()).toMatchObject({ problems, counts: [{ pending: 0, delayed: 1, failed: 1 }] });
  expect((await queue.activity()).at(-1)).toMatchObject({ done: 1, failed: 1 });
  expect(await queue.retries()).toEqual({ jobs: 1, lastError: "try later" });
  await expect(queue.check({ maxAge: "soon" })).rejects.toThrow("maxAge must be a duration");
});

test("findJob finds a job before and after it has run", async () => {
  const { queue } = open();
  const id = await queue.addJob(new Job("Work"));
  expect(await queue.findJob(id)).toMatchObject({ stored: { job: { id }, state: "pending" } });
  await queue.executeJobs();
  expect(await queue.findJob(id)).toEqual({ finished: expect.objectContaining({ id, state: "done" }) });
  expect(await queue.findJob("job_unknown")).toBeUndefined();
});

test("mailTo tells a recipient who has the mail from one for whom the job failed", async () => {
  const refusal = Object.assign(new Error("5.1.1 no such user"), { responseCode: 550 });
  const relay = await relayForTest({
    onRcptTo: ({ address }, _, reply) => reply(/^bob/.test(address) ? refusal : null),
  });
  const { queue } = open({ env: relay.env });
  const mail = new Job("Send Email", { email: "ada@example.com, bob@example.com", subject: "Hi", text: "Hi" });
  const id = await queue.addJob(mail);
  const later = await queue.later("1h", mail);
  await queue.executeJobs();
  const ada = await queue.mailTo("ADA@example.com");
  expect(ada.unfinished).toEqual({ waiting: [later], delivered: [], refused: [] });
  expect(await all(ada.finished)).toMatchObject([{ id, state: "failed", deliveredAnyway: true }]);
  expect(await all((await queue.mailTo("bob@example.com")).finished)).toMatchObject([{ id, deliveredAnyway: false }]);
  expect((await queue.findJob(id)).stored.results).toMatchObject({ refused: [{ address: "bob@example.com" }] });
});

test("pause and resume say which queues they changed, and which pauses remain", async () => {
  const { queue } = open();
  expect(await queue.pause({ queue: "bulk" })).toMatchObject({ queues: ["bulk"], pauses: [{ queue: "bulk" }] });
  await queue.pause();
  expect(await queue.resume({ queue: "bulk" })).toMatchObject({ queues: ["bulk"], pauses: [{ queue: "*" }] });
  expect(await queue.resume()).toEqual({ queues: ["*"], pauses: [] });
});

test("abandonMove lifts the pause of a move that was stopped", async () => {
  const connections = { other: { driver: "file", path: "other.json" } };
  const manager = new QueueManager({ home: makeHome().dir, connections, tasks });
  onTestFinished(() => manager.close());
  await manager.push(new Job("Work"));
  await manager.move("other", { signal: AbortSignal.abort() });
  expect(await manager.abandonMove()).toEqual({ to: "other", inDoubt: [] });
  expect((await manager.connection().conditions()).pauses).toEqual([]);
  expect(await manager.abandonMove()).toBeUndefined();
});

// These two stop before the check that would read the user's crontab.
test("diagnose reports on the queue that it is called on", async () => {
  const { home, queue } = open();
  await queue.addJob(new Job("Work"));
  const findings = [];
  for await (const finding of queue.diagnose()) if (findings.push(finding) && finding.check === "queue") break;
  expect(findings.at(-1)).toEqual({ check: "queue", state: "ok", detail: `1 job in ${home.path("jobs.json")}` });
});

test("JobQueue.diagnose reports settings that the constructor would throw for", async () => {
  const home = makeHome({ config: { tsaks: {} } });
  const { value } = await JobQueue.diagnose({ home: home.dir }).next();
  expect(value).toMatchObject({ check: "settings", state: "failed", detail: expect.stringContaining("tsaks") });
});

test("info describes a connection without its password", () => {
  const connections = { cache: { driver: "redis", url: "redis://:hunter2@127.0.0.1:1" } };
  const { info } = new QueueManager({ home: makeHome().dir, connections }).connection("cache");
  expect(info).toMatchObject({ name: "cache", driver: "redis", queue: "default", storesJobs: true });
  expect(JSON.stringify(info)).not.toContain("hunter2");
});

test("a count ignores a limit and a repeated state, and matches a task in any letter case", async () => {
  const { queue } = open();
  await queue.addJobs([new Job("Work"), new Job("Work"), new Job("Fail")]);
  expect(await queue.countJobs({ state: ["pending", "pending"], limit: 1 })).toBe(3);
  expect((await queue.check()).ok).toBe(true);
  expect(await queue.countJobs({ task: "work" })).toBe(2);
});
