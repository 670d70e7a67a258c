import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Job, JobQueue } from "../../src/index.js";
import { DAY, HOUR } from "../../src/util/duration.js";
import { DATABASES, job, query, useServer } from "../drivers/database/databases.js";
import { makeHome } from "../support/home.js";
import { lacks } from "../support/programs.js";
import { startBeanstalkd } from "../support/servers/beanstalkd.js";
import { startRedis } from "../support/servers/redis.js";
import { until } from "../support/wait.js";

const FAST = 30 * DAY;
const FILE = { name: "a file", missing: false, start: async () => ({ connection: { driver: "file" } }) };
const REDIS = { name: "Redis", missing: lacks("redis-server"), start: () => startRedis({ durable: false }) };
const trueNow = Date.now;
let made = 0;

function setClock(offset: number) {
  const spy = vi.spyOn(Date, "now").mockImplementation(() => trueNow() + offset);
  onTestFinished(() => spy.mockRestore());
}

/** A queue whose one task fails the first time that it sees each name. */
function open(connection, backoff = "1h", others = {}) {
  const config = {
    default: "it",
    connections: { it: { ...connection, queue: `q${++made}` }, ...others },
    tasks: { Flaky: { backoff: [backoff] } },
  };
  const seen = [];
  const Flaky = ({ name }) => {
    seen.push(name);
    if (seen.filter((other) => other === name).length === 1) throw new Error("not yet");
  };
  const queue = new JobQueue({ home: makeHome({ config }).dir, tasks: { Flaky } });
  onTestFinished(() => queue.close());
  return { queue, seen, add: (name, options = {}) => queue.addJobs([new Job("Flaky", { name })], options) };
}

for (const { name, missing, start } of [FILE, REDIS, ...DATABASES]) {
  describe.skipIf(missing)(`once a fast clock is corrected, on ${name}`, () => {
    const server = useServer(start);

    test("its backoffs and put-backs end, and no other wait does", async () => {
      const { queue, seen, add } = open(server.connection);
      await add("backoff");
      await add("own time", { at: new Date(trueNow() + 2 * FAST) });
      setClock(FAST);
      await queue.executeJobs();
      setClock(0);
      const { driver } = await queue.connection.scope();
      const stored = (name, fields) =>
        job({ taskName: "Flaky", queue: queue.connection.config.queue, data: JSON.stringify({ name }), ...fields });
      const tried = { attempts: 1, errors: [{ at: trueNow(), message: "earlier" }] };
      const postponed = { cause: "hold", since: trueNow() };
      await driver.push([
        stored("put back", { retryAt: trueNow() + FAST }),
        stored("put back after a try", { ...tried, retryAt: trueNow() + FAST, postponed }),
        stored("true backoff", { ...tried, retryAt: trueNow() + HOUR }),
        stored("true retryLater", { ...tried, retryAt: trueNow() + 7 * DAY }),
      ]);
      await queue.executeJobs();
      await queue.executeJobs();
      expect(seen.toSorted()).toEqual(["backoff", "backoff", "put back", "put back after a try"]);
    });

    test("a delay that was given under it is never shortened", async () => {
      const { queue, seen, add } = open(server.connection);
      setClock(FAST);
      await add("delay", { delay: "1h" });
      await queue.executeJobs();
      for (const offset of [0, 2 * HOUR]) {
        setClock(offset);
        await queue.executeJobs();
      }
      expect(seen).toEqual([]);
    });

    test("a job that was added with a date in the future ends no other job's wait", async () => {
      const { queue, seen, add } = open(server.connection, "7d");
      await add("waiting");
      await queue.executeJobs();
      const createdAt = new Date(trueNow() + 2 * FAST).toISOString();
      await queue.addBatch(JSON.stringify([{ taskName: "Flaky", taskData: { name: "dated ahead" }, createdAt }]));
      await queue.executeJobs();
      await queue.executeJobs();
      expect(seen).toEqual(["waiting", "dated ahead"]);
    });

    test("a delay is not cut short by a clock that was behind for a moment", async () => {
      const { queue, seen, add } = open(server.connection);
      await add("delay", { delay: "1d" });
      for (const offset of [0, -FAST, 0, HOUR]) {
        setClock(offset);
        await queue.executeJobs();
      }
      expect(seen).toEqual([]);
    });

    if (name === FILE.name)
      test("a job that it ran early is tried again at its own time", async () => {
        const { queue, seen, add } = open(server.connection);
        await add("early", { at: new Date(trueNow() + DAY) });
        for (const [offset, runs] of [
          [FAST, 1],
          [0, 1],
          [DAY + HOUR, 2],
        ]) {
          setClock(offset);
          await queue.executeJobs();
          expect(seen).toHaveLength(runs);
        }
      });

    if (name === FILE.name)
      test("a done job's key lasts at most 7 days from the time that the fast clock showed", async () => {
        const { queue, add } = open(server.connection, "0s");
        setClock(10 * DAY);
        const ids = await add("done", { key: "done" });
        await until(async () => (await queue.executeJobs()).done === 1);
        setClock(0);
        await queue.executeJobs();
        for (const day of [6, 16]) {
          setClock(day * DAY);
          expect(await add("again", { key: "done" })).toEqual(ids);
        }
        setClock(17 * DAY + HOUR);
        expect(await add("again", { key: "done" })).not.toEqual(ids);
      });

    if (name !== FILE.name)
      test("a dead worker's lease and a kept key get their usual length", async () => {
        const { queue, add } = open({ ...server.connection, retryAfter: "1s" });
        const { driver, queues } = await queue.connection.scope();
        const [own] = queues;
        setClock(FAST);
        await queue.executeJobs();
        const done = { ...job({ queue: own }), key: "report", state: "done", finishedAt: Date.now() };
        const key = { name: "report", id: done.id, queue: own, until: done.finishedAt + 7 * DAY };
        await driver.record([{ history: done, key }]);
        setClock(0);
        await add("leased");
        await driver.claim({ queues, limit: 1 });
        const late = Math.round((trueNow() + FAST) / 1000);
        if (name === REDIS.name)
          await server.cli(
            "zadd",
            `queues:${own}:reserved`,
            String(late),
            await server.cli("zrange", `queues:${own}:reserved`, "0", "0"),
          );
        else
          await query(
            server.connection.url,
            "UPDATE jobs SET reserved_at = ?, available_at = ?, created_at = ? WHERE queue = ?",
            [late, late, late, own],
          );
        await queue.executeJobs();
        await until(async () => (await driver.count(queues))[0].pending === 1);
        const keptUntil =
          name === REDIS.name
            ? Number(await server.cli("zscore", await server.cli("keys", "*:kept*"), "report")) * 1000
            : (await query(server.connection.url, "SELECT kept_until FROM jobq_keys"))[0].kept_until;
        expect(Math.round((keptUntil - trueNow()) / DAY)).toBe(7);
      });
  });
}

