// Keys, history and notes, and the optional methods behind `status`, `doctor` and the repair after a fast clock.

import assert from "node:assert/strict";
import type { BlockRow } from "../../model/blocks.js";
import type { Driver, HistoryFilter } from "../../model/driver.js";
import { DONE_KEY_TTL_MS, type HistoryEntry, type KeptKey } from "../../model/history.js";
import { asFailed } from "../../model/job.js";
import { HOUR, MINUTE } from "../../util/duration.js";
import {
  assertFree,
  assertSame,
  assertTaken,
  type Case,
  type CaseContext,
  collect,
  historyOf,
  idsOf,
  KEEP_HISTORY,
  settle,
  test,
} from "../case-context.js";

export const ledgerCases: Case[] = [
  test("stores one job for a key, within a batch and across queues", async (context) => {
    const driver = await context.open();
    const key = context.name("key");
    const [first, other] = [context.job({ key }), context.job({ key: key.toUpperCase() })];
    const elsewhere = context.job({ key, queue: await context.createQueue("other") });
    assertSame(await driver.push([first, context.job({ key }), other]), [
      { id: first.id, added: true },
      { id: first.id, added: false },
      { id: other.id, added: true },
    ]);
    assertSame(await driver.push([elsewhere]), [{ id: first.id, added: false }]);
    await context.assertCounts(driver, { pending: 2 });
  }),
  test("lets one of many racing pushes take a key", async (context) => {
    const [first, second] = [await context.open(), await context.open()];
    const racers = context.jobs(10, { key: context.name("key") });
    const results = (await Promise.all(racers.map((job, at) => (at % 2 ? first : second).push([job])))).flat();
    assert.equal(results.filter(({ added }) => added).length, 1);
    assert.deepEqual([...new Set(idsOf(results))], [(await context.takeOne(first)).job.id]);
    await context.assertNoneDue(first);
  }),
  test("holds a key while its job runs or is failed, and frees it with the job", async (context) => {
    const driver = await context.open();
    const key = context.name("key");
    const claim = await context.start(driver, { key });
    await assertTaken(context, driver, key, claim.job.id);
    await settle(driver, claim, "fail", asFailed(claim.job, "it broke", Date.now()));
    await driver.tidy?.();
    await assertTaken(context, driver, key, claim.job.id);
    await driver.remove([claim.job.id], context.queues);
    await assertFree(context, driver, key);
    await settle(driver, await context.takeOne(driver), "finish");
    await assertFree(context, driver, key);
  }),
  test("holds a finished job's key for as long as its receipt says", async (context) => {
    const driver = await context.open();
    const finish = async (name: string, until: number): Promise<string> => {
      const claim = await context.start(driver, { key: name });
      await settle(driver, claim, "finish", claim.job, { key: { name, id: claim.job.id, until } });
      return claim.job.id;
    };
    const [kept, lapsed] = [context.name("kept"), context.name("lapsed")];
    const id = await finish(kept, Date.now() + HOUR);
    await finish(lapsed, Date.now() - MINUTE);
    await assertFree(context, driver, lapsed);
    await driver.tidy?.();
    await assertTaken(context, await context.open(), kept, id);
  }),

  test("keeps history newest first, and filters it by queue, time and id", async (context) => {
    const driver = await context.open();
    const delivery = {
      recipients: ["ada@example.com"],
      deliveries: [{ address: "ada@example.com", state: "sent" as const }],
      messageId: "<1@example.com>",
      reply: "250 OK",
    };
    const oldest = await finish(context, driver, { finishedAt: Date.now() - 2 * MINUTE, ...delivery });
    const middle = await finish(context, driver, { finishedAt: Date.now() - MINUTE });
    const claim = await context.start(driver);
    const failed = asFailed(claim.job, "it broke", Date.now());
    const newest = historyOf(failed, { state: "failed", errors: failed.errors });
    await settle(driver, claim, "fail", failed, { history: newest });

    const reader = await context.open();
    assertSame(await history(context, reader), [newest, middle, oldest]);
    assertSame(await history(context, reader, { since: middle.finishedAt }), [newest, middle]);
    assertSame(await history(context, reader, { id: oldest.id }), [oldest]);
    assertSame(await history(context, reader, { queues: [await context.createQueue("other")] }), []);
  }),
  test("forgets history that is older than keepHistory", async (context) => {
    const driver = await context.open();
    await finish(context, driver, { finishedAt: Date.now() - 10 * KEEP_HISTORY });
    const recent = await finish(context, driver, { finishedAt: Date.now() - KEEP_HISTORY / 2 });
    await driver.tidy?.();
    assertSame(await history(context, driver), [recent]);
  }),
  test("tidies away no stored job, and no key that is still taken", { method: "tidy" }, async (context) => {
    const driver = await context.open();
    const key = context.name("key");
    const old = context.failedJob({ key, createdAt: Date.now() - 10 * KEEP_HISTORY });
    await driver.push([old, context.job()]);
    await driver.tidy?.();
    await context.assertCounts(driver, { pending: 1, failed: 1 });
    await assertTaken(context, driver, key, old.id);
  }),
  test("amends an entry in its place, and loses no amendment to another", {
    method: "amendHistory",
  }, async (context) => {
    const [first, second] = [await context.open(), await context.open()];
    const earlier = await finish(context, first, { finishedAt: Date.now() - MINUTE });
    const later = await finish(context, first, {});
    const amend = (driver: Driver, fields: Partial<HistoryEntry>): Promise<void> | undefined =>
      driver.amendHistory?.({ queues: context.queues }, (entry) =>
        entry.id === earlier.id ? { ...entry, ...fields } : undefined,
      );
    await Promise.all([amend(first, { reply: "bounced" }), amend(second, { subject: "Grüße" })]);
    assertSame(await history(context, second), [later, { ...earlier, reply: "bounced", subject: "Grüße" }]);
  }),
  test("loses no job, key or history to a purge", { method: "purge" }, async (context) => {
    const driver = await context.open();
    const name = context.name("key");
    const done = await context.start(driver, { key: name });
    const entry = historyOf(done.job, {});
    const key = { name, id: done.job.id, until: Date.now() + HOUR };
    await settle(driver, done, "finish", done.job, { history: entry, key });
    await driver.push([context.job()]);
    await driver.purge?.();
    await context.assertCounts(driver, { pending: 1 });
    assertSame(await history(context, driver), [entry]);
    await assertTaken(context, driver, name, done.job.id);
  }),
  test("keeps receipts for jobs stored elsewhere, as a broker's ledger", { method: "record" }, async (context) => {
    const driver = await context.open();
    const name = context.name("key");
    const [done, successor] = [context.job(), context.job({ key: name })];
    const entry = historyOf(done);
    await driver.record?.([{ history: entry, key: { name, id: done.id, until: Date.now() + HOUR } }]);
    assertSame(await history(context, driver), [entry]);
    await assertTaken(context, driver, name, done.id);
    await driver.record?.([{ key: { name, id: successor.id, until: Date.now() + HOUR } }]);
    await assertTaken(context, driver, name, successor.id);
    assertSame(await driver.push([successor]), [{ id: successor.id, added: true }]);
  }),
  test("lists the keys that are kept, with their queues and times", { method: "keptKeys" }, async (context) => {
    const driver = await context.open();
    const finish = async (name: string, until: number): Promise<KeptKey> => {
      const claim = await context.start(driver, { key: name });
      const key = { name, id: claim.job.id, queue: claim.job.queue, until };
      await settle(driver, claim, "finish", claim.job, { key });
      return key;
    };
    const kept = await finish(context.name("kept é"), Date.now() + HOUR);
    const lapsed = await finish(context.name("lapsed"), Date.now() - MINUTE);
    const listed: KeptKey[] = [];
    for await (const key of (await context.open()).keptKeys?.(context.queues) ?? [])
      if (key.name === kept.name || key.name === lapsed.name) listed.push(key);
    assertSame(listed, [kept]);
  }),
  test("swaps a note only when it is as expected", async (context) => {
    const [writer, reader] = [await context.open(), await context.open()];
    const name = context.name("hold:acme\\send émail");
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
  test("loses no update to a contended note, which is how a rate limit holds", async (context) => {
    const [first, second] = [await context.open(), await context.open()];
    const name = context.name("counter");
    const takeSlots = async (driver: Driver): Promise<void> => {
      for (let taken = 0; taken < 10; ) {
        const seen = (await driver.readNotes()).get(name);
        if (await driver.swapNote(name, seen, String(Number(seen ?? 0) + 1))) taken++;
      }
    };
    await Promise.all([first, second, first, second].map(takeSlots));
    assert.equal((await first.readNotes()).get(name), "40");
  }),

  test("counts the stored jobs of each mailing by state", { method: "countMailings" }, async (context) => {
    const driver = await context.open();
    const mailing = context.name("mailing");
    const createdAt = Date.now() - HOUR;
    await context.start(driver, { mailing, createdAt });
    await driver.push([...context.jobs(2, { mailing }), context.failedJob({ mailing }), context.job()]);
    await driver.push([context.job({ mailing, queue: await context.createQueue("other") })]);
    assertSame(await driver.countMailings?.(context.queues), [
      { mailing, createdAt, pending: 2, delayed: 0, running: 1, failed: 1 },
    ]);
  }),
  test("keeps the rows of a block list, for every process", { method: "blockStore" }, async (context) => {
    const queue = context.name("blocks");
    const [writer, reader] = [(await context.open()).blockStore?.(queue), (await context.open()).blockStore?.(queue)];
    const row = (name: string, text: string): BlockRow => ({
      name: context.name(name),
      text,
      until: 253_402_300_799_000,
    });
    const [old, kept, gone] = [row("kept", "old"), row("kept", 'Zoë "\\ 😀'), row("gone", "gone")];
    assert.deepEqual(await reader?.find([kept.name]), []);
    await writer?.put([old, gone]);
    await writer?.put([kept]);
    assert.deepEqual(await reader?.find([gone.name]), [gone]);
    await writer?.remove([gone.name]);
    assert.deepEqual(await reader?.find([kept.name, gone.name]), [kept]);
    const names = [kept.name, gone.name];
    assert.deepEqual(
      (await reader?.all())?.filter(({ name }) => names.includes(name)),
      [kept],
    );
  }),
  test("finds a queue that another process added to, even a delayed job", { method: "findQueues" }, async (context) => {
    const [due, delayed] = [await context.createQueue("due"), await context.createQueue("delayed")];
    const producer = await context.open();
    await producer.push([context.job({ queue: due })]);
    await producer.push([context.job({ queue: delayed, availableAt: Date.now() + HOUR })]);
    const found = ((await (await context.open()).findQueues?.()) ?? []).map(({ queue }) => queue);
    assert.deepEqual(found.filter((queue) => queue === due || queue === delayed).sort(), [delayed, due]);
  }),
  test("gives each risk a state, a detail and a cure, and changes no job", { method: "findRisks" }, async (context) => {
    const driver = await context.open();
    await driver.push([context.job()]);
    for (const { state, detail, cure } of (await driver.findRisks?.(context.queues)) ?? [])
      assert.ok(["warning", "failed"].includes(state) && detail && cure, `an incomplete risk: ${detail}`);
    await context.assertCounts(driver, { pending: 1 });
    assert.equal((await context.takeOne(driver)).job.attempts, 1);
  }),
  test("keeps leases, delays and keys that were dated rightly, when the clock was set back", {
    method: "clockWasSetBack",
  }, async (context) => {
    const driver = await context.open();
    const name = context.name("key");
    const done = await context.start(driver, { key: name });
    await settle(driver, done, "finish", done.job, {
      key: { name, id: done.job.id, until: Date.now() + DONE_KEY_TTL_MS },
    });
    const running = await context.start(driver);
    await driver.push([context.job({ availableAt: Date.now() + HOUR })]);
    await (await context.open()).clockWasSetBack?.(context.queues);
    await context.assertCounts(driver, { running: 1, delayed: 1 });
    assert.deepEqual(await driver.extend([running]), [true]);
    await assertTaken(context, driver, name, done.job.id);
  }),
];

async function finish(context: CaseContext, driver: Driver, fields: Partial<HistoryEntry>): Promise<HistoryEntry> {
  const claim = await context.start(driver);
  const entry = historyOf(claim.job, fields);
  await settle(driver, claim, "finish", claim.job, { history: entry });
  return entry;
}

function history(context: CaseContext, driver: Driver, filter: Partial<HistoryFilter> = {}): Promise<HistoryEntry[]> {
  return collect(driver.history({ queues: context.queues, ...filter }));
}
