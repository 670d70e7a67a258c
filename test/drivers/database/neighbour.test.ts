import { chmodSync } from "node:fs";
import Sqlite from "libsql";
import { describe, expect, onTestFinished, test } from "vitest";
import { asFailed } from "../../../src/model/job.js";
import { makeHome, modeOf } from "../../support/home.js";
import {
  DATABASES,
  emptyDatabase,
  job,
  list,
  open,
  POSTGRES,
  query,
  SQLITE,
  settle,
  take,
  useServer,
} from "./databases.js";

const failed = () => asFailed(job(), "it broke", Date.now());
const idsOf = (jobs) => jobs.map(({ id }) => id);
const LARAVELS_ROW = `INSERT INTO failed_jobs (uuid, connection, queue, payload, exception) VALUES ('u', 'database', 'default', '{}', 'e')`;

for (const database of DATABASES) {
  describe.skipIf(database.missing)(`beside Laravel on ${database.name}`, () => {
    const server = useServer(database.start);

    /** The tables as jobq 0.1.0 had them, with one failed job of Laravel's. */
    async function shared(count = 2) {
      const url = await emptyDatabase(server);
      const old = await open(url, { failedTable: "failed_jobs" });
      const jobs = Array.from({ length: count }, failed);
      await old.push(jobs);
      await query(url, LARAVELS_ROW);
      const left = async () => (await query(url, "SELECT connection FROM failed_jobs")).map((row) => row.connection);
      return { url, old, jobs, left };
    }

    test("failed jobs leave failed_jobs once each and in order, when several processes start together", async () => {
      const { url, jobs, left } = await shared(1100);
      const drivers = await Promise.all([1, 2, 3].map(() => open(url)));
      for (const listed of await Promise.all(drivers.map((driver) => list(driver))))
        expect(idsOf(listed)).toEqual(idsOf(jobs));
      expect(await left()).toEqual(["database"]);
    });

    test("a job that the old version fails after the upgrade follows, and another table's jobs stay", async () => {
      const { url, old, jobs, left } = await shared();
      await (await open(url, { table: "mail", failedTable: "failed_jobs" })).push([failed()]);
      await list(await open(url));
      const late = failed();
      await old.push([late]);
      expect(idsOf(await list(await open(url)))).toEqual(idsOf([...jobs, late]));
      expect((await left()).sort()).toEqual(["database", "jobq:mail"]);
    });

    test("a connection that names its failedTable moves nothing, and is warned if that is Laravel's", async () => {
      const { url, old, jobs, left } = await shared();
      expect(await list(await open(url, { failedTable: "mine" }))).toEqual([]);
      expect(idsOf(await list(old))).toEqual(idsOf(jobs));
      expect(await left()).toHaveLength(3);
      expect(await old.findRisks(["default"])).toContainEqual(
        expect.objectContaining({ cure: expect.stringContaining("failedTable") }),
      );
    });

    if (database !== SQLITE) {
      async function account(url, name, tables) {
        const who = database === POSTGRES ? name : `${name}@'127.0.0.1'`;
        await query(url, `CREATE USER ${who} ${database === POSTGRES ? "PASSWORD" : "IDENTIFIED BY"} 'secret'`);
        if (database === POSTGRES) await query(url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC");
        if (database === POSTGRES) await query(url, `GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO ${who}`);
        for (const table of ["jobs", "jobq_history", "jobq_keys", "jobq_notes", ...tables])
          await query(url, `GRANT SELECT, INSERT, UPDATE, DELETE ON ${table} TO ${who}`);
        return open(Object.assign(new URL(url), { username: name, password: "secret" }).href);
      }

      test("an account that cannot create the new table goes on with failed_jobs, and is told the cure", async () => {
        const { url, jobs } = await shared();
        const limited = await account(url, "upgraded", ["failed_jobs"]);
        await limited.push([job()]);
        const [claim] = await take(limited);
        await settle(limited, claim, "fail", asFailed(claim.job, "it broke", Date.now()));
        expect(idsOf(await list(limited))).toEqual(idsOf([...jobs, claim.job]));
        expect(await limited.findRisks(["default"])).toContainEqual(
          expect.objectContaining({ cure: expect.stringContaining("may create tables") }),
        );
      });

      test("an account needs no right to Laravel's failed_jobs", async () => {
        const { url, jobs } = await shared();
        await list(await open(url));
        expect(idsOf(await list(await account(url, "narrow", ["jobq_failed"])))).toEqual(idsOf(jobs));
      });
    }

    test("a claim passes over a PHP job that Laravel may be running, and recovers one of the worker's own", async () => {
      const url = await emptyDatabase(server);
      const driver = await open(url);
      const [theirs, own] = [job({ taskName: "Acme\\Slow" }), job({ taskName: "Acme\\Own" })];
      await driver.push([theirs, own]);
      await query(url, `UPDATE jobs SET attempts = 1, reserved_at = ${Math.floor(Date.now() / 1000) - 70}`);
      const [row] = await query(url, "SELECT * FROM jobs ORDER BY id");
      const request = { queues: ["default"], limit: 1, hasTask: (name) => name === own.taskName };
      expect(await driver.claim(request)).toMatchObject([{ job: { id: own.id, attempts: 2 } }]);
      expect(await driver.claim(request)).toEqual([]);
      expect((await query(url, "SELECT * FROM jobs ORDER BY id"))[0]).toEqual(row);
    });

    test("a PHP job that has been reserved for longer than jobq's lease is still running, for 12 hours", async () => {
      const url = await emptyDatabase(server);
      const driver = await open(url);
      const slow = job({ taskName: "Acme\\Jobs\\Slow" });
      await driver.push([slow, job()]);
      const reserve = (ago) =>
        query(url, `UPDATE jobs SET attempts = 1, reserved_at = ${Math.floor(Date.now() / 1000) - ago}`);
      await reserve(70);
      expect(await list(driver, { states: ["running"] })).toMatchObject([{ id: slow.id }]);
      expect(await list(driver, { states: ["pending"] })).toMatchObject([{ taskName: "Check" }]);
      expect(await driver.count(["default"])).toMatchObject([{ running: 1, pending: 1 }]);
      expect(await driver.remove([slow.id], ["default"])).toEqual([]);
      await reserve(13 * 3600);
      expect(await driver.remove([slow.id], ["default"])).toEqual([slow.id]);
    });
  });
}

describe("on an app's SQLite file", () => {
  async function setUp(settings = {}) {
    const app = { driver: "database", url: "sqlite:app.sqlite", ...settings };
    const home = makeHome({ config: { default: "app", connections: { app }, tasks: { Work: { command: ["true"] } } } });
    await home.add("--task", "Work");
    const database = new Sqlite(home.path("app.sqlite"));
    onTestFinished(() => void database.close());
    return { home, database };
  }

  test("an idle run takes the write lock only for history that is due, and status still sees it", async () => {
    const { home, database } = await setUp();
    chmodSync(home.path("app.sqlite"), 0o660);
    await home.jobq("run");
    database.exec("BEGIN IMMEDIATE");
    const began = Date.now();
    expect(await home.jobq("run")).toMatchObject({ code: 0, stderr: "" });
    expect(Date.parse(JSON.parse((await home.jobq("status", "--json")).stdout).lastRunAt)).toBeGreaterThan(
      began - 1000,
    );
    expect(modeOf(home.path("app.sqlite-jobq"))).toBe(0o660);
    database.exec("UPDATE jobq_history SET finished_at = 1; COMMIT");

    await home.jobq("run");
    expect(database.prepare("SELECT id FROM jobq_history").all()).toEqual([]);
  });

  test("doctor explains the write lock, once the file is an app's", async () => {
    const { home, database } = await setUp();
    expect((await home.jobq("doctor")).stdout).not.toContain("transaction_mode");
    database.exec("CREATE TABLE migrations (id integer)");
    expect((await home.jobq("doctor")).stdout).toMatch(/database is locked.*transaction_mode/s);
  });

  test("a run leaves a job that Laravel has been running for longer than jobq's lease, and takes no lock", async () => {
    const { home, database } = await setUp();
    await home.jobq("run");
    await home.add("--task", "Acme\\Jobs\\Slow");
    database.exec("UPDATE jobs SET attempts = 1, reserved_at = unixepoch() - 70; BEGIN IMMEDIATE");
    expect(await home.jobq("run")).toMatchObject({ code: 0, stdout: "" });
    database.exec("COMMIT");
    expect(await home.list()).toMatchObject([{ state: "running" }]);
  });

  test("move leaves a job that Laravel has been running for longer than jobq's lease", async () => {
    const { home, database } = await setUp();
    await home.add("--task", "Acme\\Jobs\\Slow");
    database.exec("UPDATE jobs SET attempts = 1, reserved_at = unixepoch() - 70 WHERE id = 2");
    await home.jobq("move", "--to", "file");
    expect(await home.list("--connection", "file")).toMatchObject([{ taskName: "Work" }]);
    expect(await home.list()).toMatchObject([{ state: "running" }]);
  });
});
