import assert from "node:assert/strict";
import type { Driver, JobFilter } from "../../model/driver.js";
import { isJobqError } from "../../model/errors.js";
import type { JobRecord, JobState } from "../../model/job.js";
import { HOUR } from "../../util/duration.js";
import { assertSame, type Case, idsOf, settle, type Trial, test } from "../trial.js";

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
    assertSame(job, { ...failed, attempts: 1, failedAt: undefined, retryAt: job.retryAt });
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
];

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
