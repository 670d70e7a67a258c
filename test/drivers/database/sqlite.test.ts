import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "libsql";
import { expect, test } from "vitest";
import { temporaryFolder } from "../../support/home.js";
import { job, list, open, query, take } from "./databases.js";

test("makes a new database in the home, which only its owner can read", async () => {
  const home = temporaryFolder();
  await (await open("sqlite:queue.sqlite", { home })).push([job()]);
  const modes = readdirSync(home).map((name) => [name, statSync(join(home, name)).mode & 0o777]);
  expect(modes).toEqual([["queue.sqlite", 0o600]]);
});

test.each(["wal", "delete"])("waits for a lock without blocking the process, in %s mode", async (mode) => {
  const path = join(temporaryFolder(), "app.sqlite");
  const other = new Sqlite(path);
  other.exec(`PRAGMA journal_mode = ${mode}; CREATE TABLE users (name text)`);
  const driver = await open(`sqlite:${path}`);
  await driver.push([job()]);
  for (const call of [() => list(driver), () => driver.push([job()]), () => take(driver)]) {
    other.exec("BEGIN EXCLUSIVE");
    const released = new Promise((done) => setTimeout(() => done(other.exec("COMMIT")), 50));
    expect(await call()).toHaveLength(1);
    await released;
  }
  expect(await list(driver)).toHaveLength(2);
  expect(other.pragma("journal_mode")).toEqual([{ journal_mode: mode }]);
});

test("reads a row that is not text as a malformed payload", async () => {
  const url = `sqlite:${join(temporaryFolder(), "queue.sqlite")}`;
  const driver = await open(url);
  await driver.count(["default"]);
  await query(url, "INSERT INTO jobs (queue, payload) VALUES ('default', CAST(x'ff0041' AS text)), ('default', '')");
  expect((await take(driver, 2)).map(({ job }) => job.original)).toEqual(["\ufffd\0A", ""]);
});

test("leaves alone a file that is not a database, and names a folder that is missing", async () => {
  const home = temporaryFolder();
  writeFileSync(join(home, "jobs.json"), "[]".padEnd(200));
  for (const name of ["jobs.json", "missing/queue.sqlite"]) {
    await expect((await open(`sqlite:${name}`, { home })).push([job()])).rejects.toMatchObject({
      code: "STORAGE",
      message: expect.stringContaining(join(home, name)),
    });
  }
  expect(readFileSync(join(home, "jobs.json"), "utf8")).toBe("[]".padEnd(200));
});

test("looks for jobs without the write lock while none is due", async () => {
  const path = join(temporaryFolder(), "app.sqlite");
  const driver = await open(`sqlite:${path}`);
  await driver.push([job({ availableAt: Date.now() + 3_600_000 }), job({ queue: "other" })]);
  const app = new Sqlite(path);
  app.exec("BEGIN IMMEDIATE");
  expect(await take(driver)).toEqual([]);
  app.exec("COMMIT");
});
