// `add --key K --replace`: the new job takes the place of the one that has its key.

import { setTimeout as pause } from "node:timers/promises";
import { reattachFrom } from "../../codec/attachments.js";
import type { PushOptions, PushResult } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import { type JobRecord, withEvent } from "../../model/job.js";
import { SECOND } from "../../util/duration.js";
import { UnsupportedError, unlessUnsupported } from "../../util/errors.js";
import { removalOf } from "../../worker/verdict.js";
import type { StoreResult } from "../add/draft.js";
import type { Connection } from "../connection/connection.js";
import { editScope } from "./edit.js";
import { swapJob } from "./swap.js";

/** Enough for a mail that is on its way out. A job that runs for longer is left alone, and the caller is told. */
const MAX_WAIT_MS = 10 * SECOND;
const POLL_MS = 200;

/** `results` are those of a plain push of `jobs`. Each job that it left out now goes in, unless the job with its key is running. */
export async function replaceHolders(
  connection: Connection,
  jobs: readonly JobRecord[],
  results: readonly PushResult[],
  { attachments }: PushOptions,
): Promise<StoreResult[]> {
  // The jobs share one wait, however many of them meet a running job.
  const budget = { left: MAX_WAIT_MS };
  const final: StoreResult[] = [];
  for (const [index, result] of results.entries()) {
    const job = jobs[index] as JobRecord;
    final.push(
      result.added ? result : await replaceHolder(connection, reattachFrom(attachments, job), result.id, budget),
    );
  }
  return final;
}

async function replaceHolder(
  connection: Connection,
  job: JobRecord,
  firstHolder: string,
  budget: { left: number },
): Promise<StoreResult> {
  const driver = await connection.driver();
  let { queues } = await editScope(connection, job.queue);
  for (let holder = firstHolder; ; ) {
    let history: HistoryEntry | undefined;
    const swapped = await swapJob({ driver, queues }, holder, (old) => {
      history = removalOf(old, connection.tasks.find(old.taskName), Date.now(), "replaced");
      return withEvent(
        { ...job, id: holder, key: old.key, timedKey: old.timedKey },
        { at: Date.now(), event: "replaced" },
      );
    });
    if (typeof swapped === "object") {
      // The new job starts afresh, so those who have the old mail would drop off the record.
      // A driver that cannot keep that entry still replaces the job.
      if (history?.delivered) await unlessUnsupported(driver.record([{ history }]));
      return { id: holder, added: true, replaced: true };
    }
    if (swapped === "running") {
      if (budget.left <= 0) return { id: holder, added: false };
      budget.left -= POLL_MS;
      await pause(POLL_MS);
      continue;
    }
    // A key is shared by all the queues of a server, so its job may still be waiting in another.
    const found = queues ? await driver.findQueues() : [];
    const further = found.map(({ queue }) => queue).filter((queue) => !queues?.includes(queue));
    if (further.length > 0) {
      queues = [...(queues ?? []), ...further];
      continue;
    }
    const [result] = (await driver.push([job], { takeKeyFrom: holder })) as [PushResult];
    if (result.added) return result;
    if (result.id === holder)
      throw new UnsupportedError("this connection's driver cannot free a finished job's key", "Nothing was queued.");
    holder = result.id;
  }
}
