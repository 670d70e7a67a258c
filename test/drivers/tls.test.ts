import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { createServer } from "node:tls";
import { createConnection } from "mysql2/promise";
import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { type Certificates, makeCertificates } from "../support/certificates.js";
import { example } from "../support/examples.js";
import { makeHome } from "../support/home.js";
import { freePort } from "../support/ports.js";
import { lacks } from "../support/programs.js";
import { startMariadb } from "../support/servers/mariadb.js";
import { startPostgres } from "../support/servers/postgres.js";
import { startRedis } from "../support/servers/redis.js";
import { until } from "../support/wait.js";

const REDIS = {
  name: "Redis",
  program: "redis-server",
  start: (options) => startRedis({ ...options, durable: false, password: "redis-test-password" }),
  documented: JSON.parse(example("docs/drivers/redis.md", "tls.json")).connections.cache,
};
const databases = JSON.parse(example("docs/drivers/database.md", "tls.json")).connections;
const POSTGRES = { name: "PostgreSQL", program: "postgres", start: startPostgres, documented: databases.pg };
const MARIADB = { name: "MariaDB", program: "mariadbd", start: startMariadb, documented: databases.maria };

const UNTRUSTED = /unable to verify the first certificate|self.signed certificate/;
const OTHER_HOST = /does not match certificate's altnames/;
const noOpenssl = lacks("openssl");

/** A home whose `ca.pem` is the authority of `trusted`. */
function homeFor(url: string, trusted?: Certificates) {
  const home = makeHome({
    config: {
      default: "secure",
      connections: { secure: { driver: url.startsWith("redis") ? "redis" : "database", url } },
      tasks: { Save: { command: ["/bin/sh", "-c", 'cat > "$JOBQ_HOME/saved.json"'] } },
    },
  });
  if (trusted) home.write("ca.pem", readFileSync(trusted.caFile));
  return home;
}

/** Starts a server. Returns a function that gives the documented URL, pointed at it. */
async function serve(backend, tls?: Certificates) {
  const server = await backend.start({ tls });
  onTestFinished(() => server.stop());
  const { username, password, port, pathname } = new URL(server.connection.url);
  return (changes = {}) => {
    const here = { hostname: "127.0.0.1", username, password, port, pathname };
    return Object.assign(new URL(backend.documented.url), here, changes).href;
  };
}

async function expectToWork(url: string, trusted?: Certificates) {
  const home = homeFor(url, trusted);
  expect(await home.jobq("add", "--task", "Save", "--data", '{"n":1}'), url).toMatchObject({ code: 0, stderr: "" });
  expect(await home.jobq("run"), url).toMatchObject({ code: 0 });
  expect(JSON.parse(home.read("saved.json"))).toEqual({ n: 1 });
}

/** Expects the command to exit with `code` and not to show the password, and returns its message. */
async function refusal(
  code: number,
  url: string,
  trusted?: Certificates,
  { args = ["add", "--task", "Save"], env = {} } = {},
) {
  const result = await homeFor(url, trusted).start(args, { env }).ended;
  expect(result.code, `${url}\n${result.stderr}`).toBe(code);
  expect(result.stdout + result.stderr).not.toContain(new URL(url).password);
  return result.stderr;
}

function expectTlsFailure(message: string, name: string, reason: RegExp) {
  expect(message).toMatch(new RegExp(`TLS to ${name} at \\S+ failed`));
  expect(message).toMatch(reason);
  expect(message).toMatch(/Stored jobs are kept.* Check .*sslrootcert=FILE/);
}

for (const backend of [REDIS, POSTGRES, MARIADB]) {
  const { name } = backend;

  describe.skipIf(noOpenssl || lacks(backend.program))(`TLS to ${name}`, () => {
    test.each([
      ["IP:127.0.0.1", "127.0.0.1", "localhost"],
      ["DNS:localhost", "localhost", "127.0.0.1"],
    ])("with a certificate for %s, runs a job at %s and refuses %s", async (names, right, wrong) => {
      const certificates = makeCertificates(names);
      const url = await serve(backend, certificates);
      await expectToWork(url({ hostname: right }), certificates);
      expectTlsFailure(await refusal(69, url({ hostname: wrong }), certificates), name, OTHER_HOST);
    });

    test("refuses a certificate from an authority that it does not trust", async () => {
      const certificates = makeCertificates();
      const url = await serve(backend, certificates);
      const publicOnly = url({ search: backend === REDIS ? "" : "?sslmode=verify-full" });
      expectTlsFailure(await refusal(69, publicOnly), name, UNTRUSTED);
      expectTlsFailure(await refusal(69, url(), makeCertificates(), { args: ["run"] }), name, UNTRUSTED);
      if (backend !== REDIS) await expectToWork(url({ search: "?sslmode=no-verify" }));
      if (backend === POSTGRES) return;
      const env = { NODE_TLS_REJECT_UNAUTHORIZED: "0" };
      expectTlsFailure(await refusal(69, publicOnly, undefined, { env }), name, UNTRUSTED);
    });

    test("never falls back to plain text", async () => {
      const url = await serve(backend);
      const certificates = makeCertificates();
      if (backend === REDIS) {
        // Whether Redis answers a handshake with an error or with silence depends on the random bytes in it.
        expect(await refusal(69, url(), certificates)).toMatch(/Stored jobs are kept.* Check .*TLS/);
      } else {
        for (const search of ["?sslmode=verify-full", "?sslmode=prefer", "?sslrootcert=ca.pem", "?ssl=true"]) {
          expectTlsFailure(await refusal(69, url({ search }), certificates), name, /does not support/);
        }
      }
      const plain = backend === REDIS ? { protocol: "redis:", search: "" } : { search: "?sslmode=disable" };
      expect(await homeFor(url(plain)).list()).toEqual([]);
    });
  });
}

