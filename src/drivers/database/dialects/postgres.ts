import type { Socket } from "node:net";
import type * as Pg from "pg";
import type { ConnectionConfig } from "../../../model/driver.js";
import { checkTlsParameters, isTlsError, loadClient, readAuthority, UNCHECKED_TLS } from "../../client.js";
import { joined, type Sql, sql } from "../sql.js";
import type { Dialect, ErrorKind, SchemaInfo, SqlConnection, SqlSession, TableNames } from "./dialect.js";
import { STANDARD } from "./dialect.js";
import { postgresRisks } from "./risks.js";

/** By SQLSTATE, or by its first two characters. */
const ERROR_KINDS: Record<string, ErrorKind> = {
  "22": "input",
  "23": "setup",
  "40": "conflict",
  "42": "setup",
  "3F": "setup",
  "58": "storage",
  // A table that has been dropped is created again by the next call.
  "42P01": "unavailable",
  "25006": "readOnly",
  "53100": "full",
};

const TLS_PARAMETER = /^(ssl(mode|rootcert|cert|key|negotiation)=.+|ssl=(true|1|0|no-verify))$/s;

/** The SQLSTATE of a server that is starting or stopping. */
const CANNOT_CONNECT_NOW = "57P03";

/**
 * The failures after which libpq tries again in plain text: those that come after the server has agreed to TLS, and
 * before it has accepted the login. pg_hba.conf may have another rule for plain text.
 */
const failedLogins = new WeakSet<object>();

export function postgres(url: URL, config: ConnectionConfig): Dialect {
  const pg = loadClient<typeof Pg>("pg", "database");
  checkTlsParameters(config, url, TLS_PARAMETER);
  const authority = readAuthority(config, url);
  // pg would look for the file from the working directory.
  if (authority) url.searchParams.set("sslrootcert", authority.path);
  const prefersTls = !hasTlsMode(pg, url) && !isUnixSocket(url);
  return {
    ...STANDARD,
    label: `PostgreSQL at ${url.searchParams.get("host") ?? (url.host || "localhost")}`,
    connect: () => connect(pg, url, prefersTls ? UNCHECKED_TLS : undefined),
    connectInPlainText: (failure) =>
      prefersTls && (isTlsError(failure) || failedLogins.has(Object(failure))) ? connect(pg, url) : undefined,
    classify(error): ErrorKind {
      const code = (error instanceof pg.DatabaseError && error.code) || "";
      return ERROR_KINDS[code] ?? ERROR_KINDS[code.slice(0, 2)] ?? "unavailable";
    },
    inspectSchema,
    findRisks: postgresRisks,
    singleWriter: false,
    hasWritableCte: true,
    notifies: true,
    // A worker that is frozen or cut off in a transaction must not keep its rows locked for good.
    begin: sql`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '2min'`,
    clock: sql`floor(extract(epoch FROM statement_timestamp()) * 1000)::bigint`,
    seconds: (milliseconds) => sql`((${milliseconds}) / 1000)`,
    payload: sql`payload`,
    forUpdate: sql`FOR UPDATE`,
    skipLocked: sql`FOR UPDATE SKIP LOCKED`,
    types: {
      rowId: "bigserial PRIMARY KEY",
      longText: "text",
      timestamp: "timestamp(0)",
      unixTime: "bigint DEFAULT floor(extract(epoch FROM statement_timestamp()))",
    },
    creationLock: sql`SELECT pg_advisory_xact_lock(hashtext('jobq'))`,
  };
}

/** pg takes the mode from the URL, then from PGSSLMODE, and then from the defaults that a program has set. */
function hasTlsMode(pg: typeof Pg, url: URL): boolean {
  const isInUrl = [...url.searchParams.keys()].some((key) => key.startsWith("ssl"));
  return isInUrl || Boolean(process.env.PGSSLMODE || pg.defaults.ssl);
}

function isUnixSocket(url: URL): boolean {
  return /^(\/|%2f)/i.test(url.searchParams.get("host") || url.hostname || process.env.PGHOST || "");
}

function connect(pg: typeof Pg, url: URL, ssl?: Pg.ClientConfig["ssl"]): SqlConnection {
  const client = new pg.Client({ connectionString: url.href, ssl, fallback_application_name: "jobq", keepAlive: true });
  // Older versions of pg do not tell Node an IP address, so Node would check the certificate against "localhost".
  Object.assign(client.connection.stream, { _host: client.host });
  client.setTypeParser(pg.types.builtins.INT8, Number);
  // With no password at all, older versions of pg throw where nothing can catch it. With an empty one, the connection only fails.
  client.connection.prependListener("authenticationSASLContinue", () => (client.password ??= ""));
  let isLoggingIn = false;
  client.connection.once("sslconnect", () => (isLoggingIn = true));
  client.connection.once("authenticationOk", () => (isLoggingIn = false));
  const connection: SqlConnection = {
    opened: client.connect().then(
      () => (client.connection.stream as Socket).unref(),
      (error: Pg.DatabaseError) => {
        if (isLoggingIn && error.code !== CANNOT_CONNECT_NOW) failedLogins.add(error);
        throw error;
      },
    ),
    alive: true,
    async run<Row>(statement: Sql): Promise<{ rows: Row[]; changed: number }> {
      const text = statement.text((position) => `$${position}`);
      const { rows, rowCount } = await client.query(text, statement.values);
      return { rows, changed: rowCount ?? 0 };
    },
    onNotification: (heard, hungUp) => void client.on("notification", heard).on("end", hungUp).on("error", hungUp),
    close: () => void client.end(),
    destroy: () => void client.connection.stream.destroy(),
  };
  client.on("error", () => (connection.alive = false));
  return connection;
}

async function inspectSchema(session: SqlSession, names: TableNames): Promise<SchemaInfo> {
  const { rows } = await session.run<{ name: string; encoding: string }>(sql`
    SELECT relname AS name, current_setting('server_encoding') AS encoding FROM pg_class
    WHERE relname IN (${joined(Object.values(names))}) AND pg_table_is_visible(oid)`);
  return {
    present: new Set(rows.map(({ name }) => name)),
    largestStatement: Number.POSITIVE_INFINITY,
    unicode: rows.every(({ encoding }) => encoding === "UTF8"),
  };
}
