import { afterAll, beforeAll, describe } from "vitest";
import { connectRedis } from "../../../src/drivers/redis/driver.js";
import { lacks } from "../../support/programs.js";
import { type RedisServer, startRedis } from "../../support/servers/redis.js";
import { testContract } from "../contract.js";

describe.skipIf(lacks("redis-server"))("the redis driver", () => {
  let server: RedisServer;
  beforeAll(async () => {
    server = await startRedis({ durable: false });
  });
  afterAll(() => server.stop());

  const open = (settings) => connectRedis({ name: "cache", home: "/", ...server.connection, ...settings });
  testContract({ open }, ["countMailings", "drain", "identify", "purge"]);
});
