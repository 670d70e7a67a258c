import { once } from "node:events";
import { connect as connectTo, createServer } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { asFailed } from "../../../src/model/job.js";
import { ROOT, start } from "../../support/command.js";
import { until } from "../../support/wait.js";
import { emptyDatabase, job, list, MARIADB, open, POSTGRES, query, settle, take, useServer } from "./databases.js";

const TABLES = ["jobs", "jobq_failed", "jobq_history", "jobq_keys", "jobq_notes"];
const MARIADB_SLEEPERS = "SELECT 1 FROM information_schema.processlist WHERE state = 'User sleep'";

const failure = (promise) => promise.then(expect.unreachable, (error) => error);

/** Passes traffic on to the server until `frozen` is set. */
async function startProxy(url: string) {
  const through = new URL(url);
  const serverPort = Number(through.port);
  const proxy = { frozen: false, url: "" };
  const sockets = [];
  const listener = createServer((near) => {
    const far = connectTo(serverPort, "127.0.0.1");
    sockets.push(near, far);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from.on("data", (bytes) => proxy.frozen || to.write(bytes));
      from.on("error", () => {}).on("close", () => proxy.frozen || to.destroy());
    }
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    listener.close();
    for (const socket of sockets) socket.destroy();
  });
  through.port = String(listener.address().port);
  return Object.assign(proxy, { url: through.href });
}

function withLogin(url: string, username: string, password: string) {
  return Object.assign(new URL(url), { username, password: encodeURIComponent(password) }).href;
}

