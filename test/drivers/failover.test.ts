import { once } from "node:events";
import { existsSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { createConnection } from "mysql2/promise";
import { expect, onTestFinished, test } from "vitest";
import { makeHome } from "../support/home.js";
import { lacks } from "../support/programs.js";
import { startMariadb } from "../support/servers/mariadb.js";
import { startPostgres } from "../support/servers/postgres.js";
import type { TestServer } from "../support/servers/process.js";
import { askPostgres, forTest } from "../support/servers/queries.js";
import { startRedis } from "../support/servers/redis.js";
import { until } from "../support/wait.js";

const urlOf = (server: TestServer) => new URL(String(server.connection.url));

/** A watching run behind one address. As with DNS, pointing the address elsewhere leaves open connections as they are. */
async function watchBehindAddress(first: TestServer) {
  let current = first;
  const proxy = createServer((client) => {
    const server = connect(Number(urlOf(current).port), "127.0.0.1");
    client.on("error", () => server.destroy()).pipe(server);
    server.on("error", () => client.destroy()).pipe(client);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const url = Object.assign(urlOf(first), { port: (proxy.address() as AddressInfo).port });
  const connections = { server: { ...first.connection, url: url.href } };
  const tasks = { Work: { module: "./work.mjs" } };
  const home = makeHome({ config: { default: "server", connections, tasks } });
  home.write(
    "work.mjs",
    'import { writeFileSync } from "node:fs"; export default (name) => writeFileSync(new URL(name, import.meta.url), "");',
  );
  const run = home.start(["run", "--watch"]);
  return {
    home,
    pointAt: (server: TestServer) => (current = server),
    async runsJob(name: string) {
      const id = await home.add("--task", "Work", "--data", JSON.stringify(name));
      await until(() => run.child.exitCode !== null || run.output.stdout.includes(id), 30_000);
      expect([existsSync(home.path(name)), run.child.exitCode], run.output.stderr).toEqual([true, null]);
    },
    async refusesJob() {
      const { code, stderr } = await home.jobq("add", "--task", "Work");
      expect([code, stderr]).toEqual([69, expect.stringMatching(/read-only.*primary/s)]);
    },
  };
}

test.skipIf(lacks("redis-server"))("a watching run follows Redis when primary and replica swap roles", async () => {
  const options = { durable: false, args: ["--repl-diskless-sync-delay", "0"] };
  const [old, next] = await Promise.all([forTest(startRedis(options)), forTest(startRedis(options))]);
  await next.cli("replicaof", "127.0.0.1", String(old.port));
  const site = await watchBehindAddress(old);
  await site.runsJob("before");
  await next.cli("replicaof", "no", "one");
  await old.cli("replicaof", "127.0.0.1", String(next.port));
  await site.refusesJob();
  site.pointAt(next);
  await site.runsJob("after");
});

test.skipIf(lacks("postgres"))(
  "a watching run waits for a PostgreSQL standby, and leaves a demoted primary",
  async () => {
    const old = await forTest(startPostgres());
    const site = await watchBehindAddress(old);
    await site.runsJob("before");
    const next = await forTest(startPostgres({ standbyOf: old }));
    site.pointAt(next);
    await old.crash();
    await site.refusesJob();
    await askPostgres(next, "SELECT pg_promote()");
    await site.runsJob("promoted");

    await old.revive();
    await askPostgres(next, "ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()");
    site.pointAt(old);
    await site.runsJob("back");
  },
);

test.skipIf(lacks("mariadbd"))(
  "a watching run leaves a read_only MariaDB, even with an account that may write there",
  async () => {
    const [old, next] = await Promise.all([forTest(startMariadb()), forTest(startMariadb())]);
    const site = await watchBehindAddress(old);
    await site.runsJob("before");
    const admin = await createConnection(urlOf(old).href);
    await admin.query("SET GLOBAL read_only = 1").finally(() => admin.end());
    await site.refusesJob();
    site.pointAt(next);
    await site.runsJob("after");
  },
);
