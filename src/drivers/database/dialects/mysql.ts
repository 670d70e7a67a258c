import type { Socket } from "node:net";
import type * as Mysql from "mysql2";
import type { ConnectionConfig } from "../../../model/driver.js";
import { SECOND } from "../../../util/duration.js";
import { SettingsError } from "../../../util/errors.js";
import {
  checkTlsParameters,
  isTlsError,
  loadClient,
  readAuthority,
  UNCHECKED_TLS,
  unknownTlsParameter,
} from "../../client.js";
import { joined, type Sql, sql, verbatim } from "../sql.js";
import type { Dialect, ErrorKind, SchemaInfo, SqlConnection, SqlSession, TableNames, TableShape } from "./dialect.js";
import { isOn, mysqlRisks } from "./risks.js";

const ERROR_KINDS: Record<string, ErrorKind> = {
  ER_LOCK_DEADLOCK: "conflict",
  ER_DATA_TOO_LONG: "input",
  ER_NET_PACKET_TOO_LARGE: "input",
  ER_TRUNCATED_WRONG_VALUE_FOR_FIELD: "input",
  ER_WARN_DATA_OUT_OF_RANGE: "input",
  ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION: "readOnly",
  ER_OPTION_PREVENTS_STATEMENT: "readOnly",
  ER_READ_ONLY_MODE: "readOnly",
  ER_BAD_FIELD_ERROR: "setup",
  ER_BAD_NULL_ERROR: "setup",
  ER_COLUMNACCESS_DENIED_ERROR: "setup",
  ER_NO_DB_ERROR: "setup",
  ER_NO_DEFAULT_FOR_FIELD: "setup",
  ER_PARSE_ERROR: "setup",
  ER_TABLEACCESS_DENIED_ERROR: "setup",
  ER_DISK_FULL: "full",
  ER_RECORD_FILE_FULL: "full",
};

const SESSION_SETTINGS = [
  // Outside strict mode, a value that does not fit its column is silently cut short.
  sql`SET NAMES utf8mb4, SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', time_zone = '+00:00', autocommit = 1`,
  // The default level also locks the gaps between rows, so claims would block pushes.
  sql`SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED`,
];

const WRITE = /^\s*(BEGIN|INSERT|UPDATE|DELETE)\b/;

const TLS_PARAMETER = /^(ssl(mode|rootcert)=.+|ssl=(true|false|\{.*\}))$/s;

/** The bit by which a server's greeting offers TLS. */
const CLIENT_SSL = 0x800;

const EXACT_QUEUE = sql`CAST(CONVERT(queue USING utf8mb4) AS BINARY)`;

/** Also MariaDB. */
export function mysql(url: URL, config: ConnectionConfig): Dialect {
  const client = loadClient<typeof Mysql>("mysql2", "database");
  const ssl = takeTlsOptions(url, config);
  return {
    label: `${url.protocol === "mariadb:" ? "MariaDB" : "MySQL"} at ${url.searchParams.get("socketPath") ?? url.host}`,
    connect: () => connect(client, url, ssl),
    connectInPlainText: (failure) =>
      ssl === UNCHECKED_TLS && isTlsError(failure) ? connect(client, url, undefined) : undefined,
    classify: (error) => ERROR_KINDS[(error as Mysql.QueryError).code] ?? "unavailable",
    inspectSchema,
    findRisks: mysqlRisks,
    singleWriter: false,
    hasWritableCte: false,
    begin: sql`BEGIN`,
    clock: sql`CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)`,
    seconds: (milliseconds) => sql`((${milliseconds}) DIV 1000)`,
    quote: (name) => verbatim(`\`${name}\``),
    payload: sql`payload`,
    // The first comparison can use an index, and the second is exact.
    isQueue: (queue) => sql`queue = ${queue} AND ${EXACT_QUEUE} = ${queue}`,
    exactQueue: EXACT_QUEUE,
    forUpdate: sql`FOR UPDATE`,
    skipLocked: sql`FOR UPDATE SKIP LOCKED`,
    useIndex: (name) => verbatim(`FORCE INDEX (\`${name}\`)`),
    deleteFrom: (table) => sql`DELETE ${table} FROM ${table} FORCE INDEX (PRIMARY)`,
    overwrite: (columns) =>
      sql`ON DUPLICATE KEY UPDATE ${joined(columns.map((column) => verbatim(`${column} = VALUES(${column})`)))}`,
    insertIfAbsent: (table, row) => sql`INSERT IGNORE INTO ${table} ${row}`,
    types: {
      rowId: "bigint unsigned AUTO_INCREMENT PRIMARY KEY",
      longText: "longtext",
      timestamp: "datetime",
      unixTime: "bigint DEFAULT (UNIX_TIMESTAMP())",
    },
    createTable,
  };
}

