import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Job, JobQueue } from "../../src/index.js";
import { DAY, MINUTE } from "../../src/util/duration.js";
import { DATABASES, emptyDatabase, query, useServer } from "../drivers/database/databases.js";
import { makeHome } from "../support/home.js";
import { lacks } from "../support/programs.js";
import { startBeanstalkd } from "../support/servers/beanstalkd.js";
import { startRedis } from "../support/servers/redis.js";

const REDIS = { name: "Redis", missing: lacks("redis-server"), start: () => startRedis({ durable: false }) };
const ADA = "ada@example.com";
const trueNow = Date.now;
let made = 0;

function setClock(offset: number) {
  const spy = vi.spyOn(Date, "now").mockImplementation(() => trueNow() + offset);
  onTestFinished(() => spy.mockRestore());
}

/** An app with a main queue of its own. As under cron, each run has a new driver. */
function appOn(connection, { others = {}, ...settings } = {}) {
  const connections = { it: { ...connection, queue: `app${++made}` }, ...others };
  const home = makeHome({ config: { default: "it", connections, ...settings } });
  const open = () => new JobQueue({ home: home.dir, tasks: { Work() {} } });
  const queue = open();
  onTestFinished(() => queue.close());
  async function run(options = {}) {
    const own = open();
    return own.executeJobs(options).finally(() => own.close());
  }
  async function work(options = {}) {
    await queue.addJob(new Job("Work", {}), options);
    expect(await run({ queue: options.queue })).toMatchObject({ done: 1 });
  }
  async function daysLeft(key) {
    const { driver, queues } = await queue.connection.scope();
    for await (const { name, until } of driver.keptKeys(queues))
      if (name === key) return Math.round((until - trueNow()) / DAY);
  }
  async function historyLength(name = undefined) {
    const { driver, queues } = await queue.connection.scope(name);
    let length = 0;
    for await (const _ of driver.history({ queues })) length++;
    return length;
  }
  return { queue, run, work, daysLeft, historyLength };
}

async function keepsOwnLifetimes(app, neighbour) {
  await app.work({ key: "before", keyFor: "30d" });
  await neighbour.work({ key: "theirs", keyFor: "30d" });
  setClock(10 * MINUTE);
  await app.work({ key: "during", keyFor: "30d" });
  setClock(0);
  await app.run();
  const left = [await app.daysLeft("before"), await app.daysLeft("during"), await neighbour.daysLeft("theirs")];
  expect(left).toEqual([30, 30, 30]);
}

for (const { name, missing, start } of [REDIS, ...DATABASES]) {
  describe.skipIf(missing)(`on ${name}`, () => {
    const server = useServer(start);

    test("a key with its own lifetime outlasts a fast clock", () =>
      keepsOwnLifetimes(appOn(server.connection), appOn(server.connection)));

    test("the repair after a fast clock shortens the keys of its own done jobs only", async () => {
      const [app, neighbour] = [appOn(server.connection), appOn(server.connection)];
      setClock(2 * DAY);
      await app.work({ key: "own done" });
      await neighbour.work({ key: "other done" });
      setClock(0);
      await app.run();
      expect([await app.daysLeft("own done"), await neighbour.daysLeft("other done")]).toEqual([7, 9]);
    });

    test("a run trims the history of the queues that it takes, and not another app's", async () => {
      const [app, neighbour] = [appOn(server.connection, { keepHistory: "1d" }), appOn(server.connection)];
      setClock(-2 * DAY);
      await neighbour.work();
      await app.queue.connection.driver().then((driver) => {
        const history = { id: "old", taskName: "Work", queue: "reports", state: "done", finishedAt: Date.now() };
        return driver.record([{ history }]);
      });
      setClock(0);
      await app.work({ queue: "reports" });
      expect([await app.historyLength("reports"), await neighbour.historyLength()]).toEqual([1, 1]);
    });

    test("forgetting someone leaves another app's key taken", async () => {
      const [app, neighbour] = [appOn(server.connection), appOn(server.connection)];
      await neighbour.work({ key: `welcome-${ADA}` });
      await app.queue.forget(ADA);
      await neighbour.queue.addJob(new Job("Work", {}), { key: `welcome-${ADA}` });
      expect(await neighbour.run()).toMatchObject({ done: 0 });
    });

    if (name === REDIS.name) return;

    /** Two apps in a new database. Each has an unsubscribe, a dead address and a link. */
    async function withBlocks() {
      const url = await emptyDatabase(server);
      const apps = [appOn({ driver: "database", url }), appOn({ driver: "database", url })];
      const tokens = [];
      for (const { queue } of apps) {
        await queue.blockList.add(ADA, { reason: "unsubscribed", list: "news" });
        await queue.blockList.add("gone@example.com", { reason: "dead" });
        tokens.push(await queue.blockList.tokenFor("bob@example.com", "news"));
      }
      async function expectBlocks(...reasons) {
        for (const [at, { queue }] of apps.entries()) {
          expect((await queue.blockList.entries()).map(({ reason }) => reason).sort()).toEqual(reasons);
          expect(await queue.blockList.unsubscribe(tokens[at], { dryRun: true })).toMatchObject({ list: "news" });
        }
      }
      const rows = () => query(url, "SELECT name, kept_until FROM jobq_keys ORDER BY name");
      /** Leaves the rows as 0.3.0 wrote them, and as its repair then cut them. */
      async function cut() {
        for (const row of await query(url, "SELECT name, job_id FROM jobq_keys")) {
          const { name, text } = JSON.parse(row.job_id);
          const values = [JSON.stringify({ name, text }), trueNow() + 7 * DAY, row.name];
          await query(url, "UPDATE jobq_keys SET job_id = ?, kept_until = ? WHERE name = ?", values);
        }
      }
      return { app: apps[0], expectBlocks, rows, cut };
    }

    test("blocks and links outlast a fast clock", async () => {
      const { app, expectBlocks, rows } = await withBlocks();
      const before = await rows();
      for (const offset of [10 * MINUTE, 0, 8 * DAY]) {
        setClock(offset);
        await app.work();
        expect(await rows()).toEqual(before);
      }
      await expectBlocks("dead", "unsubscribed");
    });

    test.each([0, 8])("rows that 0.3.0 cut still count on day %i, and an idle run restores them", async (day) => {
      const { app, expectBlocks, rows, cut } = await withBlocks();
      const before = await rows();
      await cut();
      setClock(day * DAY);
      await expectBlocks("dead", "unsubscribed");
      await app.run();
      expect(await rows()).toEqual(before);
    });

    test("a long run deletes no row that is cut after it began, and a dead address still expires", async () => {
      const { app, expectBlocks, rows, cut } = await withBlocks();
      await app.queue.executeJobs();
      await cut();
      setClock(181 * DAY);
      await app.queue.addJob(new Job("Work", {}));
      await app.queue.executeJobs();
      await expectBlocks("unsubscribed");
      expect(await rows()).toHaveLength(6);
    });
  });
}

describe.skipIf(lacks("beanstalkd") || REDIS.missing)("with a broker's ledger on a server", () => {
  const broker = useServer(startBeanstalkd);
  const ledger = useServer(REDIS.start);

  test("a key with its own lifetime outlasts a fast clock", () => {
    const app = appOn({ ...broker.connection, ledger: "books" }, { others: { books: ledger.connection } });
    return keepsOwnLifetimes(app, appOn(ledger.connection));
  });
});
