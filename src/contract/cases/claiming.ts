// Handing out jobs: in order, past skipped ones, and as soon as they are added.
import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";
import { capabilitiesOf } from "../../model/capabilities.js";
import { type Claim, type Driver, SKIP_NOTHING, type Skip } from "../../model/driver.js";
import type { JobRecord } from "../../model/job.js";
import { HOUR, SECOND } from "../../util/duration.js";
import {
  assertReached,
  assertSame,
  type Case,
  type CaseContext,
  eventually,
  idsOf,
  SHORT_WAIT,
  settle,
  test,
} from "../case-context.js";

const AWKWARD_DATA = [
  '{"big":123456789012345678,"exact":0.10000000000000000001,"zeros":1.50,"huge":1e400}',
  '{"list":[],"object":{},"nested":[[],{}],"__proto__":{"attempts":7},"":null}',
  '{"text":"é 日本語 🙂 \\u0000 \\ud800 \\"attempts\\":1 \\\\ \\/ \' % $1 ?"}',
  `"${"long ".repeat(8000)}"`,
  "null",
];

/** How long to listen for a call that must not come. */
const SILENCE_MS = SECOND / 2;

const tasks = (...keys: string[]): Partial<Skip> => ({ tasks: new Set(keys) });

export const claimCases: Case[] = [
  test("hands out a pushed job once, with an attempt counted", async (context) => {
    const driver = await context.open();
    await context.assertNoneDue(driver);
    const job = context.job();
    assertSame(await driver.push([job]), [{ id: job.id, added: true }]);
    assertSame((await context.takeOne(driver)).job, { ...job, attempts: 1 });
    await context.assertNoneDue(driver);
    await context.assertNoneDue(await context.open());
  }),
  test("hands out jobs oldest first", { needs: "keepOrder" }, async (context) => {
    const driver = await context.open();
    // The jobs are added against the order of their ids, so that a driver which sorts by id fails.
    const jobs = context.jobs(25).reverse();
    await driver.push(jobs.slice(0, 20));
    await driver.push(jobs.slice(20));
    assert.deepEqual(idsOf([...(await context.take(driver, 3)), ...(await context.take(driver, 22))]), idsOf(jobs));
  }),
  test("empties each queue before the next, and leaves other queues alone", async (context) => {
    const driver = await context.open();
    const [urgent, other] = [await context.createQueue("urgent"), await context.createQueue("other")];
    await driver.push([context.job({ queue: other }), ...context.jobs(2), ...context.jobs(2, { queue: urgent })]);
    const queues = [urgent, context.queue];
    const claims = [...(await context.take(driver, 3, queues)), ...(await context.take(driver, 1, queues))];
    assert.deepEqual(
      claims.map(({ job }) => job.queue),
      [urgent, urgent, context.queue, context.queue],
    );
    assert.deepEqual(await driver.claim({ queues, limit: 5 }), []);
  }),
  test("keeps a delayed job back until its time, without holding up the rest", async (context) => {
    const driver = await context.open();
    const availableAt = Date.now() + SHORT_WAIT;
    const [late, soon, now] = [
      context.job({ availableAt: Date.now() + HOUR }),
      context.job({ availableAt }),
      context.job(),
    ];
    await driver.push([late, soon, now]);
    const claimed: string[] = [];
    while (claimed.length < 2) {
      const { job } = await context.takeOne(driver);
      assertReached(job.availableAt ?? 0);
      claimed.push(job.id);
    }
    assert.deepEqual(claimed.sort(), idsOf([soon, now]).sort());
    await context.assertNoneDue(driver);
  }),
  test("never gives one job to two workers that claim at the same time", async (context) => {
    const [first, second] = [await context.open(), await context.open()];
    const jobs = context.jobs(120);
    await first.push(jobs);
    const claimed: string[] = [];
    const drain = async (driver: Driver): Promise<void> => {
      while (claimed.length <= jobs.length) {
        const claims = await driver.claim({ queues: context.queues, limit: 7 });
        if (claims.length === 0) return;
        assert.ok(claims.length <= 7, "claimed more than the limit");
        claimed.push(...idsOf(claims));
        const held = await driver.settle(claims.map((claim) => ({ claim, action: "finish", job: claim.job })));
        assert.deepEqual(held, Array(claims.length).fill(true));
      }
    };
    await Promise.all([first, second, first, second].map(drain));
    assert.deepEqual(claimed.sort(), idsOf(jobs).sort());
    await context.assertCounts(first, {});
  }),
  test("gives data back exactly, through a claim, a retry and a failure", async (context) => {
    const driver = await context.open();
    for (const data of AWKWARD_DATA) {
      const first = await context.start(driver, { data });
      assert.equal(first.job.data, data);
      await settle(driver, first, "retry", { ...first.job, retryAt: Date.now() - SECOND });
      const second = await context.takeOne(driver);
      assert.equal(second.job.data, data);
      await settle(driver, second, "fail", { ...second.job, failedAt: Date.now() });
      const [failed] = await context.list(driver, { states: ["failed"], ids: [first.job.id] });
      assert.equal(failed?.job.data, data);
    }
  }),
  test("keeps every field of a job, and those that jobq does not know", async (context) => {
    const driver = await context.open();
    const now = Date.now();
    const job = context.job({
      id: context.name("an id, with 'quotes' and é"),
      taskName: "Acme\\Jobs\\FooJob@archive",
      attempts: 2,
      createdAt: now - HOUR,
      availableAt: now - 20 * SECOND,
      expiresAt: now + HOUR,
      key: context.name("key"),
      maxAttempts: 5,
      backoff: [SECOND, 5 * SECOND],
      timeout: 90 * SECOND,
      errors: [{ at: now - SECOND, message: "line one\nline two", code: "other" }],
      output: "printed",
      progress: { served: ["ada@example.com"], left: [] },
      extra: [["tags", '{"account":123456789012345678,"none":[]}']],
    });
    await driver.push([job]);
    assertSame((await context.takeOne(driver)).job, { ...job, attempts: 3 });
  }),

  skipTest("passes over a task's jobs, which keep their places and attempts", async (context, driver, claimPast) => {
    const [held, others] = [context.jobs(60, { taskName: "Held@method" }), context.jobs(3)];
    await driver.push([...held.slice(0, 40), ...others.slice(0, 2), ...held.slice(40), ...others.slice(2)]);
    assert.deepEqual(
      idsOf([...(await claimPast(tasks("held"))), ...(await claimPast(tasks("held"), 5))]),
      idsOf(others),
    );
    assert.deepEqual(await claimPast(tasks("held")), []);
    const claims = await context.take(driver, 60);
    assert.deepEqual(idsOf(claims), idsOf(held));
    assert.ok(claims.every(({ job }) => job.attempts === 1));
  }),
  skipTest("passes over a queue, and keeps to the order of the others", async (context, driver) => {
    const [closed, last] = [await context.createQueue("closed"), await context.createQueue("last")];
    const [first, second] = [context.job(), context.job({ queue: last })];
    await driver.push([context.job({ queue: closed }), second, context.job({ taskName: "Held" }), first]);
    const skip = { ...SKIP_NOTHING, ...tasks("held"), queues: new Set([closed]) };
    const next = async (): Promise<string[]> =>
      idsOf(await driver.claim({ queues: [closed, context.queue, last], limit: 1, skip }));
    assert.deepEqual([await next(), await next(), await next()], [[first.id], [second.id], []]);
  }),
  skipTest("goes back for the jobs whose reason has ended, and for no others", async (context, driver, claimPast) => {
    const jobs = ["A", "B", "A", "C", "B", "C"].map((taskName) => context.job({ taskName }));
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
  skipTest("finds a job that is put back in front of skipped ones", async (context, driver, claimPast) => {
    const other = await context.open();
    const [own, theirs] = [await context.start(driver), await context.start(other)];
    await driver.push(context.jobs(5, { taskName: "Held" }));
    assert.deepEqual(await claimPast(tasks("held")), []);
    await settle(driver, own, "return", { ...own.job, attempts: 0 });
    assert.deepEqual(await claimPast(tasks("held", "check")), []);
    assert.deepEqual(idsOf(await claimPast(tasks("held"))), idsOf([own]));
    await settle(other, theirs, "return", { ...theirs.job, attempts: 0 });
    await eventually(async () => assert.deepEqual(idsOf(await claimPast(tasks("held"))), idsOf([theirs])));
  }),
  skipTest(
    "finds new jobs, and those that come due, while others take the skipped ones",
    async (context, driver, claimPast) => {
      const [delayed, added] = [context.job({ availableAt: Date.now() + SHORT_WAIT }), context.job()];
      await driver.push(context.jobs(20, { taskName: "Held" }));
      assert.deepEqual(await claimPast(tasks("held")), []);
      await context.take(await context.open(), 15);
      await driver.push([added, ...context.jobs(20, { taskName: "Held" }), delayed]);
      assert.deepEqual(idsOf(await claimPast(tasks("held"))), [added.id]);
      await eventually(async () => assert.deepEqual(idsOf(await claimPast(tasks("held"))), [delayed.id]));
    },
  ),
  skipTest("never gives one job to two workers that skip at the same time", async (context, driver) => {
    const jobs = context.jobs(40);
    await driver.push(jobs.flatMap((job) => [context.job({ taskName: "Held" }), job]));
    const claimed: string[] = [];
    const drain = async (worker: Driver): Promise<void> => {
      for (let count = 1; count > 0; ) {
        const skip = { ...SKIP_NOTHING, ...tasks("held") };
        const claims = await worker.claim({ queues: context.queues, limit: 3, skip });
        claimed.push(...idsOf(claims));
        count = claims.length;
      }
    };
    await Promise.all([driver, await context.open(), await context.open()].map(drain));
    assert.deepEqual(claimed.sort(), idsOf(jobs).sort());
  }),

  test("wakes a watching worker for each job that is added, until it stops", {
    method: "watchForJobs",
  }, async (context) => {
    const [worker, producer] = [await context.open(), await context.open()];
    await context.assertNoneDue(worker);
    let wakes = 0;
    const watch = worker.watchForJobs?.(context.queues, () => wakes++);
    try {
      await eventually(async () =>
        assert.ok(wakes > 0 && watch?.isListening === true, "no wake-up came when the driver began to listen"),
      );
      for (const job of context.jobs(2)) {
        await pause(SILENCE_MS);
        const before = wakes;
        await producer.push([job]);
        await eventually(async () => assert.ok(wakes > before, "no wake-up came for a new job"));
        assert.deepEqual(idsOf([await context.takeOne(worker)]), [job.id]);
      }
    } finally {
      watch?.stop();
    }
    const before = wakes;
    await producer.push([context.job()]);
    await pause(SILENCE_MS);
    assert.equal(wakes, before, "a wake-up came after the stop");
  }),
];

type ClaimPast = (skip: Partial<Skip>, limit?: number) => Promise<Claim[]>;

/** A driver that does not declare `honoursSkip` is never given a `skip`, so these cases ask nothing of it. */
function skipTest(
  name: string,
  check: (context: CaseContext, driver: Driver, claimPast: ClaimPast) => Promise<void>,
): Case {
  return test(`if it honours skip, ${name}`, async (context) => {
    const driver = await context.open();
    if (!capabilitiesOf(driver).honoursSkip) return;
    await check(context, driver, (skip, limit = 1) =>
      driver.claim({ queues: context.queues, limit, skip: { ...SKIP_NOTHING, ...skip } }),
    );
  });
}
