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
  collect,
  eventually,
  idsOf,
  settle,
  type Trial,
  test,
} from "../trial.js";

const withData =
  (data: string) =>
  (job: JobRecord): JobRecord => ({ ...job, data });
const OF_WAITING = { method: "replaceJob", needs: "reachWaitingJobs" } as const;

export const storedCases: Case[] = [
  test("counts the jobs in each state, queue by queue", async (trial) => {
    const driver = await trial.open();
    const [other, empty] = [await trial.createQueue("other"), await trial.createQueue("empty")];
    await oneInEachState(trial, driver);
    await driver.push([...trial.jobs(3), ...trial.jobs(2, { availableAt: Date.now() + HOUR }), trial.failedJob()]);
    await driver.push([trial.failedJob({ queue: other })]);
    await trial.assertCounts(driver, { pending: 4, delayed: 3, running: 1, failed: 2 });
    const counts = await driver.count([trial.queue, empty, other]);
    assert.deepEqual(counts.map(({ queue }) => queue).sort(), [trial.queue, other].sort());
  }),
  test("lists jobs with their states, and filters by state and by id", { needs: "reachWaitingJobs" }, async (trial) => {
    const driver = await trial.open();
    const jobs = await oneInEachState(trial, driver);
    await driver.push([trial.job({ queue: await trial.createQueue("other") })]);
    const states = async (filter: Partial<JobFilter>): Promise<string[]> =>
      (await trial.list(driver, filter)).map(({ job, state }) => `${state} ${job.id} ${job.attempts}`).sort();
    const expected = (...wanted: JobState[]): string[] =>
      wanted.map((state) => `${state} ${jobs[state].id} ${jobs[state].attempts}`);
    assert.deepEqual(await states({}), expected("delayed", "failed", "pending", "running"));
    assert.deepEqual(await states({ states: ["delayed", "running"] }), expected("delayed", "running"));
    assert.deepEqual(await states({ ids: [jobs.pending.id, jobs.failed.id, "none"] }), expected("failed", "pending"));
    assertSame((await trial.list(driver, { states: ["delayed"] }))[0]?.job, jobs.delayed);
  }),
  test("lists a long queue whole, in the order in which it would run", { needs: "reachWaitingJobs" }, async (trial) => {
    const driver = await trial.open();
    const jobs = trial.jobs(1100).reverse();
    await driver.push(jobs);
    assert.deepEqual(idsOf(await trial.list(driver)), idsOf(jobs));
    assert.equal((await driver.remove(idsOf(jobs), trial.queues)).length, jobs.length);
    await trial.assertCounts(driver, {});
  }),
  test("requeues a failed job with fresh attempts and its progress", async (trial) => {
    const driver = await trial.open();
    const [failed, left] = [trial.failedJob({ progress: { served: [1] } }), trial.failedJob()];
    await driver.push([failed, left]);
    assert.deepEqual(await driver.requeue([failed.id], trial.queues), [failed.id]);
    const { job } = await trial.takeOne(driver);
    assert.ok((job.retryAt ?? 0) >= failed.createdAt - 2000, "its wait counts from the requeue");
    assertSame(job, { ...failed, attempts: 1, failedAt: undefined, retryAt: job.retryAt, timeline: job.timeline });
    assert.deepEqual(idsOf(await trial.list(driver, { states: ["failed"] })), [left.id]);
  }),
  test("requeues waiting jobs with the attempts that they have used, and not a running one", {
    needs: "reachWaitingJobs",
  }, async (trial) => {
    const driver = await trial.open();
    const { pending, delayed, running } = await oneInEachState(trial, driver);
    const found = await driver.requeue([...idsOf([pending, delayed, running]), "none"], trial.queues);
    assert.deepEqual(found.sort(), idsOf([pending, delayed]).sort());
    await trial.assertCounts(driver, { pending: 2, running: 1, failed: 1 });
    const claims = await trial.take(driver, 2);
    assert.equal(claims.find(({ job }) => job.id === delayed.id)?.job.attempts, delayed.attempts + 1);
  }),
  test("removes a failed job", async (trial) => {
    const driver = await trial.open();
    const [removed, left] = [trial.failedJob(), trial.failedJob()];
    await driver.push([removed, left]);
    assert.deepEqual(await driver.remove([removed.id], trial.queues), [removed.id]);
    assert.deepEqual(idsOf(await trial.list(driver, { states: ["failed"] })), [left.id]);
  }),
  test("removes a job only while it is in the state that was asked for", async (trial) => {
    const driver = await trial.open();
    const [retried, failed] = [trial.failedJob(), trial.failedJob()];
    await driver.push([retried, failed]);
    await driver.requeue([retried.id], trial.queues);
    assert.deepEqual(await driver.remove(idsOf([retried, failed]), trial.queues, ["failed"]), [failed.id]);
    assert.equal((await trial.takeOne(driver)).job.id, retried.id);
  }),
  test("tells a pending job from a delayed one when it removes by state", {
    needs: "reachWaitingJobs",
  }, async (trial) => {
    const driver = await trial.open();
    const jobs = await oneInEachState(trial, driver);
    for (const state of ["delayed", "pending"] as const) {
      assert.deepEqual(await driver.remove(idsOf(Object.values(jobs)), trial.queues, [state]), [jobs[state].id]);
    }
  }),
  test("removes waiting jobs, and neither a running one nor one in another queue", {
    needs: "reachWaitingJobs",
  }, async (trial) => {
    const driver = await trial.open();
    const { pending, delayed, running } = await oneInEachState(trial, driver);
    const elsewhere = trial.job({ queue: await trial.createQueue("other") });
    await driver.push([elsewhere]);
    const removed = await driver.remove([...idsOf([pending, delayed, running, elsewhere]), "none"], trial.queues);
    assert.deepEqual(removed.sort(), idsOf([pending, delayed]).sort());
    await trial.assertCounts(driver, { running: 1, failed: 1 });
  }),
  test("says that it cannot reach waiting jobs, and never that there are none", {
    lacks: "reachWaitingJobs",
  }, async (trial) => {
    const driver = await trial.open();
    const job = trial.job();
    await driver.push([job]);
    const unsupported = (error: unknown): boolean => isJobqError(error, "UNSUPPORTED");
    await assert.rejects(() => trial.list(driver), unsupported);
    await assert.rejects(() => trial.list(driver, { states: ["pending"] }), unsupported);
    await assert.rejects(async () => driver.requeue([job.id], trial.queues), unsupported);
    await assert.rejects(async () => driver.remove([job.id], trial.queues), unsupported);
    assert.equal(await settle(driver, await trial.takeOne(driver), "finish"), true);
  }),
  test("leaves out ids that are already stored, when asked to", async (trial) => {
    const driver = await trial.open();
    const jobs = await oneInEachState(trial, driver);
    const stored = trial.can("reachWaitingJobs") ? Object.values(jobs) : [jobs.failed];
    const fresh = trial.job();
    assertSame(await driver.push([...stored, fresh], { skipStored: true }), [
      ...stored.map(({ id }) => ({ id, added: false })),
      { id: fresh.id, added: true },
    ]);
    await trial.assertCounts(driver, { pending: 2, delayed: 1, running: 1, failed: 1 });
  }),

  test("replaces a failed job, keeping its id, its key and its progress", { method: "replaceJob" }, async (trial) => {
    const driver = await trial.open();
    const key = trial.name("key");
    const failed = trial.failedJob({ key, progress: { served: 1 } });
    await driver.push([failed]);
    await driver.replaceJob?.(failed.id, trial.queues, (job) => ({ ...revived(job), data: '{"n":1.0}' }));
    await assertTaken(trial, driver, key, failed.id);
    const { id, data, progress, attempts } = (await trial.takeOne(driver)).job;
    assertSame([id, data, progress, attempts], [failed.id, '{"n":1.0}', { served: 1 }, 1]);
    await trial.assertCounts(driver, { running: 1 });
  }),
  test("replaces a job with one in another queue", { method: "replaceJob" }, async (trial) => {
    const driver = await trial.open();
    const [failed, queue] = [trial.failedJob(), await trial.createQueue("other")];
    await driver.push([failed]);
    await driver.replaceJob?.(failed.id, trial.queues, (job) => ({ ...revived(job), queue }));
    assert.equal((await trial.take(driver, 1, [queue]))[0]?.job.id, failed.id);
    await trial.assertCounts(driver, {});
  }),
  test("replaces neither a running job nor a finished one", { method: "replaceJob" }, async (trial) => {
    const [driver, other] = [await trial.open(), await trial.open()];
    const claim = await trial.start(driver);
    assert.equal(await other.replaceJob?.(claim.job.id, trial.queues, withData("1")), undefined);
    assert.equal(await settle(driver, claim, "finish"), true);
    assert.equal(await other.replaceJob?.(claim.job.id, trial.queues, withData("1")), undefined);
    await trial.assertCounts(driver, {});
  }),
  test("changes when a waiting job is due, and nothing if the change throws", OF_WAITING, async (trial) => {
    const driver = await trial.open();
    const waiting = trial.job();
    await driver.push([waiting]);
    await assert.rejects(async () => driver.replaceJob?.(waiting.id, trial.queues, () => assert.fail("no")));
    await driver.replaceJob?.(waiting.id, trial.queues, (job) => ({ ...job, availableAt: Date.now() + HOUR }));
    await trial.assertCounts(driver, { delayed: 1 });
    await driver.replaceJob?.(waiting.id, trial.queues, (job) => ({ ...job, availableAt: undefined }));
    assert.equal((await trial.takeOne(driver)).job.id, waiting.id);
  }),
  test("gives a claim that races a replacement the old job or the new, never both", OF_WAITING, async (trial) => {
    const [worker, editor] = [await trial.open(), await trial.open()];
    for (const job of trial.jobs(10)) {
      await worker.push([job]);
      const [replaced, claim] = await Promise.all([
        editor.replaceJob?.(job.id, trial.queues, withData("1")),
        trial.takeOne(worker),
      ]);
      assert.equal(claim.job.data, (replaced ?? job).data);
      await settle(worker, claim, "finish");
    }
    await trial.assertCounts(worker, {});
  }),
  test("lets one of many racing pushes take a finished job's key", { method: "replaceJob" }, async (trial) => {
    const [first, second] = [await trial.open(), await trial.open()];
    const key = trial.name("key");
    const claim = await trial.start(first, { key });
    const takeKeyFrom = claim.job.id;
    await settle(first, claim, "finish", claim.job, { key: { name: key, id: takeKeyFrom, until: Date.now() + HOUR } });
    const pushes = trial.jobs(6, { key }).map((job, at) => (at % 2 ? first : second).push([job], { takeKeyFrom }));
    const results = (await Promise.all(pushes)).flat();
    assert.equal(results.filter(({ added }) => added).length, 1);
    await assertTaken(trial, first, key, (await trial.takeOne(first)).job.id);
  }),

  test("gives each job a spot of its own, even when two share an id, and the same spot in every process", {
    method: "locate",
  }, async (trial) => {
    const driver = await trial.open();
    const first = trial.failedJob();
    for (const job of [first, trial.failedJob(), { ...first, data: "[]" }]) await driver.push([job]);
    const located = await locateFailed(trial, driver);
    assert.deepEqual(idsOf(located).sort(), idsOf(await trial.list(driver, { states: ["failed"] })).sort());
    const spots = located.map(({ spot }) => spot).sort();
    assert.equal(new Set(spots).size, located.length);
    assert.deepEqual((await locateFailed(trial, await trial.open())).map(({ spot }) => spot).sort(), spots);
  }),
  test("removes exactly the located jobs and frees their keys, but not a job that has started since", {
    method: "removeLocated",
  }, async (trial) => {
    const driver = await trial.open();
    const key = trial.name("key");
    const [removed, started, left] = [trial.failedJob({ key }), trial.failedJob(), trial.failedJob()];
    await driver.push([removed, started, left]);
    const chosen = (await locateFailed(trial, driver)).filter(({ job }) => job.id !== left.id);
    await driver.requeue([started.id], trial.queues);
    await trial.takeOne(driver);
    await assertTaken(trial, driver, key, removed.id);
    assert.deepEqual(idsOf((await driver.removeLocated?.(chosen)) ?? []), [removed.id]);
    await trial.assertCounts(driver, { running: 1, failed: 1 });
    await assertFree(trial, driver, key);
  }),
  test("drains waiting jobs under a lease, and counts no attempt", { method: "drain" }, async (trial) => {
    const driver = await trial.open();
    const jobs = trial.jobs(2, { attempts: 1 });
    await driver.push(jobs);
    const drained: Claim[] = [];
    await eventually(async () => {
      drained.push(...((await driver.drain?.(trial.queue, 2)) ?? []));
      assert.deepEqual(idsOf(drained).sort(), idsOf(jobs).sort());
    });
    await trial.assertNoneDue(await trial.open());
    const [finished, returned] = drained as [Claim, Claim];
    assert.equal(finished.job.attempts, 1);
    assert.ok((await settle(driver, finished, "finish")) && (await settle(driver, returned, "return")));
    const { job } = await trial.takeOne(driver);
    assert.deepEqual([job.id, job.attempts], [returned.job.id, 2]);
    await trial.assertCounts(driver, { running: 1 });
  }),
  test("identifies a queue alike in every process, and unlike any other queue", {
    method: "identify",
  }, async (trial) => {
    const [first, second] = [await trial.open(), await trial.open()];
    const identity = await first.identify?.(trial.queue);
    assert.equal(await second.identify?.(trial.queue), identity);
    assert.notEqual(await first.identify?.(await trial.createQueue("other")), identity);
  }),
];

/** Failed jobs stand in for all, since every backend can list those. */
function locateFailed(trial: Trial, driver: Driver): Promise<Located[]> {
  assert.ok(driver.locate, "removeLocated needs locate");
  return collect(driver.locate({ queues: trial.queues, states: ["failed"] }));
}

async function oneInEachState(trial: Trial, driver: Driver): Promise<Record<JobState, JobRecord>> {
  const running = (await trial.start(driver)).job;
  const resting = {
    pending: trial.job(),
    delayed: trial.job({ attempts: 2, retryAt: Date.now() + HOUR }),
    failed: trial.failedJob(),
  };
  await driver.push(Object.values(resting));
  return { ...resting, running };
}