test("a job that 0.2.0 stored with `fromDelay` keeps that field and its time", async () => {
  const home = makeHome();
  const availableAt = new Date(trueNow() + DAY).toISOString();
  home.write(
    "jobs.json",
    JSON.stringify([{ id: "job_1", taskName: "Flaky", taskData: {}, availableAt, fromDelay: true }]),
  );
  await home.add("--task", "Flaky");
  expect(JSON.parse(home.read("jobs.json"))[0]).toMatchObject({ id: "job_1", availableAt, fromDelay: true });
});

// The SQS emulator runs in this process, so its clock would be set with the worker's.
describe.skipIf(lacks("beanstalkd"))("once a fast clock is corrected, on a broker", () => {
  const server = useServer(startBeanstalkd);

  test("a backoff lasts no longer than it was meant to", async () => {
    const { queue, seen, add } = open(server.connection, "1s");
    await add("backoff");
    setClock(FAST);
    await queue.executeJobs();
    setClock(0);
    expect(seen).toHaveLength(1);
    await until(async () => (await queue.executeJobs()).done === 1);
  });

  test("a key is not freed by a clock that was behind for a moment, and one that was kept too long lapses", async () => {
    const { queue, add } = open(server.connection, "0s");
    const finish = async (key) => {
      const ids = await add(key, { key });
      await until(async () => (await queue.executeJobs()).done === 1);
      return ids;
    };
    const runAt = (offset) => {
      setClock(offset);
      return queue.executeJobs();
    };
    const ofRightClock = await finish("right");
    for (const offset of [-FAST, 0]) await runAt(offset);
    expect(await add("again", { key: "right" })).toEqual(ofRightClock);
    setClock(FAST);
    const ofFastClock = await finish("fast");
    for (const offset of [0, 8 * DAY]) await runAt(offset);
    expect(await add("again", { key: "fast" })).not.toEqual(ofFastClock);
  });

  test.each([FAST, 3 * HOUR])("a hold's wait ends, also after an attempt, if the error was %i ms", async (error) => {
    const { queue, seen } = open(server.connection);
    const { driver, queues } = await queue.connection.scope();
    const tried = { attempts: 1, errors: [{ at: trueNow(), message: "earlier" }] };
    setClock(error);
    const held = { retryAt: Date.now() + 1000, postponed: { cause: "hold", since: Date.now() } };
    await driver.push([job({ taskName: "Flaky", queue: queues[0], data: '{"name":"held"}', ...tried, ...held })]);
    setClock(0);
    await until(async () => (await queue.executeJobs()) && seen.length > 0);
    expect(seen).toEqual(["held"]);
  });
});

describe.skipIf(lacks("beanstalkd") || REDIS.missing)("with a broker's ledger on a server", () => {
  const broker = useServer(startBeanstalkd);
  const ledger = useServer(REDIS.start);

  test("a done job's key gets its usual length, and a waiting job's key stays taken", async () => {
    const { queue, add } = open({ ...broker.connection, ledger: "books" }, "0s", { books: ledger.connection });
    const [waiting] = await add("waiting", { key: "waiting", at: new Date(trueNow() + 2 * FAST) });
    setClock(FAST);
    await add("done", { key: "done" });
    await until(async () => (await queue.executeJobs()).done === 1);
    setClock(0);
    await queue.executeJobs();
    const kept = await ledger.cli("keys", "*:kept*");
    const daysLeft = async (key) =>
      Math.round((Number(await ledger.cli("zscore", kept, `it/${key}`)) * 1000 - trueNow()) / DAY);
    expect([await daysLeft("done"), await daysLeft("waiting")]).toEqual([7, 74]);
    expect(await add("again", { key: "waiting" })).toEqual([waiting]);
  });
});
