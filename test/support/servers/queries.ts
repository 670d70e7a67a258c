import pg from "pg";
import { onTestFinished } from "vitest";
import type { TestServer } from "./process.js";

/** The server, to be stopped when the current test ends. */
export function forTest<Server extends TestServer>(starting: Promise<Server>) {
  onTestFinished(async () => (await starting).stop());
  return starting;
}

/** Runs each statement by itself, as ALTER SYSTEM demands. */
export async function askPostgres(server: TestServer, ...statements: string[]) {
  const client = new pg.Client(String(server.connection.url));
  await client.connect();
  try {
    for (const statement of statements) await client.query(statement);
  } finally {
    await client.end();
  }
}
