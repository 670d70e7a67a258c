import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Job, JobQueue } from "../../src/index.js";
import { DAY, MINUTE } from "../../src/util/duration.js";
import { makeHome } from "../support/home.js";
import { lacks } from "../support/programs.js";
import { startBeanstalkd } from "../support/servers/beanstalkd.js";
import { startRedis } from "../support/servers/redis.js";
import { DATABASES, emptyDatabase, query, SQLITE, useServer } from "./database/databases.js";

const REDIS = { name: "Redis", missing: lacks("redis-server"), start: () => startRedis({ durable: false }) };
const ADA = "ada@example.com";
const trueNow = Date.now;
let made = 0;

function setClock(offset: number) {
  const spy = vi.spyOn(Date, "now").mockImplementation(() => trueNow() + offset);
  onTestFinished(() => spy.mockRestore());
}

/** An app with a main queue of its own. As under cron, each run has a new driver. */
function appOn(connection, { others = {}, main = `app${++made}`, ...settings } = {}) {
  const connections = { it: { ...connection, queue: main }, ...others };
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
  async function finished(ago, name = main, count = 1) {
    const { driver, queues } = await queue.connection.scope(name);
    const entry = { taskName: "Work", queue: queues[0], state: "done", finishedAt: Date.now() - ago };
    await driver.record(Array.from({ length: count }, (_, id) => ({ history: { ...entry, id: `job_${id}` } })));
  }
  /** What is stored, however old. */
  async function historyLength(name = undefined) {
    const { driver, queues } = await queue.connection.scope(name);
    let length = 0;
    await driver.amendHistory({ queues }, () => void length++);
    return length;
  }
  return { main, queue, run, work, finished, daysLeft, historyLength };
}

