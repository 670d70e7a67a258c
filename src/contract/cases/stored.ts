// Counting, listing and changing stored jobs, and the optional methods behind `jobq edit` and `jobq move`.
import assert from "node:assert/strict";
import type { Claim, Driver, JobFilter, Located } from "../../model/driver.js";
import { type JobRecord, type JobState, revived } from "../../model/job.js";
import { HOUR } from "../../util/duration.js";
import { isJobqError } from "../../util/errors.js";
import {
  assertFree,
  assertSame,
  assertTaken,
  type Case,
  type CaseContext,
  collect,
  eventually,
  idsOf,
  settle,
  test,
} from "../case-context.js";

const withData =
  (data: string) =>
  (job: JobRecord): JobRecord => ({ ...job, data });
const OF_WAITING = { method: "replaceJob", needs: "reachWaitingJobs" } as const;

export const storedCases: Case[] = [
  test("counts the jobs in each state, queue by queue", async (context) => {
    const driver = await context.open();
    const [other, empty] = [await context.createQueue("other"), await context.createQueue("empty")];
    await oneInEachState(context, driver);
    await driver.push([
      ...context.jobs(3),
      ...context.jobs(2, { availableAt: Date.now() + HOUR }),
      context.failedJob(),
    ]);
    await driver.push([context.failedJob({ queue: other })]);
    await context.assertCounts(driver, { pending: 4, delayed: 3, running: 1, failed: 2 });
    const counts = await driver.count([context.queue, empty, other]);
    assert.deepEqual(counts.map(({ queue }) => queue).sort(), [context.queue, other].sort());
  }),
  test("lists jobs with their states, and filters by state and by id", {
    needs: "reachWaitingJobs",
  }, async (context) => {
    const driver = await context.open();
    const jobs = await oneInEachState(context, driver);
    await driver.push([context.job({ queue: await context.createQueue("other") })]);
    const states = async (filter: Partial<JobFilter>): Promise<string[]> =>
      (await context.list(driver, filter)).map(({ job, state }) => `${state} ${job.id} ${job.attempts}`).sort();
    const expected = (...wanted: JobState[]): string[] =>
      wanted.map((state) => `${state} ${jobs[state].id} ${jobs[state].attempts}`);
    assert.deepEqual(await states({}), expected("delayed", "failed", "pending", "running"));
    assert.deepEqual(await states({ states: ["delayed", "running"] }), expected("delayed", "running"));
    assert.deepEqual(await states({ ids: [jobs.pending.id, jobs.failed.id, "none"] }), expected("failed", "pending"));
    assertSame((await context.list(driver, { states: ["delayed"] }))[0]?.job, jobs.delayed);
  }),
  test("lists a long queue whole, in the order in which it would run", {
    needs: "reachWaitingJobs",
  }, async (context) => {
    const driver = await context.open();
    const jobs = context.jobs(1100).reverse();
    await driver.push(jobs);
    assert.deepEqual(idsOf(await context.list(driver)), idsOf(jobs));
    assert.equal((await driver.remove(idsOf(jobs), context.queues)).length, jobs.length);
    await context.assertCounts(driver, {});
  }),
  test("requeues a failed job with fresh attempts and its progress", async (context) => {
    const driver = await context.open();
    const [failed, left] = [context.failedJob({ progress: { served: [1] } }), context.failedJob()];
    await driver.push([failed, left]);
    assert.deepEqual(await driver.requeue([failed.id], context.queues), [failed.id]);
    const { job } = await context.takeOne(driver);
    assert.ok((job.retryAt ?? 0) >= failed.createdAt - 2000, "its wait counts from the requeue");
    assertSame(job, { ...failed, attempts: 1, failedAt: undefined, retryAt: job.retryAt, timeline: job.timeline });
    assert.deepEqual(idsOf(await context.list(driver, { states: ["failed"] })), [left.id]);
  }),
  test("requeues waiting jobs with the attempts that they have used, and not a running one", {
    needs: "reachWaitingJobs",
  }, async (context) => {
    const driver = await context.open();
    const { pending, delayed, running } = await oneInEachState(context, driver);
    const found = await driver.requeue([...idsOf([pending, delayed, running]), "none"], context.queues);
    assert.deepEqual(found.sort(), idsOf([pending, delayed]).sort());
    await context.assertCounts(driver, { pending: 2, running: 1, failed: 1 });
    const claims = await context.take(driver, 2);
    assert.equal(claims.find(({ job }) => job.id === delayed.id)?.job.attempts, delayed.attempts + 1);
  }),
  test("removes a failed job", async (context) => {
    const driver = await context.open();
    const [removed, left] = [context.failedJob(), context.failedJob()];
    await driver.push([removed, left]);
    assert.deepEqual(await driver.remove([removed.id], context.queues), [removed.id]);
    assert.deepEqual(idsOf(await context.list(driver, { states: ["failed"] })), [left.id]);
  }),
  test("removes a job only while it is in the state that was asked for", async (context) => {
    const driver = await context.open();
    const [retried, failed] = [context.failedJob(), context.failedJob()];
    await driver.push([retried, failed]);
    await driver.requeue([retried.id], context.queues);
    assert.deepEqual(await driver.remove(idsOf([retried, failed]), context.queues, ["failed"]), [failed.id]);
    assert.equal((await context.takeOne(driver)).job.id, retried.id);
  }),
  test("tells a pending job from a delayed one when it removes by state", {
    needs: "reachWaitingJobs",
  }, async (context) => {
    const driver = await context.open();
    const jobs = await oneInEachState(context, driver);
    for (const state of ["delayed", "pending"] as const) {
      assert.deepEqual(await driver.remove(idsOf(Object.values(jobs)), context.queues, [state]), [jobs[state].id]);
    }
  }),
  test("removes waiting jobs, and neither a running one nor one in another queue", {
    needs: "reachWaitingJobs",
  }, async (context) => {
    const driver = await context.open();
    const { pending, delayed, running } = await oneInEachState(context, driver);
    const elsewhere = context.job({ queue: await context.createQueue("other") });
    await driver.push([elsewhere]);
    const removed = await driver.remove([...idsOf([pending, delayed, running, elsewhere]), "none"], context.queues);
    assert.deepEqual(removed.sort(), idsOf([pending, delayed]).sort());
    await context.assertCounts(driver, { running: 1, failed: 1 });
  }),
  test("says that it cannot reach waiting jobs, and never that there are none", {
    lacks: "reachWaitingJobs",
  }, async (context) => {
    const driver = await context.open();
    const job = context.job();
    await driver.push([job]);
    const unsupported = (error: unknown): boolean => isJobqError(error, "UNSUPPORTED");
    await assert.rejects(() => context.list(driver), unsupported);
    await assert.rejects(() => context.list(driver, { states: ["pending"] }), unsupported);
    await assert.rejects(async () => driver.requeue([job.id], context.queues), unsupported);
    await assert.rejects(async () => driver.remove([job.id], context.queues), unsupported);
    assert.equal(await settle(driver, await context.takeOne(driver), "finish"), true);
  }),
  test("leaves out ids that are already stored, when asked to", async (context) => {
    const driver = await context.open();
    const jobs = await oneInEachState(context, driver);
    const stored = context.can("reachWaitingJobs") ? Object.values(jobs) : [jobs.failed];
    const fresh = context.job();
    assertSame(await driver.push([...stored, fresh], { skipStored: true }), [
      ...stored.map(({ id }) => ({ id, added: false })),
      { id: fresh.id, added: true },
    ]);
    await context.assertCounts(driver, { pending: 2, delayed: 1, running: 1, failed: 1 });
  }),

  test("replaces a failed job, keeping its id, its key and its progress", { method: "replaceJob" }, async (context) => {
    const driver = await context.open();
    const key = context.name("key");
    const failed = context.failedJob({ key, progress: { served: 1 } });
    await driver.push([failed]);
    await driver.replaceJob?.(failed.id, context.queues, (job) => ({ ...revived(job), data: '{"n":1.0}' }));
    await assertTaken(context, driver, key, failed.id);
    const { id, data, progress, attempts } = (await context.takeOne(driver)).job;
    assertSame([id, data, progress, attempts], [failed.id, '{"n":1.0}', { served: 1 }, 1]);
    await context.assertCounts(driver, { running: 1 });
  }),
  test("replaces a job with one in another queue", { method: "replaceJob" }, async (context) => {
    const driver = await context.open();
    const [failed, queue] = [context.failedJob(), await context.createQueue("other")];
    await driver.push([failed]);
    await driver.replaceJob?.(failed.id, context.queues, (job) => ({ ...revived(job), queue }));
    assert.equal((await context.take(driver, 1, [queue]))[0]?.job.id, failed.id);
    await context.assertCounts(driver, {});
  }),
  test("replaces neither a running job nor a finished one", { method: "replaceJob" }, async (context) => {
    const [driver, other] = [await context.open(), await context.open()];
    const claim = await context.start(driver);
    assert.equal(await other.replaceJob?.(claim.job.id, context.queues, withData("1")), undefined);
    assert.equal(await settle(driver, claim, "finish"), true);
    assert.equal(await other.replaceJob?.(claim.job.id, context.queues, withData("1")), undefined);
    await context.assertCounts(driver, {});
  }),
  test("changes when a waiting job is due, and nothing if the change throws", OF_WAITING, async (context) => {
    const driver = await context.open();
    const waiting = context.job();
    await driver.push([waiting]);
    await assert.rejects(async () => driver.replaceJob?.(waiting.id, context.queues, () => assert.fail("no")));
    await driver.replaceJob?.(waiting.id, context.queues, (job) => ({ ...job, availableAt: Date.now() + HOUR }));
    await context.assertCounts(driver, { delayed: 1 });
    await driver.replaceJob?.(waiting.id, context.queues, (job) => ({ ...job, availableAt: undefined }));
    assert.equal((await context.takeOne(driver)).job.id, waiting.id);
  }),
  test("gives a claim that races a replacement the old job or the new, never both", OF_WAITING, async (context) => {
    const [worker, editor] = [await context.open(), await context.open()];
    for (const job of context.jobs(10)) {
      await worker.push([job]);
      const [replaced, claim] = await Promise.all([
        editor.replaceJob?.(job.id, context.queues, withData("1")),
        context.takeOne(worker),
      ]);
      assert.equal(claim.job.data, (replaced ?? job).data);
      await settle(worker, claim, "finish");
    }
    await context.assertCounts(worker, {});
  }),
  test("lets one of many racing pushes take a finished job's key", { method: "replaceJob" }, async (context) => {
    const [first, second] = [await context.open(), await context.open()];
    const key = context.name("key");
    const claim = await context.start(first, { key });
    const takeKeyFrom = claim.job.id;
    await settle(first, claim, "finish", claim.job, { key: { name: key, id: takeKeyFrom, until: Date.now() + HOUR } });
    const pushes = context.jobs(6, { key }).map((job, at) => (at % 2 ? first : second).push([job], { takeKeyFrom }));
    const results = (await Promise.all(pushes)).flat();
    assert.equal(results.filter(({ added }) => added).length, 1);
    await assertTaken(context, first, key, (await context.takeOne(first)).job.id);
  }),

  test("gives each job a spot of its own, even when two share an id, and the same spot in every process", {
    method: "locate",
  }, async (context) => {
    const driver = await context.open();
    const first = context.failedJob();
    for (const job of [first, context.failedJob(), { ...first, data: "[]" }]) await driver.push([job]);
    const located = await locateFailed(context, driver);
    assert.deepEqual(idsOf(located).sort(), idsOf(await context.list(driver, { states: ["failed"] })).sort());
    const spots = located.map(({ spot }) => spot).sort();
    assert.equal(new Set(spots).size, located.length);
    assert.deepEqual((await locateFailed(context, await context.open())).map(({ spot }) => spot).sort(), spots);
  }),
  test("removes exactly the located jobs and frees their keys, but not a job that has started since", {
    method: "removeLocated",
  }, async (context) => {
    const driver = await context.open();
    const key = context.name("key");
    const [removed, started, left] = [context.failedJob({ key }), context.failedJob(), context.failedJob()];
    await driver.push([removed, started, left]);
    const chosen = (await locateFailed(context, driver)).filter(({ job }) => job.id !== left.id);
    await driver.requeue([started.id], context.queues);
    await context.takeOne(driver);
    await assertTaken(context, driver, key, removed.id);
    assert.deepEqual(idsOf((await driver.removeLocated?.(chosen)) ?? []), [removed.id]);
    await context.assertCounts(driver, { running: 1, failed: 1 });
    await assertFree(context, driver, key);
  }),
  test("drains waiting jobs under a lease, and counts no attempt", { method: "drain" }, async (context) => {
    const driver = await context.open();
    const jobs = context.jobs(2, { attempts: 1 });
    await driver.push(jobs);
    const drained: Claim[] = [];
    await eventually(async () => {
      drained.push(...((await driver.drain?.(context.queue, 2)) ?? []));
      assert.deepEqual(idsOf(drained).sort(), idsOf(jobs).sort());
    });
    await context.assertNoneDue(await context.open());
    const [finished, returned] = drained as [Claim, Claim];
    assert.equal(finished.job.attempts, 1);
    assert.ok((await settle(driver, finished, "finish")) && (await settle(driver, returned, "return")));
    const { job } = await context.takeOne(driver);
    assert.deepEqual([job.id, job.attempts], [returned.job.id, 2]);
    await context.assertCounts(driver, { running: 1 });
  }),
  test("identifies a queue alike in every process, and unlike any other queue", {
    method: "identify",
  }, async (context) => {
    const [first, second] = [await context.open(), await context.open()];
    const identity = await first.identify?.(context.queue);
    assert.equal(await second.identify?.(context.queue), identity);
    assert.notEqual(await first.identify?.(await context.createQueue("other")), identity);
  }),
];

/** Uses failed jobs, because every backend can list those. */
function locateFailed(context: CaseContext, driver: Driver): Promise<Located[]> {
  assert.ok(driver.locate, "removeLocated needs locate");
  return collect(driver.locate({ queues: context.queues, states: ["failed"] }));
}

async function oneInEachState(context: CaseContext, driver: Driver): Promise<Record<JobState, JobRecord>> {
  const running = (await context.start(driver)).job;
  const resting = {
    pending: context.job(),
    delayed: context.job({ attempts: 2, retryAt: Date.now() + HOUR }),
    failed: context.failedJob(),
  };
  await driver.push(Object.values(resting));
  return { ...resting, running };
}
