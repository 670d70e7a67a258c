import { describe, expect, onTestFinished, test, vi } from "vitest";
import { asFailed } from "../../../src/model/job.js";
import { example } from "../../support/examples.js";
import { DATABASES, emptyDatabase, job, list, open, query, settle, take, useServer } from "./databases.js";

const HOUR = 3_600_000;

function shiftClock(by: number) {
  vi.setSystemTime(Date.now() + by);
  onTestFinished(() => void vi.useRealTimers());
}

for (const { name, missing, start } of DATABASES) {
  describe.skipIf(missing)(name, () => {
    const server = useServer(start);
    const fresh = async () => {
      const url = await emptyDatabase(server);
      const driver = await open(url);
      await driver.count(["default"]);
      return { url, driver };
    };
    const insert = (url, payload) => query(url, "INSERT INTO jobs (queue, payload) VALUES ('default', ?)", [payload]);

    test("creates the tables once when many workers start together", async () => {
      const url = await emptyDatabase(server);
      const drivers = await Promise.all(Array.from({ length: 8 }, () => open(url)));
      await Promise.all(drivers.map((driver) => driver.push([job()])));
      expect(await list(drivers[0])).toHaveLength(8);
    });

    test("creates the tables again after they were dropped", async () => {
      const { url, driver } = await fresh();
      await query(url, "DROP TABLE jobs");
      await expect(take(driver)).rejects.toMatchObject({ code: "UNAVAILABLE" });
      expect(await take(driver)).toEqual([]);
    });

    test("keeps apart the jobs, failures, keys and notes of two tables", async () => {
      const { url, driver } = await fresh();
      const other = await open(url, { table: "Other-Jobs" });
      await driver.push([job({ key: "once" }), asFailed(job(), "it broke", Date.now())]);
      await driver.swapNote("pause:default", undefined, "{}");
      expect(await list(other)).toEqual([]);
      expect((await other.readNotes()).size).toBe(0);
      expect(await other.push([job({ key: "once" })])).toMatchObject([{ added: true }]);
    });

    test("keeps NUL, emoji and SQL in ids, keys, errors and notes as text", async () => {
      const { driver } = await fresh();
      const odd = "a\0b 🙂 \ud800 '); DROP TABLE jobs; -- \\ ? $1";
      const queue = "🙂');--";
      await driver.push([job({ id: odd, key: odd, queue })]);
      const twins = [odd, `${odd} `, "a"].map((key) => job({ key }));
      expect((await driver.push(twins)).map(({ added }) => added)).toEqual([false, true, true]);
      const [claim] = await take(driver, 1, queue);
      await settle(driver, claim, "fail", asFailed(claim.job, odd, Date.now()));
      expect(await list(driver, { queues: [queue], ids: [odd] })).toMatchObject([{ errors: [{ message: odd }] }]);
      await driver.swapNote(odd, undefined, odd);
      expect(await driver.readNotes()).toEqual(new Map([[odd, odd]]));
    });

    test("gives a bare payload an id that lasts through a retry", async () => {
      const { url, driver } = await fresh();
      for (const _ of [1, 2]) await insert(url, '{"job":"Check","data":[]}');
      const [first, second] = await list(driver);
      expect(await driver.remove([second.id], ["default"])).toEqual([second.id]);
      await settle(driver, (await take(driver))[0], "retry");
      expect(await list(driver)).toMatchObject([{ id: first.id, attempts: 1, data: "[]" }]);
    });

    test("finds by id jobs that are far down the queue, whoever wrote them", async () => {
      const { url, driver } = await fresh();
      const failed = () => asFailed(job(), "it broke", Date.now());
      await driver.push(Array.from({ length: 60 }, (_, n) => (n % 2 ? job() : failed())));
      await insert(url, '{"job":"Check","data":"bare"}');
      await insert(url, '{"job":"Check","data":1,"uuid":"\\u00e9"}');
      const all = await list(driver);
      for (const { id } of [...all.slice(29, 32), all.at(-1)]) {
        expect(await driver.remove([id], ["default"])).toEqual([id]);
      }
      expect(await list(driver)).toHaveLength(58);
    });

    test("runs the row that the manual inserts, even with its time given in milliseconds", async () => {
      const { url, driver } = await fresh();
      await query(url, example("docs/drivers/database.md", "add.sql"));
      await query(url, `UPDATE jobs SET created_at = ${Date.now()}`);
      await settle(driver, (await take(driver))[0], "retry");
      expect(await take(driver)).toMatchObject([{ job: { taskName: "Generate Report", attempts: 2 } }]);
    });

    test("stores all of a large batch or none of it", async () => {
      const { driver } = await fresh();
      const jobs = Array.from({ length: 1200 }, (_, index) => job({ key: `key-${index}` }));
      await expect(driver.push([...jobs, job({ queue: null })])).rejects.toMatchObject({
        code: "SETTINGS",
        message: expect.stringMatching(/refused a statement .*(null.*queue|queue.*null)/i),
      });
      expect(await list(driver)).toEqual([]);
      expect((await driver.push(jobs)).filter(({ added }) => added)).toHaveLength(1200);
    });

    test("does not let a settled claim touch the job that was returned and claimed again", async () => {
      const { driver } = await fresh();
      await driver.push([job()]);
      const [old] = await take(driver);
      await settle(driver, old, "return");
      const [current] = await take(driver);
      expect([await settle(driver, old, "finish"), await settle(driver, current, "finish")]).toEqual([false, true]);
    });

    test("settles a claim whose renewal is under way", async () => {
      const { url, driver } = await fresh();
      await driver.push([job()]);
      const [claim] = await take(driver);
      // As if it had been claimed a while ago, so that the renewal changes the column.
      await query(url, "UPDATE jobs SET reserved_at = reserved_at - 5");
      claim.lease.reservedAt -= 5;
      expect(await Promise.all([driver.extend([claim]), settle(driver, claim, "finish")])).toEqual([[true], true]);
    });

    test("lists a job whose lease ran out behind those that are due", async () => {
      const { url, driver } = await fresh();
      const [lost, waiting] = [job(), job()];
      await driver.push([lost, waiting]);
      await take(driver);
      await query(url, "UPDATE jobs SET reserved_at = reserved_at - 120");
      expect((await list(driver)).map(({ id, state }) => [id, state])).toEqual([
        [waiting.id, "pending"],
        [lost.id, "pending"],
      ]);
    });

    test.each([HOUR, -HOUR])("times leases and delays by the server when this clock is off by %i ms", async (skew) => {
      const { driver } = await fresh();
      await driver.push([job()]);
      await take(driver);
      shiftClock(skew);
      const due = job();
      await driver.push([job({ availableAt: Date.now() + 60_000 }), due]);
      expect((await take(driver, 5)).map((claim) => claim.job.id)).toEqual([due.id]);
    });

    test("stores a named time as it is when this clock is fast", async () => {
      const { url, driver } = await fresh();
      const second = Math.round((Date.now() + HOUR) / 1000);
      shiftClock(2 * HOUR);
      await driver.push([job({ availableAt: second * 1000 })]);
      expect(await query(url, "SELECT available_at FROM jobs")).toEqual([{ available_at: second }]);
    });

    test("rounds a delay up to the next second", async () => {
      const { url, driver } = await fresh();
      await driver.push([job({ availableAt: 2_000_000_000_001 }), job({ availableAt: 2_000_000_000_000 })]);
      expect(await query(url, "SELECT available_at FROM jobs ORDER BY id")).toEqual([
        { available_at: 2_000_000_001 },
        { available_at: 2_000_000_000 },
      ]);
    });

    test("frees in time the key of a job that another program ran, and never that of a stored job", async () => {
      const { url, driver } = await fresh();
      await driver.push([job({ key: "stored" }), ...["ran", "forgotten"].map((key) => job({ key, queue: "php" }))]);
      await query(url, "DELETE FROM jobs WHERE queue = 'php'");
      const added = async (key) => (await driver.push([job({ key })]))[0].added;
      expect(await added("ran")).toBe(false);
      await query(url, "UPDATE jobq_keys SET kept_until = ?", [Date.now() - HOUR]);
      expect([await added("ran"), await added("stored")]).toEqual([true, false]);
      await driver.tidy();
      expect(await query(url, "SELECT name FROM jobq_keys")).toHaveLength(2);
      expect(await added("stored")).toBe(false);
    });

    test("reads a history of many pages whole, even when its jobs finished at one time", async () => {
      const { driver } = await fresh();
      const now = Date.now();
      const entries = Array.from({ length: 1300 }, (_, n) => ({ ...job(), finishedAt: now + Math.floor(n / 700) }));
      await driver.record(entries.map((history) => ({ history })));
      const read = [];
      for await (const { id } of driver.history({ queues: ["default"] })) read.push(id);
      expect(read).toEqual(entries.map(({ id }) => id).reverse());
    });
  });
}
