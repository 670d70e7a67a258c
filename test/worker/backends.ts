import { afterAll, beforeAll, describe, onTestFinished } from "vitest";
import { Job, QueueManager } from "../../src/index.js";
import { makeHome } from "../support/home.js";
import { lacks } from "../support/programs.js";
import { startBeanstalkd } from "../support/servers/beanstalkd.js";
import { startMariadb } from "../support/servers/mariadb.js";
import { startPostgres } from "../support/servers/postgres.js";
import { startRedis } from "../support/servers/redis.js";
import { type SqsServer, startSqs } from "../support/servers/sqs.js";

const local = (connection) => async () => ({ connection, stop() {} });

const BACKENDS = {
  "the file store": { start: local({ driver: "file" }) },
  SQLite: { start: local({ driver: "database", url: "sqlite:queue.sqlite" }) },
  PostgreSQL: { start: () => startPostgres(), program: "postgres" },
  MariaDB: { start: () => startMariadb(), program: "mariadbd" },
  Redis: { start: () => startRedis({ durable: false }), program: "redis-server" },
  beanstalkd: { start: () => startBeanstalkd(), program: "beanstalkd" },
  SQS: { start: () => startSqs() },
};

export const mail = (email: string) => new Job("Send Email", { email, subject: "Hello", text: "Hi" });

/** Declares the same tests on each backend. Their `open` gives a new home, with a queue of its own and no notes. */
export function onBackends(names: (keyof typeof BACKENDS)[], declare) {
  for (const name of names) {
    const { start, program = undefined } = BACKENDS[name];
    describe.skipIf(program && lacks(program))(`on ${name}`, () => {
      let server: Partial<SqsServer>;
      let opened = 0;
      beforeAll(async () => {
        server = await start();
      });
      afterAll(() => server.stop());

      async function open({ env = undefined, tasks = undefined, config = {}, suffix = "" } = {}) {
        const own = { ...server.connection, ...(name !== "the file store" && { queue: `queue-${++opened}${suffix}` }) };
        await server.createQueue?.(own.queue);
        const home = makeHome({ env, config: { default: "own", connections: { own }, ...config } });
        const queue = new QueueManager({ home: home.dir, tasks }).connection();
        onTestFinished(() => queue.close());
        const driver = await queue.connection.driver();
        for (const [note, text] of await driver.readNotes()) await driver.swapNote(note, text, undefined);

        /** Starts a watching run, which ends with the test. */
        function watch(options = {}) {
          const stop = new AbortController();
          const run = queue.executeJobs({ watch: true, signal: stop.signal, ...options });
          onTestFinished(async () => {
            stop.abort();
            await run;
          });
        }
        return { home, queue, driver, watch, server };
      }
      declare(open, name, () => server.connection);
    });
  }
}
