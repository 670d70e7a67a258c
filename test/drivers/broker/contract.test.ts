import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe } from "vitest";
import { connectDatabase } from "../../../src/drivers/database/driver.js";
import { connectRedis } from "../../../src/drivers/redis/driver.js";
import { lacks } from "../../support/programs.js";
import { startBeanstalkd } from "../../support/servers/beanstalkd.js";
import type { TestServer } from "../../support/servers/process.js";
import { startRedis } from "../../support/servers/redis.js";
import { type SqsServer, startSqs } from "../../support/servers/sqs.js";
import { testContract } from "../contract.js";
import { connectBroker } from "./support.js";

function passesContract(start, cannot, openLedger = undefined) {
  let server: TestServer & Partial<SqsServer>;
  let home: string;
  beforeAll(async () => {
    server = await start();
    home = mkdtempSync(join(tmpdir(), "jobq-test-"));
  });
  afterAll(async () => {
    await server.stop();
    rmSync(home, { recursive: true });
  });
  const subject = {
    open: async (settings) =>
      connectBroker(server.connection, home, settings, await openLedger?.({ ...settings, home })),
    createQueue: async (name) => server.createQueue?.(name),
    cannot,
  };
  testContract(subject, ["countMailings", "watchForJobs"]);
}

describe.skipIf(lacks("beanstalkd"))("the beanstalkd driver", () => {
  passesContract(startBeanstalkd, ["reachWaitingJobs"]);
});

describe.skipIf(lacks("beanstalkd"))("the beanstalkd driver, with its ledger in a database", () => {
  const ledger = { name: "lite", driver: "database", url: "sqlite:ledger.sqlite", queue: "default" };
  passesContract(startBeanstalkd, ["reachWaitingJobs"], (settings) => connectDatabase({ ...settings, ...ledger }));
});

describe.skipIf(lacks("redis-server"))("the sqs driver, with its ledger in Redis", () => {
  let redis: TestServer;
  beforeAll(async () => {
    redis = await startRedis({ durable: false });
  });
  afterAll(() => redis.stop());
  passesContract(startSqs, ["reachWaitingJobs", "keepOrder", "placeJobs"], (settings) =>
    connectRedis({ ...settings, name: "cache", queue: "default", ...redis.connection }),
  );
});

describe("the sqs driver", () => {
  passesContract(startSqs, ["reachWaitingJobs", "keepOrder", "placeJobs"]);
});
