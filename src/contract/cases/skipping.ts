// A driver that does not declare `honoursSkip` is never given a `skip`, so these cases ask nothing of it.
import assert from "node:assert/strict";
import { capabilitiesOf } from "../../model/capabilities.js";
import { type Claim, type Driver, SKIP_NOTHING, type Skip } from "../../model/driver.js";
import type { JobRecord } from "../../model/job.js";
import { type Case, eventually, idsOf, SHORT_WAIT, settle, type Trial, test } from "../trial.js";

type ClaimPast = (skip: Partial<Skip>, limit?: number) => Promise<Claim[]>;

function skipTest(name: string, check: (trial: Trial, driver: Driver, claimPast: ClaimPast) => Promise<void>): Case {
  return test(`if it honours skip, ${name}`, async (trial) => {
    const driver = await trial.open();
    if (!capabilitiesOf(driver).honoursSkip) return;
    await check(trial, driver, (skip, limit = 1) =>
      driver.claim({ queues: trial.queues, limit, skip: { ...SKIP_NOTHING, ...skip } }),
    );
  });
}

const tasks = (...keys: string[]): Partial<Skip> => ({ tasks: new Set(keys) });

export const skipCases: Case[] = [
  skipTest("passes over a task's jobs, which keep their places and attempts", async (trial, driver, claimPast) => {
    const [held, others] = [trial.jobs(60, { taskName: "Held@method" }), trial.jobs(3)];
    await driver.push([...held.slice(0, 40), ...others.slice(0, 2), ...held.slice(40), ...others.slice(2)]);
    assert.deepEqual(
      idsOf([...(await claimPast(tasks("held"))), ...(await claimPast(tasks("held"), 5))]),
      idsOf(others),
    );
    assert.deepEqual(await claimPast(tasks("held")), []);
    const claims = await trial.take(driver, 60);
    assert.deepEqual(idsOf(claims), idsOf(held));
    assert.ok(claims.every(({ job }) => job.attempts === 1));
  }),
  skipTest("passes over a queue, and keeps to the order of the others", async (trial, driver) => {
    const [closed, last] = [await trial.createQueue("closed"), await trial.createQueue("last")];
    const [first, second] = [trial.job(), trial.job({ queue: last })];
    await driver.push([trial.job({ queue: closed }), second, trial.job({ taskName: "Held" }), first]);
    const skip = { ...SKIP_NOTHING, ...tasks("held"), queues: new Set([closed]) };
    const next = async (): Promise<string[]> =>
      idsOf(await driver.claim({ queues: [closed, trial.queue, last], limit: 1, skip }));
    assert.deepEqual([await next(), await next(), await next()], [[first.id], [second.id], []]);
  }),
  skipTest("goes back for the jobs whose reason has ended, and for no others", async (trial, driver, claimPast) => {
    const jobs = ["A", "B", "A", "C", "B", "C"].map((taskName) => trial.job({ taskName }));
    await driver.push(jobs);
    const forReasons = (...names: string[]): Partial<Skip> => ({
      reasons: new Set(names),
      reasonFor: ({ taskName }: JobRecord) => names.find((name) => name === taskName),
    });
    const idsFor = (task: string): string[] => idsOf(jobs.filter(({ taskName }) => taskName === task));
    assert.deepEqual(await claimPast(forReasons("A", "B", "C")), []);
    assert.deepEqual(idsOf(await claimPast(forReasons("A", "C"), 9)), idsFor("B"));
    assert.deepEqual(idsOf(await claimPast(forReasons("C"), 9)), idsFor("A"));
  }),
  skipTest("finds a job that is put back in front of skipped ones", async (trial, driver, claimPast) => {
    const other = await trial.open();
    const [own, theirs] = [await trial.start(driver), await trial.start(other)];
    await driver.push(trial.jobs(5, { taskName: "Held" }));
    assert.deepEqual(await claimPast(tasks("held")), []);
    await settle(driver, own, "return", { ...own.job, attempts: 0 });
    assert.deepEqual(await claimPast(tasks("held", "check")), []);
    assert.deepEqual(idsOf(await claimPast(tasks("held"))), idsOf([own]));
    await settle(other, theirs, "return", { ...theirs.job, attempts: 0 });
    await eventually(async () => assert.deepEqual(idsOf(await claimPast(tasks("held"))), idsOf([theirs])));
  }),
  skipTest(
    "finds new jobs, and those that come due, while others take the skipped ones",
    async (trial, driver, claimPast) => {
      const [delayed, added] = [trial.job({ availableAt: Date.now() + SHORT_WAIT }), trial.job()];
      await driver.push(trial.jobs(20, { taskName: "Held" }));
      assert.deepEqual(await claimPast(tasks("held")), []);
      await trial.take(await trial.open(), 15);
      await driver.push([added, ...trial.jobs(20, { taskName: "Held" }), delayed]);
      assert.deepEqual(idsOf(await claimPast(tasks("held"))), [added.id]);
      await eventually(async () => assert.deepEqual(idsOf(await claimPast(tasks("held"))), [delayed.id]));
    },
  ),
  skipTest("never gives one job to two workers that skip at the same time", async (trial, driver) => {
    const jobs = trial.jobs(40);
    await driver.push(jobs.flatMap((job) => [trial.job({ taskName: "Held" }), job]));
    const claimed: string[] = [];
    const drain = async (worker: Driver): Promise<void> => {
      for (let count = 1; count > 0; ) {
        const skip = { ...SKIP_NOTHING, ...tasks("held") };
        const claims = await worker.claim({ queues: trial.queues, limit: 3, skip });
        claimed.push(...idsOf(claims));
        count = claims.length;
      }
    };
    await Promise.all([driver, await trial.open(), await trial.open()].map(drain));
    assert.deepEqual(claimed.sort(), idsOf(jobs).sort());
  }),
];
