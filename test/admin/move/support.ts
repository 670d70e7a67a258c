import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { afterAll, onTestFinished } from "vitest";
import { asFailed, withError } from "../../../src/model/job.js";
import { newJobId } from "../../../src/model/job-id.js";
import { QueueManager } from "../../../src/queue/queue-manager.js";
import { HOUR } from "../../../src/util/duration.js";
import { UnavailableError } from "../../../src/util/errors.js";
import { listed } from "../../drivers/broker/support.js";
import { makeHome } from "../../support/home.js";
import { lacks } from "../../support/programs.js";
import { startBeanstalkd } from "../../support/servers/beanstalkd.js";
import { startRedis } from "../../support/servers/redis.js";
import { startSqs } from "../../support/servers/sqs.js";

export const [noRedis, noBeanstalkd] = [lacks("redis-server"), lacks("beanstalkd")];
export const servers = {
  redis: noRedis ? undefined : await startRedis({ durable: false }),
  beanstalkd: noBeanstalkd ? undefined : await startBeanstalkd(),
  sqs: await startSqs(),
};
afterAll(() => Promise.all(Object.values(servers).map((server) => server?.stop())));

const WORK = `import { appendFileSync } from "node:fs";
export default (data) => appendFileSync(new URL("ran", import.meta.url), JSON.stringify(data) + "\\n");`;

/** A home with the connections `from`, which is the default, and `to`. */
export async function setUp(fromKind: string, toKind: string) {
  const connectionOf = async (kind: string, name: string) => {
    const queue = `${name}-${randomUUID()}`;
    if (kind === "file") return { driver: "file", path: `${name}.json` };
    if (kind === "sqlite") return { driver: "database", url: `sqlite:${name}.sqlite`, queue };
    if (kind === "sqs") await servers.sqs.createQueue(queue);
    const own = kind === "redis" ? { prefix: queue } : {};
    return { ...servers[kind].connection, ...own, queue, retryAfter: 3 };
  };
  const connections = { from: await connectionOf(fromKind, "from"), to: await connectionOf(toKind, "to") };
  const config = { default: "from", connections, tasks: { Work: { module: "./work.mjs" } } };
  const home = makeHome({ config });
  home.write("work.mjs", WORK);
  const manager = new QueueManager({ home: home.dir });
  onTestFinished(() => manager.close());
  const open = async (name: string) => {
    const { driver, queues } = await manager.connection(name).connection.scope();
    const queue = queues?.[0] ?? "default";
    return {
      driver,
      queue,
      async add(count: number, fields = (_n: number) => ({})) {
        const job = (n) => ({ id: newJobId(), taskName: "Work", data: `${n}`, queue, attempts: 0, createdAt: 1e12 });
        const jobs = Array.from({ length: count }, (_, n) => ({ ...job(n), ...fields(n) }));
        await driver.push(jobs);
        return jobs;
      },
      size: async () => (await driver.count(queues)).reduce((sum, c) => sum + c.pending + c.delayed + c.failed, 0),
      /** Empties a broker, as that is the only way to see into it. */
      async jobs() {
        const jobs = await listed(driver, {
          queues,
          states: !driver.capabilities.listsWaitingJobs ? ["failed"] : undefined,
        });
        for (const name of !driver.capabilities.listsWaitingJobs ? queues : []) {
          for (let claims = await driver.drain(name, 10); claims.length > 0; claims = await driver.drain(name, 10)) {
            jobs.push(...claims.map(({ job }) => job));
            await driver.settle(claims.map((claim) => ({ claim, action: "finish", job: claim.job })));
          }
        }
        return jobs;
      },
    };
  };
  const ran = () => (existsSync(home.path("ran")) ? home.read("ran").trim().split("\n") : []);
  return { home, config, manager, ran, from: await open("from"), to: await open("to") };
}

/** Jobs in every state, with everything that has to come along. */
export function varied(n: number) {
  const begun = {
    data: `{"n":${n},"big":123456789012345678}`,
    attempts: 2,
    key: `key-${n}`,
    progress: { served: [n] },
  };
  if (n % 50 === 1) return asFailed(begun, "it broke", 1.1e12);
  return n % 50 === 2 ? { ...withError(begun, "later", 1.1e12), availableAt: Date.now() + HOUR } : begun;
}

export const essence = (jobs) =>
  jobs.map(({ id, data, attempts, key, progress, errors, availableAt, failedAt }) =>
    JSON.stringify([id, data, attempts, key, progress, errors, availableAt, failedAt]),
  );

export const dataOf = (jobs) => jobs.map(({ data }) => data).sort();

/** Makes one call of a method fail, before or after it has had its effect. */
export function breakAt(driver, method, call, when = "before") {
  const real = driver[method].bind(driver);
  let calls = 0;
  driver[method] = async (...args) => {
    if (++calls !== call) return real(...args);
    if (when === "after") await real(...args);
    throw new UnavailableError("gone");
  };
}
