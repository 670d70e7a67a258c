import assert from "node:assert/strict";
import { type JobRecord, revived } from "../../model/job.js";
import { HOUR } from "../../util/duration.js";
import { assertSame, type Case, settle, test } from "../trial.js";
import { assertTaken } from "./keys.js";

const withData =
  (data: string) =>
  (job: JobRecord): JobRecord => ({ ...job, data });
const OF_WAITING = { method: "replaceJob", needs: "reachWaitingJobs" } as const;

export const replaceCases: Case[] = [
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
];
