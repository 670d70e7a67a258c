import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";
import { asFailed } from "../../model/job.js";
import { SECOND } from "../../util/duration.js";
import { assertReached, type Case, collect, historyOf, idsOf, SHORT_LEASE, settle, test } from "../trial.js";

/** How far a backend that counts in whole seconds may be off. */
const ROUNDING = SECOND;

export const leaseCases: Case[] = [
  test("leaves a job with its worker for as long as the lease is renewed", async (trial) => {
    const [owner, rival] = [await trial.open(SHORT_LEASE), await trial.open(SHORT_LEASE)];
    const claim = await trial.start(owner);
    const end = Date.now() + SHORT_LEASE + 2 * ROUNDING;
    const renew = async (): Promise<void> => {
      for (; Date.now() < end; await pause(SHORT_LEASE / 10)) assert.deepEqual(await owner.extend([claim]), [true]);
    };
    const compete = async (): Promise<void> => {
      for (; Date.now() < end; await pause(SHORT_LEASE / 10)) await trial.assertNoneDue(rival);
    };
    await Promise.all([renew(), compete()]);
    assert.equal(await settle(owner, claim, "finish"), true);
  }),
  test("hands out an abandoned job again, and counts each lost attempt", async (trial) => {
    const job = trial.job();
    await (await trial.open(SHORT_LEASE)).push([job]);
    for (const attempts of [1, 2, 3]) {
      const driver = await trial.open(SHORT_LEASE);
      const claim = await trial.takeOne(driver);
      assert.deepEqual([claim.job.id, claim.job.attempts], [job.id, attempts]);
      await trial.abandon(driver);
    }
  }),
  test("puts a recovered job behind those already due", { needs: "placeJobs" }, async (trial) => {
    const [owner, heir] = [await trial.open(SHORT_LEASE), await trial.open(SHORT_LEASE)];
    const { job } = await trial.start(owner);
    const waiting = trial.jobs(2);
    await heir.push(waiting);
    await trial.abandon(owner);
    // Asking whether the lease has run out would take the waiting jobs.
    await pause(SHORT_LEASE + 2 * ROUNDING);
    assert.deepEqual(idsOf(await trial.take(heir, 3)), idsOf([...waiting, job]));
  }),
  test("lets a worker that lost its lease change nothing", { needs: "expireLiveLeases" }, async (trial) => {
    const [loser, heir] = [await trial.open(SHORT_LEASE), await trial.open(SHORT_LEASE)];
    const began = Date.now();
    const lost = await trial.start(loser);
    const current = await trial.takeOne(heir);
    assertReached(began + SHORT_LEASE - ROUNDING);
    assert.deepEqual(await loser.extend([lost]), [false]);
    const receipt = { history: historyOf(lost.job) };
    for (const action of ["finish", "retry", "hold", "fail", "return"] as const) {
      const job = action === "fail" ? asFailed(lost.job, "too late", Date.now()) : lost.job;
      assert.equal(await settle(loser, lost, action, job, receipt), false, `a lost claim could ${action}`);
      assert.deepEqual(await heir.extend([current]), [true]);
    }
    assert.equal(await settle(heir, current, "finish"), true);
    await trial.assertCounts(heir, {});
    assert.deepEqual(await collect(heir.history({ queues: trial.queues })), []);
  }),
  test("ignores a claim that is already settled, and says which of a batch it was", async (trial) => {
    const driver = await trial.open();
    const old = await trial.start(driver);
    const retry = { claim: old, action: "retry", job: { ...old.job, retryAt: Date.now() - SECOND } } as const;
    assert.deepEqual(await driver.settle([retry]), [true]);
    const current = await trial.takeOne(driver);
    assert.deepEqual(await driver.extend([old, current]), [false, true]);
    const finish = { claim: current, action: "finish", job: current.job } as const;
    assert.deepEqual(await driver.settle([retry, finish]), [false, true]);
    await trial.assertCounts(driver, {});
  }),
];
