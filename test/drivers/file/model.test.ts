import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { FileDriver } from "../../../src/drivers/file/driver.js";
import { temporaryFolder } from "../../support/home.js";

const FAR = Date.UTC(2100, 0);
const SETTINGS = { retryAfter: 60_000, keepHistory: 60_000 };

const side = fc.nat(1);
const step = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({
      do: fc.constant("push"),
      side,
      queue: fc.constantFrom("default", "bulk", "other"),
      delayed: fc.boolean(),
      large: fc.nat(9).map((n) => n === 0),
    }),
  },
  {
    weight: 3,
    arbitrary: fc.record({
      do: fc.constant("claim"),
      side,
      limit: fc.integer({ min: 1, max: 3 }),
      queues: fc.constantFrom(undefined, undefined, ["bulk", "other"], ["default"]),
    }),
  },
  {
    weight: 3,
    arbitrary: fc.record({
      do: fc.constant("settle"),
      pick: fc.nat(),
      action: fc.constantFrom("finish", "retry", "hold", "fail", "return"),
    }),
  },
  fc.record({ do: fc.constantFrom("remove", "requeue"), side, pick: fc.nat() }),
  fc.record({ do: fc.constantFrom("tidy", "reopen", "editByHand"), side }),
  fc.record({ do: fc.constant("pasteOldEntry"), pick: fc.nat() }),
);

/** Two drivers on one file, beside the whole of what they should do: an array. */
class Trial {
  jobs = [];
  serial = 0;
  /** By id, the entry of each job that was pushed. */
  oldEntries = new Map();

  constructor(readonly path) {
    this.drivers = [new FileDriver(path, SETTINGS), new FileDriver(path, SETTINGS)];
  }

  async push({ side, queue, delayed, large }) {
    const id = `job${this.serial++}`;
    const data = JSON.stringify(large ? "x".repeat(600_000) : id);
    await this.drivers[side].push([
      { id, taskName: "Task", data, queue, attempts: 0, createdAt: FAR, availableAt: delayed ? FAR : undefined },
    ]);
    this.oldEntries.set(id, {
      id,
      taskName: "Task",
      taskData: JSON.parse(data),
      queue,
      attempts: 0,
      createdAt: FAR / 1000,
    });
    this.jobs.push({ id, queue, data, attempts: 0, state: delayed ? "delayed" : "pending" });
  }

  async claim({ side, limit, queues }) {
    const pending = this.jobs.filter(({ state, queue }) => state === "pending" && (queues?.includes(queue) ?? true));
    const priority = ({ queue }) => queues?.indexOf(queue) ?? Number(queue === "bulk");
    const expected = pending.sort((a, b) => priority(a) - priority(b)).slice(0, limit);
    const claims = await this.drivers[side].claim({ queues, limit });
    expect(claims.map(({ job }) => job.id)).toEqual(expected.map(({ id }) => id));
    for (const [index, job] of expected.entries())
      Object.assign(job, { state: "running", attempts: job.attempts + 1, side, claim: claims[index] });
  }

  async settle({ pick, action }) {
    const running = this.jobs.filter(({ state }) => state === "running");
    const job = running[pick % running.length];
    if (!job) return;
    if (action === "hold" || action === "return") job.attempts--;
    const changes = { retry: { retryAt: FAR }, hold: { retryAt: FAR }, fail: { failedAt: FAR } }[action];
    const settlement = { claim: job.claim, action, job: { ...job.claim.job, attempts: job.attempts, ...changes } };
    expect(await this.drivers[job.side].settle([settlement])).toEqual([true]);
    job.state = { retry: "delayed", fail: "failed" }[action] ?? "pending";
    if (action === "finish") this.jobs = this.jobs.filter((other) => other !== job);
  }

  async remove({ side, pick }) {
    const job = await this.edit("remove", side, pick);
    this.jobs = this.jobs.filter((other) => other !== job);
  }

  async requeue({ side, pick }) {
    const job = await this.edit("requeue", side, pick);
    if (job) Object.assign(job, { attempts: job.state === "failed" ? 0 : job.attempts, state: "pending" });
  }

  async edit(operation, side, pick) {
    const job = this.jobs[pick % this.jobs.length];
    const resting = job && job.state !== "running" ? job : undefined;
    expect(await this.drivers[side][operation]([job?.id ?? "none"], undefined)).toEqual(resting ? [job.id] : []);
    return resting;
  }

  tidy({ side }) {
    return this.drivers[side].tidy();
  }

  async reopen({ side }) {
    const abandoned = this.jobs.filter((job) => job.state === "running" && job.side === side);
    await this.drivers[side].close();
    this.drivers[side] = new FileDriver(this.path, SETTINGS);
    // The order among the jobs of one recovery is not promised.
    const order = (await this.listed(1 - side)).map(({ id }) => id);
    abandoned.sort((a, b) => order.indexOf(a.id) - order.indexOf(b.id));
    this.jobs = [
      ...this.jobs.filter((job) => !abandoned.includes(job)),
      ...abandoned.map((job) => ({ ...job, state: "pending" })),
    ];
  }

  /** Puts an entry first in jobs.json, whatever the journal holds at the time. */
  editByHand() {
    const entry = { id: `job${this.serial++}`, taskName: "Task", taskData: [] };
    writeFileSync(this.path, JSON.stringify([entry, ...JSON.parse(readFileSync(this.path, "utf8"))]));
    this.jobs.unshift({ id: entry.id, queue: "default", data: "[]", attempts: 0, state: "pending" });
  }

  /** Puts back an entry that has left the file, as an editor's old copy does. */
  async pasteOldEntry({ pick }) {
    // After a checkpoint the journal no longer drops the entry.
    await this.drivers[0].amendHistory({ queues: undefined }, () => undefined);
    const gone = [...this.oldEntries.values()].filter(({ id }) => !this.jobs.some((job) => job.id === id));
    const entry = gone[pick % gone.length];
    if (!entry) return;
    writeFileSync(this.path, JSON.stringify([entry, ...JSON.parse(readFileSync(this.path, "utf8"))]));
    const { id, queue, attempts, taskData } = entry;
    this.jobs.unshift({ id, queue, attempts, data: JSON.stringify(taskData), state: "failed" });
    await this.listed(0);
  }

  async listed(side) {
    const jobs = [];
    for await (const { job, state } of this.drivers[side].list({ queues: undefined })) jobs.push({ ...job, state });
    return jobs;
  }
}

const summary = (jobs) =>
  jobs.map(({ id, queue, state, attempts, data }) => `${id} ${queue} ${state} ${attempts} ${data.length}`).sort();

test("two drivers on one file behave as one array, through checkpoints, reopening and hand edits", async () => {
  const folder = temporaryFolder();
  await fc.assert(
    fc.asyncProperty(fc.array(step, { minLength: 10, maxLength: 50 }), async (steps) => {
      const path = join(mkdtempSync(join(folder, "run-")), "jobs.json");
      writeFileSync(path, "[]");
      const trial = new Trial(path);
      for (const next of steps) await trial[next.do](next);
      for (const side of [0, 1]) expect(summary(await trial.listed(side))).toEqual(summary(trial.jobs));
      // No step deletes by hand.
      expect(await trial.drivers[0].readNotes()).toEqual(new Map());
      for (const driver of trial.drivers) await driver.close();
      expect(
        JSON.parse(readFileSync(path, "utf8"))
          .map(({ id }) => id)
          .sort(),
      ).toEqual(trial.jobs.map(({ id }) => id).sort());
    }),
    { seed: 20270101, numRuns: 60 },
  );
});
