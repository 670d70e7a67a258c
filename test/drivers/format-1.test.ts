// What each release stored on a server, and a whole home of 0.3.0, opens whole. The fixtures' READMEs say how they were made.
import { cpSync, readFileSync } from "node:fs";
import { Redis } from "ioredis";
import Sqlite from "libsql";
import { simpleParser } from "mailparser";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Job, JobQueue } from "#dist/index";
import { collect } from "../../src/contract/case-context.js";
import { Notices } from "../../src/monitor/notices/state.js";
import { ListNames } from "../../src/outbox/blocks/list-names.js";
import { Notes, setMainQueue } from "../../src/state/notes.js";
import { Outages } from "../../src/state/outages.js";
import { fixture, makeHome } from "../support/home.js";
import { lacks } from "../support/programs.js";
import { startRedis } from "../support/servers/redis.js";
import { emptyDatabase, MARIADB, POSTGRES, query, SQLITE, useServer } from "./database/databases.js";

const REDIS = { name: "Redis", missing: lacks("redis-server"), start: () => startRedis({ durable: false }) };
const BOTH = { queue: "default,reports" };

const codesOf = (items = []) => items.map(({ code }) => code);

/** Moves every Unix time and ISO time, so that the dump is as if just made: servers use their own clock. */
function madeNow(text, dumpedAt) {
  const shift = Math.floor((Date.now() - dumpedAt) / 1000);
  return text
    .replace(/(?<![\w.])((?:179|18\d)\d{7})(\d{3})?\b/g, (_, seconds, rest = "") => `${Number(seconds) + shift}${rest}`)
    .replace(/\d{4}-\d\d-\d\dT[\d:.]{12}Z/g, (time) => new Date(Date.parse(time) + shift * 1000).toISOString());
}

async function loadSql(server, dump) {
  const url = await emptyDatabase(server);
  if (url.startsWith("sqlite:")) new Sqlite(url.slice("sqlite:".length)).exec(dump);
  else await query(url.startsWith("mariadb:") ? `${url}?multipleStatements=true` : url, dump);
  return url;
}

async function loadRedis({ connection: { url } }, dump) {
  const client = new Redis(url);
  const commands = dump.trimEnd().split("\n");
  await client.flushdb();
  for (const [name, ...args] of commands.map((line) => JSON.parse(line))) await client.call(name, args);
  client.disconnect();
  return url;
}

const DUMPS = [
  [SQLITE, "sqlite.sql", loadSql],
  [POSTGRES, "postgres.sql", loadSql],
  [MARIADB, "mariadb.sql", loadSql],
  [REDIS, "redis.jsonl", loadRedis],
] as const;

/** Loads a dump. Gives the connection to it, and what the release that wrote it saw there. */
async function restore(format, server, file, load) {
  const read = (name) => readFileSync(fixture(`format-${format}-servers/${name}`), "utf8");
  const seen = read(file.replace(/\w+$/, "expected.json"));
  // Both are moved in one step, and so by the same amount.
  const [dump, expected] = madeNow(`${read(file)}\0${seen}`, JSON.parse(seen).dumpedAt).split("\0");
  const url = await load(server, dump);
  const config = { default: "server", connections: { server: { ...server.connection, url, retryAfter: 3600 } } };
  return { url, config, expected: JSON.parse(expected) };
}

for (const [format, { name, missing, start }, file, load] of [1, 2].flatMap((n) =>
  DUMPS.map((dump) => [n, ...dump] as const),
)) {
  describe.skipIf(missing)(`format ${format} on ${name}`, () => {
    const server = useServer(start);

    async function open() {
      const { url, config, expected } = await restore(format, server, file, load);
      const ran = [];
      const handler = (data) => void ran.push(data);
      const queue = new JobQueue({
        home: makeHome({ config }).dir,
        tasks: { Work: handler, Broken: handler, Limited: { handler, rateLimit: "1/1h" } },
      });
      onTestFinished(() => queue.close());
      const { records, history, conditions } = expected;
      const idOf = (state) => records.find(({ job }) => JSON.parse(job.data).is === state).job.id;
      return { queue, url, ran, idOf, records, history, conditions };
    }

    test("has every job, history entry, pause and hold", async () => {
      const { queue, records, history, conditions } = await open();
      expect(await collect(queue.records(BOTH))).toMatchObject(records);
      expect(await collect(queue.history(BOTH))).toMatchObject(history);
      expect(await queue.conditions(BOTH)).toMatchObject(conditions);
    });

    test("gives each error a code", async () => {
      const { queue } = await open();
      const records = [
        ...(await collect(queue.records(BOTH))).map(({ job }) => job),
        ...(await collect(queue.history(BOTH))),
      ];
      expect(records.flatMap(({ errors }) => codesOf(errors))).toEqual(["other", "other", "other"]);
    });

    test("still refuses the keys of pending, failed and done jobs", async () => {
      const { queue, idOf, history } = await open();
      const add = (key) => queue.addJob(new Job("Work", {}), { key });
      expect(await add("pending-key")).toBe(idOf("pending, with a key"));
      expect(await add("failed-key")).toBe(idOf("failed"));
      expect(await add("kept-key")).toBe(history.at(-2).id);
    });

    test("runs what is due or retried, and nothing that is leased, delayed, paused or over its rate", async () => {
      const { queue, ran, idOf } = await open();
      await queue.retryJobs([idOf("failed")]);
      await queue.addJob(new Job("Limited", { is: "over its rate" }));
      await queue.executeJobs(BOTH);
      expect(ran).toEqual([
        { is: "pending", big: 130775545883395173n, text: 'Zoë\'s "🙂" \\' },
        { is: "pending, with a key" },
        { is: "failed" },
      ]);
    });

    if (load === loadSql) {
      test("leaves Laravel's row in failed_jobs when jobq's failed jobs are removed", async () => {
        const { queue, url, idOf } = await open();
        expect((await queue.removeJobs({ state: "failed" })).changed).toEqual([idOf("failed")]);
        expect(await query(url, "SELECT connection, exception FROM failed_jobs")).toEqual([
          { connection: "database", exception: "RuntimeException: no such report" },
        ]);
      });
    }
  });
}

