import assert from "node:assert/strict";
import type { Driver } from "../../model/driver.js";
import { HOUR, SECOND } from "../../util/duration.js";
import { assertReached, assertSame, type Case, idsOf, SHORT_WAIT, settle, test } from "../trial.js";

const AWKWARD_DATA = [
  '{"big":123456789012345678,"exact":0.10000000000000000001,"zeros":1.50,"huge":1e400}',
  '{"list":[],"object":{},"nested":[[],{}],"__proto__":{"attempts":7},"":null}',
  '{"text":"é 日本語 🙂 \\u0000 \\ud800 \\"attempts\\":1 \\\\ \\/ \' % $1 ?"}',
  `"${"long ".repeat(8000)}"`,
  "null",
];

export const claimCases: Case[] = [
  test("hands out a pushed job once, with an attempt counted", async (trial) => {
    const driver = await trial.open();
    await trial.assertNoneDue(driver);
    const job = trial.job();
    assertSame(await driver.push([job]), [{ id: job.id, added: true }]);
    assertSame((await trial.takeOne(driver)).job, { ...job, attempts: 1 });
    await trial.assertNoneDue(driver);
    await trial.assertNoneDue(await trial.open());
  }),
  test("hands out jobs oldest first", { needs: "keepOrder" }, async (trial) => {
    const driver = await trial.open();
    // Against the order of their ids, so that sorting by id does not pass.
    const jobs = trial.jobs(25).reverse();
    await driver.push(jobs.slice(0, 20));
    await driver.push(jobs.slice(20));
    assert.deepEqual(idsOf([...(await trial.take(driver, 3)), ...(await trial.take(driver, 22))]), idsOf(jobs));
  }),
  test("empties each queue before the next, and leaves other queues alone", async (trial) => {
    const driver = await trial.open();
    const [urgent, other] = [await trial.createQueue("urgent"), await trial.createQueue("other")];
    await driver.push([trial.job({ queue: other }), ...trial.jobs(2), ...trial.jobs(2, { queue: urgent })]);
    const queues = [urgent, trial.queue];
    const claims = [...(await trial.take(driver, 3, queues)), ...(await trial.take(driver, 1, queues))];
    assert.deepEqual(
      claims.map(({ job }) => job.queue),
      [urgent, urgent, trial.queue, trial.queue],
    );
    assert.deepEqual(await driver.claim({ queues, limit: 5 }), []);
  }),
  test("keeps a delayed job back until its time, without holding up the rest", async (trial) => {
    const driver = await trial.open();
    const availableAt = Date.now() + SHORT_WAIT;
    const [late, soon, now] = [trial.job({ availableAt: Date.now() + HOUR }), trial.job({ availableAt }), trial.job()];
    await driver.push([late, soon, now]);
    const claimed: string[] = [];
    while (claimed.length < 2) {
      const { job } = await trial.takeOne(driver);
      assertReached(job.availableAt ?? 0);
      claimed.push(job.id);
    }
    assert.deepEqual(claimed.sort(), idsOf([soon, now]).sort());
    await trial.assertNoneDue(driver);
  }),
  test("never gives one job to two workers that claim at the same time", async (trial) => {
    const [first, second] = [await trial.open(), await trial.open()];
    const jobs = trial.jobs(120);
    await first.push(jobs);
    const claimed: string[] = [];
    const drain = async (driver: Driver): Promise<void> => {
      while (claimed.length <= jobs.length) {
        const claims = await driver.claim({ queues: trial.queues, limit: 7 });
        if (claims.length === 0) return;
        assert.ok(claims.length <= 7, "claimed more than the limit");
        claimed.push(...idsOf(claims));
        const held = await driver.settle(claims.map((claim) => ({ claim, action: "finish", job: claim.job })));
        assert.deepEqual(held, Array(claims.length).fill(true));
      }
    };
    await Promise.all([first, second, first, second].map(drain));
    assert.deepEqual(claimed.sort(), idsOf(jobs).sort());
    await trial.assertCounts(first, {});
  }),
  test("gives data back exactly, through a claim, a retry and a failure", async (trial) => {
    const driver = await trial.open();
    for (const data of AWKWARD_DATA) {
      const first = await trial.start(driver, { data });
      assert.equal(first.job.data, data);
      await settle(driver, first, "retry", { ...first.job, retryAt: Date.now() - SECOND });
      const second = await trial.takeOne(driver);
      assert.equal(second.job.data, data);
      await settle(driver, second, "fail", { ...second.job, failedAt: Date.now() });
      const [failed] = await trial.list(driver, { states: ["failed"], ids: [first.job.id] });
      assert.equal(failed?.job.data, data);
    }
  }),
  test("keeps every field of a job, and those that jobq does not know", async (trial) => {
    const driver = await trial.open();
    const now = Date.now();
    const job = trial.job({
      id: trial.name("an id, with 'quotes' and é"),
      taskName: "Acme\\Jobs\\FooJob@archive",
      attempts: 2,
      createdAt: now - HOUR,
      availableAt: now - 20 * SECOND,
      expiresAt: now + HOUR,
      key: trial.name("key"),
      maxAttempts: 5,
      backoff: [SECOND, 5 * SECOND],
      timeout: 90 * SECOND,
      errors: [{ at: now - SECOND, message: "line one\nline two" }],
      output: "printed",
      progress: { served: ["ada@example.com"], left: [] },
      extra: [["tags", '{"account":123456789012345678,"none":[]}']],
    });
    await driver.push([job]);
    assertSame((await trial.takeOne(driver)).job, { ...job, attempts: 3 });
  }),
];
