import { onTestFinished } from "vitest";
import { connectRedis } from "../../../src/drivers/redis/driver.js";
import { newJobId } from "../../../src/model/job-id.js";
import { DAY, MINUTE } from "../../../src/util/duration.js";
import { type RedisOptions, startRedis } from "../../support/servers/redis.js";

export { collect, idsOf, settle } from "../../../src/contract/case-context.js";

export const queues = ["default"];

/** A driver that is closed when the current test ends. */
export async function open(connection) {
  const defaults = { name: "cache", home: "/", queue: "default", retryAfter: MINUTE, keepHistory: DAY };
  const driver = await connectRedis({ ...defaults, ...connection });
  onTestFinished(() => driver.close());
  return driver;
}

/** A server for the current test alone, and a driver on it. */
export async function setUp(options: RedisOptions = {}, connection = {}) {
  const server = await startRedis({ durable: false, ...options });
  onTestFinished(() => server.stop());
  return { server, driver: await open({ ...server.connection, ...connection }) };
}

export function job(fields = {}) {
  const required = { id: newJobId(), taskName: "Work", data: "{}", queue: "default", attempts: 0 };
  return { ...required, createdAt: Date.now(), ...fields };
}

export const jobs = (count: number, fields = {}) => Array.from({ length: count }, () => job(fields));
