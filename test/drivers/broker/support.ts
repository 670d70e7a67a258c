import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { connectBeanstalkd } from "../../../src/drivers/beanstalkd/driver.js";
import { completeDriver } from "../../../src/drivers/complete.js";
import { FileDriver } from "../../../src/drivers/file/driver.js";
import { connectSqs } from "../../../src/drivers/sqs/driver.js";
import { newJobId } from "../../../src/model/job-id.js";
import { temporaryFolder } from "../../support/home.js";
import { until } from "../../support/wait.js";

const DEFAULTS = { name: "broker", queue: "default", retryAfter: 60_000, keepHistory: 86_400_000 };

export const ledgerIn = (home: string, settings = {}) =>
  new FileDriver(join(home, "ledger.json"), { ...DEFAULTS, ...settings });

export function connectBroker(connection, home: string, settings = {}, ledger = ledgerIn(home, settings)) {
  const connect = connection.driver === "sqs" ? connectSqs : connectBeanstalkd;
  return connect({ ...DEFAULTS, home, ...connection, ...settings }, completeDriver(ledger));
}

/** A new queue and ledger on a server, for the current test. */
export async function useQueue(server, { suffix = "", attributes = undefined } = {}) {
  const queue = `q${randomUUID()}${suffix}`;
  await server.createQueue?.(queue, attributes);
  const home = temporaryFolder();
  const queues = [queue];
  return {
    queue,
    queues,
    home,
    async open(settings = {}, ledger = undefined) {
      const driver = await connectBroker(server.connection, home, { queue, ...settings }, ledger);
      onTestFinished(() => driver.close());
      return driver;
    },
    job: (fields = {}) => ({
      id: newJobId(),
      taskName: "Report",
      data: "{}",
      queue,
      attempts: 0,
      createdAt: Date.now(),
      ...fields,
    }),
    take: (driver) => until(async () => (await driver.claim({ queues, limit: 1 }))[0]),
    /** Finishes every due job, and returns their ids. */
    async finishAll(driver) {
      const ids = [];
      for (;;) {
        const claims = await driver.claim({ queues, limit: 10 });
        if (claims.length === 0) return ids;
        ids.push(...claims.map(({ job }) => job.id));
        await driver.settle(claims.map((claim) => ({ claim, action: "finish", job: claim.job })));
      }
    },
  };
}

export async function settle(driver, claim, action: string, changes = {}) {
  return (await driver.settle([{ claim, action, job: { ...claim.job, ...changes } }]))[0];
}

export async function listed(driver, filter) {
  const jobs = [];
  for await (const { job } of driver.list(filter)) jobs.push(job);
  return jobs;
}
