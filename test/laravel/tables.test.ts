import { describe, expect, test } from "vitest";
import { asFailed } from "../../src/model/job.js";
import { testContract } from "../drivers/contract.js";
import {
  connect,
  DATABASES,
  emptyDatabase,
  job,
  list,
  open,
  query,
  SQLITE,
  settle,
  take,
  useServer,
} from "../drivers/database/databases.js";
import { example } from "../support/examples.js";
import { lacksLaravel, laravel } from "./laravel.js";

const FOO_JOB = "Acme\\Jobs\\FooJob";

for (const database of DATABASES) {
  describe.skipIf(database.missing || lacksLaravel(database.name))(`Laravel's own tables on ${database.name}`, () => {
    const server = useServer(async () => {
      const started = await database.start();
      await laravel(started.connection, "migrate");
      return started;
    });

    async function migrated() {
      const url = await emptyDatabase(server);
      const php = (...args) => laravel({ driver: "database", url }, ...args);
      await php("migrate");
      return { url, php, driver: await open(url) };
    }

    describe.concurrent("keep the driver contract", () => {
      const subject = { open: (settings) => connect(server.connection.url, settings) };
      testContract(
        subject,
        database.name === "PostgreSQL"
          ? ["countMailings", "drain", "identify"]
          : ["countMailings", "drain", "identify", "watchForJobs"],
      );
    });

    test("count attempts past what one byte holds, through retries and lost leases", async () => {
      const { url, driver } = await migrated();
      await driver.push([job({ attempts: 253 })]);
      const counts = [];
      for (const lost of [false, true, false, true, true, false]) {
        const [claim] = await take(driver);
        counts.push(claim.job.attempts);
        if (lost) await query(url, "UPDATE jobs SET reserved_at = reserved_at - 120");
        else await settle(driver, claim, "retry");
      }
      expect(counts).toEqual([254, 255, 256, 257, 258, 259]);
    });

    test("keep apart queues whose names differ only in case or accents", async () => {
      const { driver } = await migrated();
      const jobs = ["Default", "défault"].map((queue) => job({ queue }));
      await driver.push([...jobs, asFailed(job({ queue: "DEFAULT" }), "it broke", Date.now())]);
      expect([await take(driver), await list(driver), await driver.count(["default"])]).toEqual([[], [], []]);
      expect(await take(driver, 5, "défault")).toMatchObject([{ job: { id: jobs[1].id } }]);
    });

    test("keep Laravel's failed jobs out of jobq's reach", async () => {
      const { url, php, driver } = await migrated();
      const added = job({ taskName: FOO_JOB });
      await driver.push([added]);
      await php("fail");
      const before = await query(url, "SELECT * FROM failed_jobs");
      expect(before).toMatchObject([{ uuid: added.id }]);
      expect(await list(driver)).toEqual([]);
      expect(await driver.requeue([added.id], ["default"])).toEqual([]);
      await driver.push([asFailed(added, "it broke here too", Date.now())]);
      expect(await driver.remove([added.id], ["default"])).toEqual([added.id]);
      expect(await query(url, "SELECT * FROM failed_jobs")).toEqual(before);
    });

    test("keep the row of a PHP job that Laravel has held for longer than jobq's lease", async () => {
      const { url, php, driver } = await migrated();
      await php("push-invoice", "Ada");
      await php("reserve");
      await query(url, "UPDATE jobs SET reserved_at = reserved_at - 70");
      const before = await query(url, "SELECT * FROM jobs");
      const claims = await take(driver, 5);
      expect(claims).toHaveLength(1);
      await settle(driver, claims[0], "return");
      expect(await query(url, "SELECT * FROM jobs")).toEqual(before);
    });

    test("show when a job that Laravel delayed is due", async () => {
      const { url, php, driver } = await migrated();
      await php("push", FOO_JOB, "1", "3600");
      const [{ available_at }] = await query(url, "SELECT available_at FROM jobs");
      expect(await list(driver)).toMatchObject([{ state: "delayed", availableAt: available_at * 1000 }]);
    });

    if (database !== SQLITE)
      test("refuse a time that their column cannot hold", async () => {
        const { driver } = await migrated();
        const tooLate = job({ availableAt: Date.parse("2200-01-01") });
        await expect(driver.push([job(), tooLate])).rejects.toMatchObject({ code: "BAD_INPUT" });
        expect(await list(driver)).toEqual([]);
      });

    test("run jobs by due time once they have the index that the manual suggests", async () => {
      const { url, php, driver } = await migrated();
      for (const data of ["1", "2"]) await php("push", FOO_JOB, data);
      await query(url, "UPDATE jobs SET available_at = available_at - 60 WHERE id = 2");
      expect((await list(driver)).map(({ data }) => data)).toEqual(["1", "2"]);
      await query(url, example("docs/drivers/database.md", "index.sql"));
      expect((await take(await open(url), 2)).map(({ job }) => job.data)).toEqual(["2", "1"]);
    });

    test("lose no job while two PHP processes push and jobq claims", async () => {
      const { php, driver } = await migrated();
      let pushing = true;
      const pushes = Promise.all([1, 2].map(() => php("push-numbers", FOO_JOB, "150"))).finally(() => {
        pushing = false;
      });
      const ids = [];
      const drain = async () => {
        while (pushing || (await driver.count(["default"])).length > 0) {
          const claims = await take(driver, 10);
          ids.push(...claims.map(({ job }) => job.id));
          await driver.settle(claims.map((claim) => ({ claim, action: "finish", job: claim.job })));
        }
      };
      await Promise.all([pushes, drain()]);
      expect([ids.length, new Set(ids).size]).toEqual([300, 300]);
    });
  });
}
