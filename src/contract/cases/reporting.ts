// The optional methods behind `status`, `doctor` and `mailings`, and the repair after a fast clock.
import assert from "node:assert/strict";
import { KEY_LIFETIME } from "../../model/history.js";
import { HOUR } from "../../util/duration.js";
import { assertSame, type Case, settle, test } from "../trial.js";
import { assertTaken } from "./keys.js";

export const reportCases: Case[] = [
  test("counts the stored jobs of each mailing by state", { method: "countMailings" }, async (trial) => {
    const driver = await trial.open();
    const mailing = trial.name("mailing");
    const createdAt = Date.now() - HOUR;
    await trial.start(driver, { mailing, createdAt });
    await driver.push([...trial.jobs(2, { mailing }), trial.failedJob({ mailing }), trial.job()]);
    await driver.push([trial.job({ mailing, queue: await trial.createQueue("other") })]);
    assertSame(await driver.countMailings?.(trial.queues), [
      { mailing, createdAt, pending: 2, delayed: 0, running: 1, failed: 1 },
    ]);
  }),
  test("finds a queue that another process added to, even a delayed job", { method: "findQueues" }, async (trial) => {
    const [due, delayed] = [await trial.createQueue("due"), await trial.createQueue("delayed")];
    const producer = await trial.open();
    await producer.push([trial.job({ queue: due })]);
    await producer.push([trial.job({ queue: delayed, availableAt: Date.now() + HOUR })]);
    const found = ((await (await trial.open()).findQueues?.()) ?? []).map(({ queue }) => queue);
    assert.deepEqual(found.filter((queue) => queue === due || queue === delayed).sort(), [delayed, due]);
  }),
  test("gives each risk a state, a detail and a cure, and changes no job", { method: "findRisks" }, async (trial) => {
    const driver = await trial.open();
    await driver.push([trial.job()]);
    for (const { state, detail, cure } of (await driver.findRisks?.(trial.queues)) ?? [])
      assert.ok(["warning", "failed"].includes(state) && detail && cure, `an incomplete risk: ${detail}`);
    await trial.assertCounts(driver, { pending: 1 });
    assert.equal((await trial.takeOne(driver)).job.attempts, 1);
  }),
  test("keeps leases, delays and keys that were dated rightly, when the clock was set back", {
    method: "clockWasSetBack",
  }, async (trial) => {
    const driver = await trial.open();
    const name = trial.name("key");
    const done = await trial.start(driver, { key: name });
    await settle(driver, done, "finish", done.job, {
      key: { name, id: done.job.id, until: Date.now() + KEY_LIFETIME },
    });
    const running = await trial.start(driver);
    await driver.push([trial.job({ availableAt: Date.now() + HOUR })]);
    await (await trial.open()).clockWasSetBack?.(trial.queues);
    await trial.assertCounts(driver, { running: 1, delayed: 1 });
    assert.deepEqual(await driver.extend([running]), [true]);
    await assertTaken(trial, driver, name, done.job.id);
  }),
];
