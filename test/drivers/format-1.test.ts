// What jobq 0.1.0, and each later format, stored on a server opens whole. The fixtures' READMEs say how the dumps were made.
import { readFileSync } from "node:fs";
import { Redis } from "ioredis";
import Sqlite from "libsql";
import { describe, expect, onTestFinished, test } from "vitest";
import { Job, JobQueue } from "#dist/index";
import { collect } from "../../src/contract/trial.js";
import { fixture, makeHome } from "../support/home.js";
import { lacks } from "../support/programs.js";
import { startRedis } from "../support/servers/redis.js";
import { emptyDatabase, MARIADB, POSTGRES, query, SQLITE, useServer } from "./database/databases.js";

const REDIS = { name: "Redis", missing: lacks("redis-server"), start: () => startRedis({ durable: false }) };
const BOTH = { queue: "default,reports" };

/** Moves every Unix time, in seconds or milliseconds, so that the dump is as if just made: servers use their own clock. */
function madeNow(text, dumpedAt) {
  const shift = Math.floor((Date.now() - dumpedAt) / 1000);
  return text.replace(
    /(?<![\w.])(179\d{7})(\d{3})?\b/g,
    (_, seconds, rest = "") => `${Number(seconds) + shift}${rest}`,
  );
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

for (const [format, { name, missing, start }, file, load] of [1, 2].flatMap((n) =>
  DUMPS.map((dump) => [n, ...dump] as const),
)) {
  describe.skipIf(missing)(`format ${format} on ${name}`, () => {
    const read = (dump) => readFileSync(fixture(`format-${format}-servers/${dump}`), "utf8");
    const server = useServer(start);

    async function open() {
      const seen = read(file.replace(/\w+$/, "expected.json"));
      // Both are moved in one step, and so by the same amount.
      const [dump, expected] = madeNow(`${read(file)}\0${seen}`, JSON.parse(seen).dumpedAt).split("\0");
      const url = await load(server, dump);
      const connections = { server: { ...server.connection, url, retryAfter: 3600 } };
      const ran = [];
      const handler = (data) => void ran.push(data);
      const queue = new JobQueue({
        home: makeHome({ config: { default: "server", connections } }).dir,
        tasks: { Work: handler, Broken: handler, Limited: { handler, rateLimit: "1/1h" } },
      });
      onTestFinished(() => queue.close());
      const { records, history, conditions } = JSON.parse(expected);
      const idOf = (state) => records.find(({ job }) => JSON.parse(job.data).is === state).job.id;
      return { queue, url, ran, idOf, records, history, conditions };
    }

    test("has every job, history entry, pause and hold", async () => {
      const { queue, records, history, conditions } = await open();
      expect(await collect(queue.records(BOTH))).toMatchObject(records);
      expect(await collect(queue.history(BOTH))).toMatchObject(history);
      expect(await queue.conditions(BOTH)).toMatchObject(conditions);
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