/** `store` holds the history: it is the apps' server, or their ledger's. */
function keepsOwnHistory(newApp, store) {
  /** Leaves the store as 0.3.0 would have: with no note of which app uses which queue. */
  async function forgetOwners(everything = false) {
    const driver = await appOn(store.connection).queue.connection.driver();
    for (const [name, text] of await driver.readNotes())
      if (/^(app|lastSweep):/.test(name) || (everything && name.includes("lastRun:")))
        if (!(await driver.swapNote(name, text, undefined))) throw new Error(`${name} has changed`);
  }

  test("an idle run trims its app's history in every queue, and not another app's", async () => {
    const [app, neighbour] = [newApp({ keepHistory: "1d" }), newApp({})];
    setClock(-2 * DAY);
    for (const queue of ["bulk", "receipts"]) await app.work({ queue });
    for (const queue of ["bulk", "reports"]) await neighbour.work({ queue });
    await app.queue.pause({ queue: "bulk" });
    setClock(0);
    await app.finished(MINUTE, "receipts");
    await app.run();
    expect([await app.historyLength("bulk"), await app.historyLength("receipts")]).toEqual([0, 1]);
    expect([await neighbour.historyLength("bulk"), await neighbour.historyLength("reports")]).toEqual([1, 1]);
  });

  test("a shortened keepHistory applies to older entries", async () => {
    const app = newApp({});
    await app.finished(2 * DAY, "shortened");
    await app.run();
    expect(await app.historyLength("shortened")).toBe(1);
    await newApp({ main: app.main, keepHistory: "1d" }).run();
    expect(await app.historyLength("shortened")).toBe(0);
  });

  test("a queue of two apps has the longer keepHistory, for as long as both have entries there", async () => {
    const [app, neighbour] = [newApp({ keepHistory: "1d" }), newApp({})];
    await neighbour.finished(29 * DAY, "common");
    await app.finished(2 * DAY, "common");
    await app.run();
    expect(await app.historyLength("common")).toBe(2);
    await newApp({ main: neighbour.main, keepHistory: "10d" }).run();
    await app.run();
    expect(await app.historyLength("common")).toBe(0);
  });

  test("a retired app has no say in a queue once its own entries there have expired", async () => {
    const [app, retired] = [newApp({ keepHistory: "7d" }), newApp({ keepHistory: "365d" })];
    await retired.finished(500 * DAY, "inherited");
    await app.finished(60 * DAY, "inherited");
    await app.run();
    expect(await app.historyLength("inherited")).toBe(0);
  });

  test("what 0.3.0 left expires, and an app that is not upgraded yet loses nothing", async () => {
    await forgetOwners(true);
    const [app, neighbour] = [newApp({}), newApp({ keepHistory: "90d" })];
    await neighbour.run();
    await neighbour.finished(40 * DAY);
    await app.finished(40 * DAY, "bulk");
    for (const days of [40, 100]) await app.finished(days * DAY, "unowned");
    await forgetOwners();
    const left = async () => [
      await app.historyLength("bulk"),
      await app.historyLength("unowned"),
      await neighbour.historyLength(),
    ];
    await app.run();
    expect(await left()).toEqual([0, 2, 1]);
    // However long it takes until the neighbour's first upgraded run.
    setClock(20 * DAY);
    await app.run();
    expect(await left()).toEqual([0, 2, 1]);
    await neighbour.run();
    expect(await left()).toEqual([0, 1, 1]);
  });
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

    keepsOwnHistory((settings) => appOn(server.connection, settings), server);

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
      async function cut(daysLeft = 7) {
        for (const row of await query(url, "SELECT name, job_id FROM jobq_keys")) {
          const { name, text } = JSON.parse(row.job_id);
          const values = [JSON.stringify({ name, text }), trueNow() + daysLeft * DAY, row.name];
          await query(url, "UPDATE jobq_keys SET job_id = ?, kept_until = ? WHERE name = ?", values);
        }
      }
      return { app: apps[0], neighbour: apps[1], expectBlocks, rows, cut };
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

    test("one idle run restores the rows that 0.3.0 cut, for every app, before they look expired", async () => {
      const { app, rows, cut } = await withBlocks();
      const before = await rows();
      await cut();
      await app.run();
      expect(await rows()).toEqual(before);
    });

    test("rows that 0.3.0 cut still count once they look expired, and each app's run restores its own", async () => {
      const { app, neighbour, expectBlocks, rows, cut } = await withBlocks();
      const before = await rows();
      await cut(-1);
      for (const each of [app, neighbour]) {
        await expectBlocks("dead", "unsubscribed");
        await each.run();
      }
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
      expect(await rows()).toHaveLength(8);
    });

    test("a run under a fast clock deletes no key or block, of its own or of another app", async () => {
      const { app, neighbour, expectBlocks } = await withBlocks();
      await neighbour.work({ key: "theirs", keyFor: "30d" });
      await app.work({ key: "own", keyFor: "30d" });
      setClock(365 * DAY);
      await app.work();
      setClock(0);
      await expectBlocks("dead", "unsubscribed");
      expect([await app.daysLeft("own"), await neighbour.daysLeft("theirs")]).toEqual([30, 30]);
      expect(await neighbour.historyLength()).toBe(1);
    });

    // On SQLite, the store's clock is the machine's, so this is how a fast clock finds another app's records.
    test("keys and blocks that have lapsed by every clock are deleted only by their own app", async () => {
      setClock(-200 * DAY);
      const { app, neighbour, rows } = await withBlocks();
      await neighbour.work({ key: "theirs", keyFor: "30d", queue: "invoices" });
      await app.work({ key: "own" });
      const before = (await rows()).length;
      setClock(0);
      await app.run();
      expect(await rows()).toHaveLength(before - 2);
      await neighbour.run();
      expect(await rows()).toHaveLength(before - 4);
    });

    test("beside many old rows of another app, a run sweeps once an hour, and forget still works at once", async () => {
      const url = await emptyDatabase(server);
      const connection = { driver: "database", url };
      const [app, neighbour] = [appOn(connection), appOn(connection, { keepHistory: "90d" })];
      await neighbour.finished(40 * DAY, undefined, 1200);
      await app.work({ key: `welcome-${ADA}` });
      await app.finished(40 * DAY, "receipts", 700);
      const own = async () => (await query(url, "SELECT id FROM jobq_history WHERE queue = 'receipts'")).length;
      await app.queue.forget(ADA);
      expect(await query(url, "SELECT name FROM jobq_keys WHERE name NOT LIKE 'x%'")).toEqual([]);
      expect(await own()).toBe(700);
      setClock(61 * MINUTE);
      await app.run();
      expect([await own(), await neighbour.historyLength()]).toEqual([0, 1200]);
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

describe.skipIf(lacks("beanstalkd"))("with a broker's ledger in a database", () => {
  const broker = useServer(startBeanstalkd);
  const ledger = useServer(SQLITE.start);
  const others = () => ({ books: ledger.connection });

  keepsOwnHistory(
    (settings) => appOn({ ...broker.connection, ledger: "books" }, { ...settings, others: others() }),
    ledger,
  );
});
