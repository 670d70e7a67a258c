import assert from "node:assert/strict";
import type { Driver, HistoryFilter } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import { asFailed } from "../../model/job.js";
import { HOUR, MINUTE } from "../../util/duration.js";
import { assertSame, type Case, collect, historyOf, KEEP_HISTORY, settle, type Trial, test } from "../trial.js";
import { assertTaken } from "./keys.js";

export const ledgerCases: Case[] = [
  test("keeps history newest first, and filters it by queue, time and id", async (trial) => {
    const driver = await trial.open();
    const delivery = { recipients: ["ada@example.com"], messageId: "<1@example.com>", reply: "250 OK" };
    const oldest = await finish(trial, driver, { finishedAt: Date.now() - 2 * MINUTE, ...delivery });
    const middle = await finish(trial, driver, { finishedAt: Date.now() - MINUTE });
    const claim = await trial.start(driver);
    const failed = asFailed(claim.job, "it broke", Date.now());
    const newest = historyOf(failed, { state: "failed", errors: failed.errors });
    await settle(driver, claim, "fail", failed, { history: newest });

    const reader = await trial.open();
    assertSame(await history(trial, reader), [newest, middle, oldest]);
    assertSame(await history(trial, reader, { since: middle.finishedAt }), [newest, middle]);
    assertSame(await history(trial, reader, { id: oldest.id }), [oldest]);
    assertSame(await history(trial, reader, { queues: [await trial.createQueue("other")] }), []);
  }),
  test("forgets history that is older than keepHistory", async (trial) => {
    const driver = await trial.open();
    await finish(trial, driver, { finishedAt: Date.now() - 10 * KEEP_HISTORY });
    const recent = await finish(trial, driver, { finishedAt: Date.now() - KEEP_HISTORY / 2 });
    await driver.tidy?.();
    assertSame(await history(trial, driver), [recent]);
  }),
  test("tidies away no stored job, and no key that is still taken", { method: "tidy" }, async (trial) => {
    const driver = await trial.open();
    const key = trial.name("key");
    const old = trial.failedJob({ key, createdAt: Date.now() - 10 * KEEP_HISTORY });
    await driver.push([old, trial.job()]);
    await driver.tidy?.();
    await trial.assertCounts(driver, { pending: 1, failed: 1 });
    await assertTaken(trial, driver, key, old.id);
  }),
  test("keeps receipts for jobs stored elsewhere, as a broker's ledger", { method: "record" }, async (trial) => {
    const driver = await trial.open();
    const name = trial.name("key");
    const [done, successor] = [trial.job(), trial.job({ key: name })];
    const entry = historyOf(done);
    await driver.record?.([{ history: entry, key: { name, id: done.id, until: Date.now() + HOUR } }]);
    assertSame(await history(trial, driver), [entry]);
    await assertTaken(trial, driver, name, done.id);
    await driver.record?.([{ key: { name, id: successor.id, until: Date.now() + HOUR } }]);
    await assertTaken(trial, driver, name, successor.id);
    assertSame(await driver.push([successor]), [{ id: successor.id, added: true }]);
  }),
  test("swaps a note only when it is as expected", async (trial) => {
    const [writer, reader] = [await trial.open(), await trial.open()];
    const name = trial.name("hold:acme\\send émail");
    const text = '{"reason":"é 🙂"}';
    const steps: [expected: string | undefined, next: string | undefined, swapped: boolean, after?: string][] = [
      [undefined, undefined, true],
      ["1", "2", false],
      [undefined, text, true, text],
      [undefined, "2", false, text],
      [undefined, undefined, false, text],
      [text.toUpperCase(), undefined, false, text],
      [text, text, true, text],
      [text, "2", true, "2"],
      ["2", undefined, true],
    ];
    for (const [expected, next, swapped, after] of steps) {
      assert.equal(await writer.swapNote(name, expected, next), swapped, `swapping ${expected} for ${next}`);
      assert.equal((await reader.readNotes()).get(name), after);
    }
  }),
  test("loses no update to a contended note, which is how a rate limit holds", async (trial) => {
    const [first, second] = [await trial.open(), await trial.open()];
    const name = trial.name("counter");
    const takeSlots = async (driver: Driver): Promise<void> => {
      for (let taken = 0; taken < 10; ) {
        const seen = (await driver.readNotes()).get(name);
        if (await driver.swapNote(name, seen, String(Number(seen ?? 0) + 1))) taken++;
      }
    };
    await Promise.all([first, second, first, second].map(takeSlots));
    assert.equal((await first.readNotes()).get(name), "40");
  }),
];

async function finish(trial: Trial, driver: Driver, fields: Partial<HistoryEntry>): Promise<HistoryEntry> {
  const claim = await trial.start(driver);
  const entry = historyOf(claim.job, fields);
  await settle(driver, claim, "finish", claim.job, { history: entry });
  return entry;
}

function history(trial: Trial, driver: Driver, filter: Partial<HistoryFilter> = {}): Promise<HistoryEntry[]> {
  return collect(driver.history({ queues: trial.queues, ...filter }));
}
