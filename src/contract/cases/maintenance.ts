// Clock repair, tidying and purging touch only their own records.

import assert from "node:assert/strict";
import { type BlockRow, NEVER } from "../../model/blocks.js";
import { capabilitiesOf } from "../../model/capabilities.js";
import type { Driver } from "../../model/driver.js";
import type { KeptKey } from "../../model/history.js";
import { DAY, HOUR, SECOND } from "../../util/duration.js";
import {
  assertSame,
  assertTaken,
  type Case,
  type CaseContext,
  collect,
  historyOf,
  settle,
  test,
} from "../case-context.js";

const LIFETIME = 30 * DAY;

export const maintenanceCases: Case[] = (["clockWasSetBack", "tidy", "purge"] as const).map((method) =>
  test(`changes no block, link secret, key with its own lifetime or record of another app in ${method}()`, {
    method,
  }, async (context) => {
    const [driver, neighbour] = [await context.open(), await context.openAs("neighbour")];
    const checks = [
      await storeRecords(context, driver, context.queue),
      await storeRecords(context, neighbour, context.name("neighbour")),
    ];
    await driver[method]?.(context.queues);
    for (const check of checks) await check();
  }),
);

/**
 * Stores each kind of record that the driver supports, for the app with this main queue. Returns a function that checks
 * that those records are intact.
 */
async function storeRecords(context: CaseContext, driver: Driver, queue: string): Promise<() => Promise<void>> {
  const queues = [queue];
  // Some backends count in whole seconds.
  const until = Math.ceil((Date.now() + LIFETIME) / SECOND) * SECOND;

  const blocks: BlockRow[] = [
    { name: `${queue} dead`, text: "dead", until },
    { name: `${queue} unsubscribed`, text: "unsubscribed", until: NEVER },
    { name: `secret ${queue}`, text: "0123456789abcdef", until: NEVER },
  ];
  await driver.blockStore?.(queue)?.put(blocks);

  const timedKey = capabilitiesOf(driver).keepsTimedKeys ? { name: `${queue} timed`, until } : undefined;
  const done = context.job({ queue, timedKey });
  await driver.push([done]);
  const [claim] = await context.take(driver, 1, queues);
  assert.ok(claim);
  const entry = historyOf(done, { key: timedKey?.name });
  await settle(driver, claim, "finish", claim.job, { history: entry });

  const failed = context.failedJob({ queue, key: `${queue} failed` });
  await driver.push([failed, context.job({ queue, availableAt: Date.now() + HOUR })]);
  const states = context.can("reachWaitingJobs") ? undefined : (["failed"] as const);
  const jobs = await context.list(driver, { queues, states });

  const [note, text] = [`for ${queue} hold:check`, JSON.stringify({ until })];
  await driver.swapNote(note, undefined, text);

  return async () => {
    for (const row of blocks) {
      const found = await driver.blockStore?.(queue)?.find([row.name]);
      if (found) assert.deepEqual(found, [row]);
    }
    if (timedKey) await assertKept(context, driver, queue, { ...timedKey, id: done.id });
    await assertTaken(context, driver, `${queue} failed`, failed.id, queue);
    assertSame(await context.list(driver, { queues, states }), jobs);
    assertSame(await collect(driver.history({ queues })), [entry]);
    assert.equal((await driver.readNotes()).get(note), text);
  };
}

/** Only a driver that lists its kept keys can show when one ends. */
async function assertKept(
  context: CaseContext,
  driver: Driver,
  queue: string,
  { name, id, until }: KeptKey,
): Promise<void> {
  await assertTaken(context, driver, name, id, queue);
  if (!driver.keptKeys) return;
  const kept = await collect(driver.keptKeys([queue]));
  assert.equal(kept.find((key) => key.name === name)?.until, until, "a key with its own lifetime has another end");
}