const EVERY = { queue: "urgent,default,bulk,reports" };
const SETTINGS = JSON.parse(readFileSync(fixture("format-3/config.json"), "utf8"));

/** 0.3.0 stored no codes, so each comes from a text. */
async function expectCodes(queue) {
  const jobs = (await collect(queue.records(EVERY))).map(({ job }) => job);
  const job = (id) => jobs.find((one) => one.id === id);
  expect(["lacks-sender", "partly", "deferred", "failed", "broken"].map((id) => codesOf(job(id).errors))).toEqual([
    ["other"],
    ["mailboxFull"],
    ["refused"],
    ["noMailbox", "noMailbox"],
    ["other", "other"],
  ]);
  expect(codesOf(queue.deliveryOf(job("partly")).deliveries).sort()).toEqual(["accepted", "mailboxFull", "other"]);
  const history = await collect(queue.history(EVERY));
  const entry = (id) => history.find((one) => one.id === id);
  expect(codesOf(entry("corrected").errors)).toEqual(["noMailbox"]);
  expect(["sent", "bounced", "failed", "skipped"].map((id) => codesOf(entry(id).deliveries))).toEqual([
    ["accepted", "accepted"],
    ["noMailbox"],
    ["noMailbox"],
    ["other"],
  ]);
}

/** Checks the story that format-3/README.md tells, and gives the open queue. */
async function expectFormat3(home, { records, history, conditions, blocks, unsubscribeToken }) {
  const queue = new JobQueue({ home: home.dir });
  onTestFinished(() => queue.close());
  expect(await collect(queue.records(EVERY))).toMatchObject(records);
  expect(await collect(queue.history(EVERY))).toMatchObject(history);
  await expectCodes(queue);
  // Redis gives its notes in no fixed order.
  const byTask = (found) => ({ ...found, holds: found.holds.toSorted((a, b) => a.task.localeCompare(b.task)) });
  expect(byTask(await queue.conditions(EVERY))).toMatchObject(byTask(conditions));
  expect(await collect(await queue.blockList.entries())).toMatchObject(blocks);
  expect(await queue.blockList.unsubscribe(unsubscribeToken)).toEqual({
    address: "gus@example.com",
    list: "newsletter",
  });

  const add = (key) => queue.addJob(new Job("Work", {}), { key });
  expect(await add("done-key")).toBe("sent");
  expect(await add("welcome:eve@example.com")).toBe("forgotten");
  expect(await add("timed-key")).toBe(records.find(({ job }) => job.timedKey).job.id);

  expect(await queue.schedules()).toMatchObject([
    { name: "nightly", last: { id: history.find(({ scheduledBy }) => scheduledBy).id } },
    { name: "weekly", pausedAt: expect.any(Number) },
  ]);
  const driver = await queue.connection.driver();
  // The build has told only its own copy of `Notes`.
  if (!queue.connection.capabilities.coversEveryQueue) setMainQueue(driver, "default");
  const notes = await Notes.read(driver);
  const stored = (prefix, isShared = false) => notes.of({ prefix, isShared }).all();
  expect([...stored("stop:", true).values()]).toContainEqual({ at: expect.any(Number), ids: ["in-flight"] });
  expect(new ListNames(notes).all).toEqual(["newsletter"]);
  expect(new Outages(notes).get("missing")).toMatchObject({ task: "Missing", cause: "settings" });
  expect(new Notices(notes).of("mail").value.news.failed).toMatchObject([{ id: "failed" }, { id: "broken" }]);
  expect([...stored("mailbox:").values()].map(({ cursor }) => cursor.lastUid)).toEqual([1]);
  return queue;
}

for (const [{ name, missing, start }, file, load] of DUMPS) {
  describe.skipIf(missing)(`format 3 on ${name}`, () => {
    const server = useServer(start);

    test("opens whole", async () => {
      const { config, expected } = await restore(3, server, file, load);
      await expectFormat3(makeHome({ config: { ...SETTINGS, ...config } }), expected);
    });
  });
}

test("a home in format 3 opens whole, with its kept mail", async () => {
  const home = makeHome();
  cpSync(fixture("format-3"), home.dir, { recursive: true });
  const expected = JSON.parse(home.read("expected.json"));
  vi.useFakeTimers({ toFake: ["Date"], now: expected.dumpedAt });
  onTestFinished(() => void vi.useRealTimers());
  const queue = await expectFormat3(home, expected);
  const { attachments } = await simpleParser(
    Buffer.from(await queue.emlOf(expected.history.find(({ id }) => id === "sent"))),
  );
  expect(attachments.map(({ content }) => String(content))).toEqual(["Terms and conditions.\n".repeat(160)]);
});
