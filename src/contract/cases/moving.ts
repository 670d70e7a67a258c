// The optional methods that `jobq move` uses. Failed jobs stand in for all, since every backend can list those.
import assert from "node:assert/strict";
import type { Claim, Driver, Located } from "../../model/driver.js";
import { type Case, collect, eventually, idsOf, settle, type Trial, test } from "../trial.js";
import { assertFree, assertTaken } from "./keys.js";

export const moveCases: Case[] = [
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

function locateFailed(trial: Trial, driver: Driver): Promise<Located[]> {
  assert.ok(driver.locate, "removeLocated needs locate");
  return collect(driver.locate({ queues: trial.queues, states: ["failed"] }));
}
