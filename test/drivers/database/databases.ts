import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Sqlite from "libsql";
import { createConnection } from "mysql2/promise";
import pg from "pg";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { connectDatabase } from "../../../src/drivers/database/driver.js";
import { newJobId } from "../../../src/model/job-id.js";
import { lacks } from "../../support/programs.js";
import { startMariadb } from "../../support/servers/mariadb.js";
import { startPostgres } from "../../support/servers/postgres.js";
import type { TestServer } from "../../support/servers/process.js";

export const POSTGRES = { name: "PostgreSQL", missing: lacks("postgres"), start: startPostgres };
export const MARIADB = { name: "MariaDB", missing: lacks("mariadbd"), start: startMariadb };
export const SQLITE = { name: "SQLite", missing: false, start: startSqlite };
export const DATABASES = [POSTGRES, MARIADB, SQLITE];

async function startSqlite() {
  const folder = mkdtempSync(join(tmpdir(), "jobq-sqlite-"));
  return {
    connection: { driver: "database", url: `sqlite:${join(folder, "queue.sqlite")}` },
    stop: async () => rmSync(folder, { recursive: true, force: true }),
  };
}

/** Starts a server for the tests of the current `describe`. The object is filled in before the first of them. */
export function useServer(start) {
  const server = {} as TestServer & { connection: { url: string } };
  beforeAll(async () => {
    Object.assign(server, await start());
  });
  afterAll(() => server.stop?.());
  return server;
}

let made = 0;

/** The URL of a new, empty database on `server`. `options` end its CREATE DATABASE. */
export async function emptyDatabase(server, options = "") {
  const name = `empty_${++made}`;
  const { url } = server.connection;
  if (!url.startsWith("sqlite:")) await query(url, `CREATE DATABASE ${name} ${options}`);
  return url.replace(/[^/]+$/, name);
}

/** Runs one statement as another program would, with a `?` for each value, and returns its rows. */
export async function query(url: string, statement: string, values = []) {
  if (url.startsWith("sqlite:")) {
    const database = new Sqlite(url.slice("sqlite:".length), { timeout: 30_000 });
    const prepared = database.prepare(statement);
    if (prepared.reader) return prepared.all(values);
    prepared.run(values);
    return [];
  }
  if (url.startsWith("postgres:")) {
    const client = new pg.Client(url);
    client.setTypeParser(pg.types.builtins.INT8, Number);
    await client.connect();
    let position = 0;
    const numbered = values.length > 0 ? statement.replaceAll("?", () => `$${++position}`) : statement;
    return (await client.query(numbered, values).finally(() => client.end())).rows;
  }
  const client = await createConnection(url);
  return (await client.query(statement, values).finally(() => client.end()))[0];
}

export function connect(url: string, settings = {}) {
  const defaults = { name: "db", driver: "database", queue: "default", retryAfter: 60_000, keepHistory: 86_400_000 };
  return connectDatabase({ ...defaults, home: tmpdir(), url, ...settings });
}

/** A driver that is closed when the test ends. */
export async function open(url: string, settings = {}) {
  const driver = await connect(url, settings);
  onTestFinished(() => driver.close());
  return driver;
}

export const job = (fields = {}) => ({
  id: newJobId(),
  taskName: "Check",
  data: "{}",
  queue: "default",
  attempts: 0,
  createdAt: Date.now(),
  ...fields,
});

export const take = (driver, limit = 1, queue = "default") => driver.claim({ queues: [queue], limit });

export const settle = async (driver, claim, action, changes = {}) =>
  (await driver.settle([{ claim, action, job: { ...claim.job, ...changes } }]))[0];

export async function list(driver, filter = {}) {
  const listed = [];
  for await (const { job, state } of driver.list({ queues: ["default"], ...filter })) listed.push({ ...job, state });
  return listed;
}
