// Ending a claim: by settling it, or by letting its lease run out.
import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";
import { capabilitiesOf } from "../../model/capabilities.js";
import { type Claim, SKIP_NOTHING } from "../../model/driver.js";
import { asFailed, type JobRecord, lastError, withError } from "../../model/job.js";
import { HOUR, SECOND } from "../../util/duration.js";
import {
  assertReached,
  assertSame,
  type Case,
  collect,
  historyOf,
  idsOf,
  SHORT_LEASE,
  SHORT_WAIT,
  settle,
  test,
} from "../case-context.js";

/** The error in timing that is allowed to a backend that counts in whole seconds. */
const ROUNDING_MS = SECOND;

export const settleCases: Case[] = [
  test("deletes a finished job", async (context) => {
    const driver = await context.open();
    assert.equal(await settle(driver, await context.start(driver), "finish"), true);
    await context.assertCounts(driver, {});
    await context.assertNoneDue(driver);
  }),
  test("brings a retried job back after its backoff, with its error and its progress", async (context) => {
    const driver = await context.open();
    const claim = await context.start(driver);
    const retryAt = Date.now() + SHORT_WAIT;
    const retried = { ...withError(claim.job, "try later", Date.now()), retryAt, progress: { served: [1] } };
    assert.equal(await settle(driver, claim, "retry", retried), true);
    const { job } = await context.takeOne(driver);
    assertReached(retryAt);
    assertSame({ ...job, retryAt }, { ...retried, attempts: 2 });
  }),
  test("keeps a held job in its place, with its progress, or else brings it back when it is due", async (context) => {
    const driver = await context.open();
    const claim = await context.start(driver);
    const other = context.job();
    await driver.push([other]);
    const postponed = { cause: "hold", since: Date.now() } as const;
    const held = { ...claim.job, attempts: 0, progress: "half", postponed };
    const { honoursSkip } = capabilitiesOf(driver);
    const putBack = { ...held, retryAt: Date.now() + 2 * SHORT_WAIT };
    assert.equal(await settle(driver, claim, honoursSkip ? "hold" : "retry", honoursSkip ? held : putBack), true);
    const reasonFor = ({ id }: JobRecord): string | undefined => (id === held.id ? "held" : undefined);
    const skip = { ...SKIP_NOTHING, reasons: new Set(["held"]), reasonFor };
    const claims = await driver.claim({ queues: context.queues, limit: 1, skip: honoursSkip ? skip : undefined });
    assert.deepEqual(idsOf(claims), [other.id]);
    const { job } = await context.takeOne(driver);
    assert.deepEqual([job.id, job.attempts, job.progress, job.postponed], [held.id, 1, "half", postponed]);
  }),
  test("makes a returned job due at once, as it was before the claim", async (context) => {
    const driver = await context.open();
    const claim = await context.start(driver, { attempts: 1 });
    assert.equal(await settle(driver, claim, "return", { ...claim.job, attempts: 1 }), true);
    const [again] = await driver.claim({ queues: context.queues, limit: 1 });
    assertSame(again?.job, claim.job);
  }),
  test("puts returned jobs back at the front, in their order", { needs: "placeJobs" }, async (context) => {
    const driver = await context.open();
    const jobs = context.jobs(5);
    await driver.push(jobs);
    const claims = await context.take(driver, 3);
    await driver.settle(claims.map((claim) => ({ claim, action: "return", job: { ...claim.job, attempts: 0 } })));
    assert.deepEqual(idsOf(await context.take(driver, 5)), idsOf(jobs));
  }),
  test("keeps a failed job with its reason, and does not hand it out", async (context) => {
    const driver = await context.open();
    const claim = await context.start(driver);
    const failedAt = Date.now();
    const failed = asFailed({ ...claim.job, output: "last words" }, "it broke", failedAt);
    assert.equal(await settle(driver, claim, "fail", failed), true);
    const listed = await context.list(await context.open(), { states: ["failed"] });
    assertSame(
      listed.map(({ job, state }) => ({ job: { ...job, failedAt }, state })),
      [{ job: failed, state: "failed" }],
    );
    assert.ok(Math.abs((listed[0]?.job.failedAt ?? 0) - failedAt) <= 5 * SECOND, "failedAt was not kept");
    await context.assertNoneDue(driver);
  }),
  test("stores a job that is pushed as failed, even one that is only unreadable text", async (context) => {
    const driver = await context.open();
    const unreadable = context.failedJob({ taskName: "", data: "null", attempts: 0, original: '{"job": oops' });
    await driver.push([unreadable]);
    const listed = await context.list(driver, { states: ["failed"] });
    assert.deepEqual(
      listed.map(({ job }) => [job.id, job.original, lastError(job)]),
      [[unreadable.id, unreadable.original, "it broke"]],
    );
    await context.assertNoneDue(driver);
  }),
  test("settles a batch of different outcomes while a claim is under way", async (context) => {
    const driver = await context.open();
    await driver.push(context.jobs(4));
    const [done, retried, failed] = (await context.take(driver, 3)) as [Claim, Claim, Claim];
    const [held] = await Promise.all([
      driver.settle([
        { claim: done, action: "finish", job: done.job },
        { claim: retried, action: "retry", job: { ...retried.job, retryAt: Date.now() + HOUR } },
        { claim: failed, action: "fail", job: asFailed(failed.job, "it broke", Date.now()) },
      ]),
      context.takeOne(driver),
    ]);
    assert.deepEqual(held, [true, true, true]);
    await context.assertCounts(driver, { delayed: 1, running: 1, failed: 1 });
  }),

  test("leaves a job with its worker for as long as the lease is renewed", async (context) => {
    const [owner, rival] = [await context.open(SHORT_LEASE), await context.open(SHORT_LEASE)];
    const claim = await context.start(owner);
    const end = Date.now() + SHORT_LEASE + 2 * ROUNDING_MS;
    const renew = async (): Promise<void> => {
      for (; Date.now() < end; await pause(SHORT_LEASE / 10)) assert.deepEqual(await owner.extend([claim]), [true]);
    };
    const compete = async (): Promise<void> => {
      for (; Date.now() < end; await pause(SHORT_LEASE / 10)) await context.assertNoneDue(rival);
    };
    await Promise.all([renew(), compete()]);
    assert.equal(await settle(owner, claim, "finish"), true);
  }),
  test("hands out an abandoned job again, and counts each lost attempt", async (context) => {
    const job = context.job();
    await (await context.open(SHORT_LEASE)).push([job]);
    for (const attempts of [1, 2, 3]) {
      const driver = await context.open(SHORT_LEASE);
      const claim = await context.takeOne(driver);
      assert.deepEqual([claim.job.id, claim.job.attempts], [job.id, attempts]);
      await context.abandon(driver);
    }
  }),
  test("puts a recovered job behind those already due", { needs: "placeJobs" }, async (context) => {
    const [owner, heir] = [await context.open(SHORT_LEASE), await context.open(SHORT_LEASE)];
    const { job } = await context.start(owner);
    const waiting = context.jobs(2);
    await heir.push(waiting);
    await context.abandon(owner);
    // Only a claim can show that the lease has run out, and a claim would also take the waiting jobs.
    await pause(SHORT_LEASE + 2 * ROUNDING_MS);
    assert.deepEqual(idsOf(await context.take(heir, 3)), idsOf([...waiting, job]));
  }),
  test("lets a worker that lost its lease change nothing", { needs: "expireLiveLeases" }, async (context) => {
    const [loser, heir] = [await context.open(SHORT_LEASE), await context.open(SHORT_LEASE)];
    const began = Date.now();
    const lost = await context.start(loser);
    const current = await context.takeOne(heir);
    assertReached(began + SHORT_LEASE - ROUNDING_MS);
    assert.deepEqual(await loser.extend([lost]), [false]);
    const receipt = { history: historyOf(lost.job) };
    for (const action of ["finish", "retry", "hold", "fail", "return"] as const) {
      const job = action === "fail" ? asFailed(lost.job, "too late", Date.now()) : lost.job;
      assert.equal(await settle(loser, lost, action, job, receipt), false, `a lost claim could ${action}`);
      assert.deepEqual(await heir.extend([current]), [true]);
    }
    assert.equal(await settle(heir, current, "finish"), true);
    await context.assertCounts(heir, {});
    assert.deepEqual(await collect(heir.history({ queues: context.queues })), []);
  }),
  test("ignores a claim that is already settled, and says which of a batch it was", async (context) => {
    const driver = await context.open();
    const old = await context.start(driver);
    const retry = { claim: old, action: "retry", job: { ...old.job, retryAt: Date.now() - SECOND } } as const;
    assert.deepEqual(await driver.settle([retry]), [true]);
    const current = await context.takeOne(driver);
    assert.deepEqual(await driver.extend([old, current]), [false, true]);
    const finish = { claim: current, action: "finish", job: current.job } as const;
    assert.deepEqual(await driver.settle([retry, finish]), [false, true]);
    await context.assertCounts(driver, {});
  }),
];