for (const database of [POSTGRES, MARIADB]) {
  describe.skipIf(database.missing)(database.name, () => {
    const server = useServer(database.start);
    const isPostgres = database === POSTGRES;

    test("is unavailable while the server is down, and goes on with the same claims once it is back", async () => {
      const url = await emptyDatabase(server);
      const driver = await open(url);
      await driver.push([job(), job()]);
      const [claim] = await take(driver);
      await server.crash();
      const errors = [await failure(settle(driver, claim, "finish")), await failure(take(await open(url)))];
      await server.revive();
      for (const error of errors) expect(error.code).toBe("UNAVAILABLE");
      expect(errors[1].message).toBe(`${database.name} at ${new URL(url).host} is unavailable (ECONNREFUSED)`);
      expect(await settle(driver, claim, "finish")).toBe(true);
      expect(await list(driver)).toHaveLength(1);
    });

    test("gives up on a server that hangs, before or after the login, and recovers", async () => {
      const proxy = await startProxy(await emptyDatabase(server));
      const [connected, unconnected] = [await open(proxy.url), await open(proxy.url)];
      await connected.push([job()]);
      proxy.frozen = true;
      for (const error of await Promise.all([failure(take(connected)), failure(take(unconnected))])) {
        expect(error).toMatchObject({ code: "UNAVAILABLE", message: expect.stringContaining("no answer in") });
      }
      proxy.frozen = false;
      expect(await take(connected)).toHaveLength(1);
    });

    test("says that the login was refused, without the password", async () => {
      const error = await failure(take(await open(withLogin(server.connection.url, "jobq", "wrong-secret"))));
      expect(error).toMatchObject({
        code: "UNAVAILABLE",
        message: expect.stringMatching(/authentication failed|denied/),
      });
      expect(`${error.stack} ${error.advice}`).not.toContain("wrong-secret");
    });

    test("needs no right to create tables once they exist, and until then says what to do", async () => {
      const url = await emptyDatabase(server);
      const password = "p@ss/w#rd?%";
      const account = isPostgres ? "limited" : "limited@'127.0.0.1'";
      await query(url, `CREATE USER ${account} ${isPostgres ? "PASSWORD" : "IDENTIFIED BY"} '${password}'`);
      await query(url, isPostgres ? "REVOKE CREATE ON SCHEMA public FROM PUBLIC" : `GRANT SELECT ON * TO ${account}`);
      const limited = await open(withLogin(url, "limited", password));
      expect(await failure(take(limited))).toMatchObject({
        code: "SETTINGS",
        message: expect.stringContaining(`could not create ${TABLES.join(", ")}`),
      });

      await (await open(url)).count(["default"]);
      for (const table of TABLES) await query(url, `GRANT SELECT, INSERT, UPDATE, DELETE ON ${table} TO ${account}`);
      if (isPostgres) await query(url, "GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO limited");
      await limited.push([job({ key: "once" })]);
      const [claim] = await take(limited);
      expect(await settle(limited, claim, "fail", asFailed(claim.job, "it broke", Date.now()))).toBe(true);
    });

    test("lets a process end with the driver open, but not before its call is answered", async () => {
      const settings = { name: "db", queue: "default", retryAfter: 1000, url: await emptyDatabase(server) };
      const script = `require("./src/drivers/database/driver.ts").connectDatabase(${JSON.stringify(settings)})
        .then(async (driver) => console.log(await driver.count(), await driver.count()))`;
      const { child, ended } = start(process.execPath, ["--require", "tsx/cjs", "-e", script], { cwd: ROOT });
      onTestFinished(() => void child.kill());
      expect(await ended).toMatchObject({ code: 0, stdout: "[] []\n" });
    });

    test("keeps 4-byte characters in tables of an older character set", async () => {
      const url = await emptyDatabase(server, isPostgres ? "ENCODING 'LATIN1' TEMPLATE template0" : "");
      await (await open(url)).count(["default"]);
      if (!isPostgres) await query(url, "ALTER TABLE jobs CONVERT TO CHARACTER SET utf8mb3");
      const driver = await open(url);
      await driver.push([job({ data: '"é 日本語 🙂"' })]);
      expect(JSON.parse((await take(driver))[0].job.data)).toBe("é 日本語 🙂");
    });

    test("waits for a slow statement while the server is well", async () => {
      const url = await emptyDatabase(server);
      const driver = await open(url);
      await driver.count(["default"]);
      const [hold, held] = isPostgres
        ? [
            "DO $$ BEGIN LOCK jobs; PERFORM pg_sleep(3); END $$",
            "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
          ]
        : [
            "BEGIN NOT ATOMIC START TRANSACTION; SELECT COUNT(*) INTO @rows FROM jobs FOR UPDATE; DO SLEEP(3); COMMIT; END",
            MARIADB_SLEEPERS,
          ];
      const holding = query(url, hold);
      await until(async () => (await query(url, held)).length > 0);
      expect(await driver.push([job()])).toMatchObject([{ added: true }]);
      await holding;
    });

    if (isPostgres) return;

    test("refuses a job over max_allowed_packet, and can still fail one just under it", async () => {
      const url = await emptyDatabase(server);
      await query(url, "SET GLOBAL max_allowed_packet = 1048576");
      onTestFinished(() => query(url, "SET GLOBAL max_allowed_packet = DEFAULT"));
      const driver = await open(url);
      const sized = (bytes) => job({ data: `"${"'".repeat(bytes)}"` });
      expect(await failure(driver.push([job(), sized(2_000_000)]))).toMatchObject({
        code: "BAD_INPUT",
        advice: expect.stringContaining("max_allowed_packet"),
      });
      await driver.push([sized(780_000), sized(780_000)]);
      const claims = await take(driver, 5);
      const failures = claims.map((claim) => ({
        claim,
        action: "fail",
        job: asFailed({ ...claim.job, output: "x".repeat(65_536) }, "it broke", Date.now()),
      }));
      expect(await driver.settle(failures)).toEqual([true, true]);
    });

    test("passes over only the jobs that another worker is in the middle of claiming", async () => {
      const url = await emptyDatabase(server);
      const driver = await open(url);
      const jobs = ["a", "a", "b", "b"].map((queue) => job({ queue }));
      await driver.push(jobs.slice(0, 1));
      await driver.push(jobs.slice(2));
      await query(url, "CREATE TRIGGER stall BEFORE UPDATE ON jobs FOR EACH ROW DO IF(OLD.id = 1, SLEEP(2), 0)");
      const stalled = take(driver, 5, "a");
      await until(async () => (await query(url, MARIADB_SLEEPERS)).length > 0);
      await driver.push(jobs.slice(1, 2));
      const claims = [...(await take(driver, 1, "a")), ...(await take(driver, 1, "b"))];
      expect([...(await stalled), ...claims].map(({ job }) => job.id)).toEqual(jobs.slice(0, 3).map(({ id }) => id));
    });

    test("refuses a table that cannot lock rows", async () => {
      const url = await emptyDatabase(server);
      await query(url, "CREATE TABLE jobs (id int) ENGINE = MyISAM");
      expect(await failure(take(await open(url)))).toMatchObject({
        code: "SETTINGS",
        advice: expect.stringContaining("ALTER TABLE jobs ENGINE = InnoDB"),
      });
    });
  });
}
