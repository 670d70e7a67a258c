import assert from "node:assert/strict";
import type { Driver } from "../../model/driver.js";
import { asFailed } from "../../model/job.js";
import { HOUR, MINUTE } from "../../util/duration.js";
import { assertSame, type Case, idsOf, settle, type Trial, test } from "../trial.js";

export const keyCases: Case[] = [
  test("stores one job for a key, within a batch and across queues", async (trial) => {
    const driver = await trial.open();
    const key = trial.name("key");
    const [first, other] = [trial.job({ key }), trial.job({ key: key.toUpperCase() })];
    const elsewhere = trial.job({ key, queue: await trial.createQueue("other") });
    assertSame(await driver.push([first, trial.job({ key }), other]), [
      { id: first.id, added: true },
      { id: first.id, added: false },
      { id: other.id, added: true },
    ]);
    assertSame(await driver.push([elsewhere]), [{ id: first.id, added: false }]);
    await trial.assertCounts(driver, { pending: 2 });
  }),
  test("lets one of many racing pushes take a key", async (trial) => {
    const [first, second] = [await trial.open(), await trial.open()];
    const racers = trial.jobs(10, { key: trial.name("key") });
    const results = (await Promise.all(racers.map((job, at) => (at % 2 ? first : second).push([job])))).flat();
    assert.equal(results.filter(({ added }) => added).length, 1);
    assert.deepEqual([...new Set(idsOf(results))], [(await trial.takeOne(first)).job.id]);
    await trial.assertNoneDue(first);
  }),
  test("holds a key while its job runs or is failed, and frees it with the job", async (trial) => {
    const driver = await trial.open();
    const key = trial.name("key");
    const claim = await trial.start(driver, { key });
    await assertTaken(trial, driver, key, claim.job.id);
    await settle(driver, claim, "fail", asFailed(claim.job, "it broke", Date.now()));
    await driver.tidy?.();
    await assertTaken(trial, driver, key, claim.job.id);
    await driver.remove([claim.job.id], trial.queues);
    await assertFree(trial, driver, key);
    await settle(driver, await trial.takeOne(driver), "finish");
    await assertFree(trial, driver, key);
  }),
  test("holds a finished job's key for as long as its receipt says", async (trial) => {
    const driver = await trial.open();
    const finish = async (name: string, until: number): Promise<string> => {
      const claim = await trial.start(driver, { key: name });
      await settle(driver, claim, "finish", claim.job, { key: { name, id: claim.job.id, until } });
      return claim.job.id;
    };
    const [kept, lapsed] = [trial.name("kept"), trial.name("lapsed")];
    const id = await finish(kept, Date.now() + HOUR);
    await finish(lapsed, Date.now() - MINUTE);
    await assertFree(trial, driver, lapsed);
    await driver.tidy?.();
    await assertTaken(trial, await trial.open(), kept, id);
  }),
];

export async function assertTaken(trial: Trial, driver: Driver, key: string, id: string): Promise<void> {
  assertSame(await driver.push([trial.job({ key })]), [{ id, added: false }]);
}

export async function assertFree(trial: Trial, driver: Driver, key: string): Promise<void> {
  const job = trial.job({ key });
  assertSame(await driver.push([job]), [{ id: job.id, added: true }]);
}
