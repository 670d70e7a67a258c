// Rows that appear in front of those that a run has already read past. The contract suite has the rest of skipping.
import Sqlite from "libsql";
import pg from "pg";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { SKIP_NOTHING } from "../../../src/model/driver.js";
import { emptyDatabase, job, open, POSTGRES, query, SQLITE, useServer } from "./databases.js";

const held = (count: number) => Array.from({ length: count }, () => job({ taskName: "Held" }));
const skip = { ...SKIP_NOTHING, tasks: new Set(["held"]) };
const claimPast = async (driver) =>
  (await driver.claim({ queues: ["default"], limit: 1, skip })).map(({ job }) => job.taskName);

/** Returns a function that moves the driver's clock on far enough for it to read 2,000 skipped jobs again. */
function stopClock() {
  let now = Math.ceil(performance.now());
  const spy = vi.spyOn(performance, "now").mockImplementation(() => now);
  onTestFinished(() => spy.mockRestore());
  return () => {
    now += 5000;
  };
}

describe.skipIf(POSTGRES.missing)("skipping on PostgreSQL", () => {
  const server = useServer(POSTGRES.start);

  test("finds a row that is committed after the rows behind it were read", async () => {
    const url = await emptyDatabase(server);
    const driver = await open(url);
    await driver.push(held(2000));
    const producer = new pg.Client(url);
    await producer.connect();
    onTestFinished(() => producer.end());
    await producer.query(`BEGIN; INSERT INTO jobs (queue, payload) VALUES ('default', '{"job":"Late","data":{}}')`);
    await driver.push(held(1));
    const passTime = stopClock();
    expect(await claimPast(driver)).toEqual([]);
    await producer.query("COMMIT");
    passTime();
    expect(await claimPast(driver)).toEqual(["Late"]);
  });
});

describe("skipping on SQLite", () => {
  const server = useServer(SQLITE.start);

  test("finds a row that comes due in a table that is read by id, as Laravel's is", async () => {
    const url = await emptyDatabase(server);
    await (await open(url)).push([job({ availableAt: Date.now() + 3_600_000 }), ...held(2000)]);
    const [{ name }] = await query(url, "SELECT name FROM sqlite_master WHERE type = 'index' AND tbl_name = 'jobs'");
    await query(url, `DROP INDEX ${name}`);
    const driver = await open(url);
    const passTime = stopClock();
    expect(await claimPast(driver)).toEqual([]);
    await query(url, "UPDATE jobs SET available_at = unixepoch() WHERE id = 1");
    passTime();
    expect(await claimPast(driver)).toEqual(["Check"]);
  });

  test("reads past skipped jobs while another program has the write lock", async () => {
    const url = await emptyDatabase(server);
    const driver = await open(url);
    await driver.push(held(50));
    await claimPast(driver);
    const other = new Sqlite(url.slice("sqlite:".length));
    other.exec("BEGIN IMMEDIATE");
    onTestFinished(() => other.close());
    expect(await claimPast(driver)).toEqual([]);
  });
});