describe.skipIf(noOpenssl)("a URL with no TLS mode", () => {
  /** It is for another host, and from an authority that jobq is not told of. */
  const stranger = () => makeCertificates("DNS:db.example.com");

  async function started(backend, options) {
    const server = await backend.start(options);
    onTestFinished(() => server.stop());
    return { server, url: String(server.connection.url) };
  }

  describe.skipIf(lacks("postgres"))("to PostgreSQL", () => {
    async function ask(url: string, query: string) {
      const client = new pg.Client(url);
      await client.connect();
      return (await client.query(query).finally(() => client.end())).rows;
    }

    /** Whether the connection that adds a job is encrypted. */
    async function isEncrypted(url: string, used = url, env = {}) {
      await homeFor(url).add("--task", "Save");
      const ssl = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
      await ask(url, `CREATE OR REPLACE FUNCTION is_tls() RETURNS boolean LANGUAGE sql AS '${ssl}'`);
      await ask(url, "TRUNCATE jobs; ALTER TABLE jobs ADD IF NOT EXISTS tls boolean DEFAULT is_tls()");
      expect(await homeFor(used).start(["add", "--task", "Save"], { env }).ended).toMatchObject({ code: 0 });
      return (await ask(url, "SELECT tls FROM jobs"))[0].tls;
    }

    test("is encrypted if the server offers that, and a mode from elsewhere still counts", async () => {
      const { url } = await started(POSTGRES, { tls: stranger(), admits: "host" });
      const { username, password, port } = new URL(url);
      const inParts = `postgres:///postgres?host=127.0.0.1&port=${port}&user=${username}&password=${password}`;
      for (const used of [url, inParts]) expect(await isEncrypted(url, used)).toBe(true);
      for (const search of ["?sslmode=disable", "?ssl=0"]) expect(await isEncrypted(url, url + search)).toBe(false);
      expect(await isEncrypted(url, url, { PGSSLMODE: "disable" })).toBe(false);
      expectTlsFailure(await refusal(69, url, undefined, { env: { PGSSLMODE: "require" } }), "PostgreSQL", UNTRUSTED);
    });

    test("encrypts a watching run's listener, also after a restart", async () => {
      const { server, url } = await started(POSTGRES, { tls: stranger(), admits: "host" });
      homeFor(url).start(["run", "--watch"]);
      const sessions = () =>
        ask(
          url,
          "SELECT ssl, query FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) WHERE application_name = 'jobq'",
        );
      async function expectEncrypted() {
        await until(async () => (await sessions()).some(({ query }) => query.startsWith("LISTEN")));
        expect((await sessions()).filter(({ ssl }) => !ssl)).toEqual([]);
      }
      await expectEncrypted();
      await server.crash();
      await server.revive();
      await expectEncrypted();
    });

    test.each([
      ["has no TLS", () => ({})],
      ["admits only plain text", () => ({ tls: stranger(), admits: "hostnossl" })],
      [
        "has only a TLS that Node no longer speaks",
        () => ({
          tls: stranger(),
          admits: "host",
          flags: ["--ssl_min_protocol_version=TLSv1", "--ssl_max_protocol_version=TLSv1.1"],
        }),
      ],
    ])("works with a server that %s", async (_, options) => {
      await expectToWork((await started(POSTGRES, options())).url);
    });

    test("tries a refused login again in plain text, as psql does", async () => {
      const { url } = await started(POSTGRES, { tls: stranger(), admits: "host" });
      const [{ hba_file }] = await ask(url, "SHOW hba_file");
      writeFileSync(hba_file, "hostnossl all all 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n");
      await ask(url, "SELECT pg_reload_conf()");
      const stale = url.replace("test-password", "stale");
      await until(() => ask(stale, "SELECT 1").catch(() => false));
      for (const password of ["stale", ""]) await expectToWork(Object.assign(new URL(url), { password }).href);
    });

    test("shows the real cause where only TLS is admitted", async () => {
      const { url } = await started(POSTGRES, { tls: stranger() });
      expect(await refusal(69, url.replace("test-password", "wrong"))).toMatch(
        /with TLS: password authentication failed.*; without TLS: no pg_hba.conf entry/,
      );
      await ask(`${url}?sslmode=no-verify`, "CREATE ROLE locked NOLOGIN PASSWORD 'hunter2'");
      const locked = Object.assign(new URL(url), { username: "locked", password: "hunter2" }).href;
      expect(await refusal(69, locked)).toContain('is unavailable (role "locked" is not permitted to log in)');
    });

    test("does not speak of TLS when a server without it refuses a password", async () => {
      const { url } = await started(POSTGRES, {});
      expect(await refusal(69, url.replace("test-password", "wrong"))).toContain("(password authentication failed");
    });
  });

  describe.skipIf(lacks("mariadbd"))("to MariaDB", () => {
    /** Keeps one connection open, so that asking changes no count. */
    async function counters(url: string) {
      const link = await createConnection(url);
      onTestFinished(() => link.end());
      return async (name: string) => Number((await link.query(`SHOW GLOBAL STATUS LIKE '${name}'`))[0][0].Value);
    }

    test("is encrypted if the server offers that, unless it says not to", async () => {
      const { url } = await started(MARIADB, { tls: stranger(), allowsPlainText: true });
      const count = await counters(url);
      for (const search of ["?sslmode=disable", "?ssl=false"]) await expectToWork(url + search);
      expect(await count("Ssl_accepts")).toBe(0);
      const before = await count("Connections");
      for (const scheme of ["mariadb:", "mysql:"]) await expectToWork(url.replace("mariadb:", scheme));
      expect(await count("Ssl_accepts")).toBe((await count("Connections")) - before);
    });

    test("works with a server that has no TLS, and never hangs up on it", async () => {
      const { url } = await started(MARIADB, {});
      const count = await counters(url);
      const before = await count("Aborted_connects");
      await expectToWork(url);
      expect(await count("Aborted_connects")).toBe(before);
    });

    test("works with a server that has only a TLS that Node no longer speaks", async () => {
      const options = { tls: stranger(), allowsPlainText: true, flags: ["--tls-version=TLSv1.1"] };
      await expectToWork((await started(MARIADB, options)).url);
    });
  });
});

