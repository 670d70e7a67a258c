import { onTestFinished } from "vitest";
import { FileDriver } from "../../../src/drivers/file/driver.js";
import { DAY } from "../../../src/util/duration.js";

export const job = (id, fields = {}) => ({
  id,
  taskName: "Task",
  data: "{}",
  queue: "default",
  attempts: 0,
  createdAt: Date.UTC(2020, 0),
  ...fields,
});

export function openDriver(path, settings = {}) {
  const driver = new FileDriver(path, { retryAfter: 60_000, keepHistory: 7 * DAY, ...settings });
  onTestFinished(() => driver.close());
  return driver;
}

/** As one command would: opens the queue, uses it and closes it. */
export async function withDriver(path, use) {
  const driver = openDriver(path);
  const result = await use(driver);
  await driver.close();
  return result;
}

export async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

export const storedIds = (path) =>
  withDriver(path, async (driver) => (await collect(driver.list({ queues: undefined }))).map(({ job }) => job.id));

/** Claims and finishes every job that is due, with its receipt. Returns their ids. */
export async function drain(driver) {
  const claims = await driver.claim({ queues: undefined, limit: 100_000 });
  const now = Date.now();
  const settlements = claims.map((claim) => {
    const { id, taskName, queue, attempts, createdAt, key } = claim.job;
    const history = { id, taskName, queue, state: "done", attempts, createdAt, finishedAt: now };
    return {
      claim,
      action: "finish",
      job: claim.job,
      receipt: { history, key: key && { name: key, id, until: now + 7 * DAY } },
    };
  });
  await driver.settle(settlements);
  await driver.tidy();
  return claims.map(({ job }) => job.id);
}