/** Takes the TLS parameters out of `url`, and reads them as pg does. Left to itself, mysql2 checks no host name. */
function takeTlsOptions(url: URL, config: ConnectionConfig): Mysql.SslOptions | undefined {
  checkTlsParameters(config, url, TLS_PARAMETER);
  const ca = readAuthority(config, url)?.pem;
  const { ssl = "false", sslmode, socketPath } = Object.fromEntries(url.searchParams);
  if (!url.searchParams.has("ssl") && !sslmode && !ca) return socketPath ? undefined : UNCHECKED_TLS;
  for (const key of ["ssl", "sslmode", "sslrootcert"]) url.searchParams.delete(key);
  if (sslmode === "disable" || (ssl === "false" && !sslmode && !ca)) return undefined;
  try {
    return { ca, rejectUnauthorized: sslmode !== "no-verify", verifyIdentity: true, ...JSON.parse(ssl) };
  } catch {
    throw unknownTlsParameter(config);
  }
}

function connect(client: typeof Mysql, url: URL, ssl: Mysql.SslOptions | undefined): SqlConnection {
  const link = client.createConnection({
    uri: url.href,
    ssl,
    // The server has one allowance of prepared statements for all of its clients.
    maxPreparedStatements: 40,
  });
  const socket = (): Socket => (link as Mysql.Connection & { stream: Socket }).stream;
  // mysql2 does not tell Node a host that is an IP address, so Node would check the certificate against "localhost".
  if (ssl) Object.assign(socket(), { _host: link.config.host });
  // mysql2 would hang up on a server without TLS, which logs each such client and in the end blocks its host.
  if (ssl === UNCHECKED_TLS)
    socket().prependOnceListener("data", (greeting: Buffer) => {
      if (lacksTls(greeting)) link.config.ssl = undefined;
    });
  const promised = link.promise();

  let writableAt = Number.NEGATIVE_INFINITY;
  /** `read_only` does not bind an account that has every right, which would go on writing to a demoted primary. */
  async function refuseReadOnly(): Promise<void> {
    if (performance.now() - writableAt < SECOND) return;
    const { rows } = await run<{ setting: unknown }>(sql`SELECT @@read_only AS setting`);
    if (isOn(rows[0]?.setting)) throw Object.assign(new Error("read_only is on"), { code: "ER_READ_ONLY_MODE" });
    writableAt = performance.now();
  }

  async function run<Row>(statement: Sql): Promise<{ rows: Row[]; changed: number }> {
    const { values } = statement;
    const text = statement.text();
    if (WRITE.test(text)) await refuseReadOnly();
    const [result] = await (values.length > 0 ? promised.execute(text, values) : promised.query(text));
    return Array.isArray(result) ? { rows: result as Row[], changed: 0 } : { rows: [], changed: result.affectedRows };
  }

  const connection: SqlConnection = {
    opened: Promise.all(SESSION_SETTINGS.map(run)).then(() => socket().unref()),
    alive: true,
    run,
    close: () => link.end(() => {}),
    destroy: () => void socket().destroy(),
  };
  for (const event of ["error", "end"]) link.on(event, () => (connection.alive = false));
  return connection;
}

/** False for a greeting that has not come whole. */
function lacksTls(greeting: Buffer): boolean {
  // The header and the protocol's number take 5 bytes. After the version come an id of 4, a salt of 8 and a filler.
  const versionEnd = greeting.indexOf(0, 5);
  const flagsAt = versionEnd + 14;
  return versionEnd !== -1 && flagsAt + 2 <= greeting.length && (greeting.readUInt16LE(flagsAt) & CLIENT_SSL) === 0;
}

async function inspectSchema(session: SqlSession, names: TableNames): Promise<SchemaInfo> {
  const here = sql`table_schema = DATABASE() AND table_name`;
  const tables = await session.run<{ name: string; engine: string | null }>(sql`
    SELECT table_name AS name, engine AS engine FROM information_schema.tables
    WHERE ${here} IN (${joined(Object.values(names))})`);
  const unsafe = tables.rows.find(({ engine }) => /^(MyISAM|Aria|MEMORY)$/.test(engine ?? ""));
  if (unsafe) {
    throw new SettingsError(
      `the table ${unsafe.name} uses ${unsafe.engine}, which cannot lock rows, so jobs could run twice`,
      `No job was touched. Convert it with: ALTER TABLE ${unsafe.name} ENGINE = InnoDB`,
    );
  }
  const { rows } = await session.run<{ packet: number; indexed: number; narrow: number }>(sql`
    SELECT @@max_allowed_packet AS packet,
      EXISTS (SELECT 1 FROM information_schema.statistics
        WHERE ${here} = ${names.jobs} AND index_name = ${names.dueIndex}) AS indexed,
      EXISTS (SELECT 1 FROM information_schema.columns
        WHERE ${here} IN (${names.jobs}, ${names.failed}) AND character_set_name <> 'utf8mb4'
        AND column_name IN ('payload', 'exception')) AS narrow`);
  const present = new Set(tables.rows.map(({ name }) => name));
  if (rows[0]?.indexed) present.add(names.dueIndex);
  return { present, largestStatement: Number(rows[0]?.packet), unicode: !rows[0]?.narrow };
}

/** One statement, because MySQL commits each on its own: a table must never be seen without its index. */
function createTable({ name, columns, index }: TableShape): string[] {
  const parts = index ? `${columns}, INDEX \`${index.name}\` (${index.columns})` : columns;
  return [`CREATE TABLE IF NOT EXISTS \`${name}\` (${parts}) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin`];
}