test.skipIf(noOpenssl || lacks("mariadbd"))(
  "mysql2's own ssl parameter checks the host, unless it says not to",
  async () => {
    const certificates = makeCertificates("DNS:db.example.com");
    const url = await serve(MARIADB, certificates);
    const withOptions = (options: object) => url({ search: `?sslrootcert=ca.pem&ssl=${JSON.stringify(options)}` });
    expectTlsFailure(await refusal(69, withOptions({}), certificates), "MariaDB", OTHER_HOST);
    await expectToWork(withOptions({ verifyIdentity: false }), certificates);
  },
);

test.skipIf(noOpenssl || lacks("redis-server"))(
  "names the setting by which Redis demands a client certificate",
  async () => {
    const certificates = makeCertificates();
    const server = await REDIS.start({ tls: certificates });
    onTestFinished(() => server.stop());
    await server.cli("config", "set", "tls-ca-cert-file", certificates.caFile, "tls-auth-clients", "yes");
    expect(await refusal(69, `${server.connection.url}?sslrootcert=ca.pem`, certificates)).toContain(
      "tls-auth-clients",
    );
  },
);

test.skipIf(noOpenssl)("the handshake with Redis names the host, for a proxy to route by", async () => {
  const certificates = makeCertificates("DNS:localhost");
  const named: unknown[] = [];
  const proxy = createServer(certificates.server, (socket) => {
    named.push(socket.servername);
    socket.destroy();
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const { port } = proxy.address() as AddressInfo;
  await refusal(69, `rediss://:hunter2@localhost:${port}?sslrootcert=ca.pem`, certificates);
  expect(new Set(named)).toEqual(new Set(["localhost"]));
});

test.each([
  ["postgres", "sslMode=verify-full", "TLS parameter"],
  ["postgres", "sslmode=", "TLS parameter"],
  ["postgres", "ssl=require", "TLS parameter"],
  ["mysql", "ssl-mode=REQUIRED", "TLS parameter"],
  ["mysql", "tls=true", "TLS parameter"],
  ["mysql", "ssl={verifyIdentity}", "TLS parameter"],
  ["redis", "sslrootcert=ca.pem", "Use rediss://"],
  ["rediss", "tls=true", "Use rediss://"],
  ...["postgres", "mysql", "rediss"].flatMap((scheme) => [
    [scheme, "sslrootcert=missing.pem", "cannot be used (ENOENT)"],
    [scheme, "sslrootcert=config.json", "holds no certificate"],
  ]),
])("a %s url with ?%s is refused as a wrong setting", async (scheme, search, words) => {
  const message = await refusal(78, `${scheme}://app:hunter2@127.0.0.1:${await freePort()}/0?${search}`);
  expect(message).toContain(words);
  expect(message).toContain("No job was touched");
});
