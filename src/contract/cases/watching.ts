import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";
import { SECOND } from "../../util/duration.js";
import { type Case, eventually, idsOf, test } from "../trial.js";

/** How long to listen for a call that must not come. */
const SILENCE = SECOND / 2;

export const watchCases: Case[] = [
  test("wakes a watching worker for each job that is added, until it stops", {
    method: "watchForJobs",
  }, async (trial) => {
    const [worker, producer] = [await trial.open(), await trial.open()];
    await trial.assertNoneDue(worker);
    let wakes = 0;
    const watch = worker.watchForJobs?.(trial.queues, () => wakes++);
    try {
      await eventually(async () =>
        assert.ok(wakes > 0 && watch?.isListening === true, "no wake-up came when the driver began to listen"),
      );
      for (const job of trial.jobs(2)) {
        await pause(SILENCE);
        const before = wakes;
        await producer.push([job]);
        await eventually(async () => assert.ok(wakes > before, "no wake-up came for a new job"));
        assert.deepEqual(idsOf([await trial.takeOne(worker)]), [job.id]);
      }
    } finally {
      watch?.stop();
    }
    const before = wakes;
    await producer.push([trial.job()]);
    await pause(SILENCE);
    assert.equal(wakes, before, "a wake-up came after the stop");
  }),
];
