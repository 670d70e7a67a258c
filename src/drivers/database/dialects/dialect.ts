// Everything in which PostgreSQL, MySQL and SQLite differ. The rest of the driver writes SQL that all three accept.
import type { Risk } from "../../../model/driver.js";
import { joined, type Sql, sql, verbatim } from "../sql.js";

export interface Dialect {
  /** For messages, such as "PostgreSQL at 127.0.0.1:5432". Never holds a password. */
  readonly label: string;
  /** Starts to open a connection. */
  connect(): SqlConnection;
  /** Starts to open a connection without TLS, if the URL names no TLS mode and `connect` may have failed because of TLS. */
  connectInPlainText?(failure: unknown): SqlConnection | undefined;
  classify(error: unknown): ErrorKind;
  inspectSchema(session: SqlSession, names: TableNames): Promise<SchemaInfo>;
  /** The server's settings that can lose a job. Absent where jobq makes all such settings itself. */
  findRisks?(session: SqlSession, names: TableNames): Promise<Risk[]>;

  /** The database has one lock for all writers, which only a transaction can wait for. */
  readonly singleWriter: boolean;
  /** A WITH clause may hold an UPDATE, so that a claim is one statement. */
  readonly hasWritableCte: boolean;

  /** The database has LISTEN and NOTIFY, and its connections have `onNotification`. */
  readonly notifies?: boolean;

  /** Leaves nothing of deleted rows in the database's files. Absent where those are a server's own. */
  readonly purge?: readonly Sql[];

  readonly begin: Sql;
  /** The server's clock, in Unix milliseconds. */
  readonly clock: Sql;
  /** Whole seconds, rounded toward zero. */
  seconds(milliseconds: Sql): Sql;
  quote(name: string): Sql;
  /** The `payload` column, to be selected. */
  readonly payload: Sql;
  /** Compares letter for letter, whatever the column's collation. */
  isQueue(queue: string): Sql;
  /** The `queue` column, in a form that `DISTINCT` also compares letter for letter. */
  readonly exactQueue: Sql;
  readonly forUpdate: Sql;
  readonly skipLocked: Sql;
  /** Follows a table's name, to keep a statement from scanning, and so locking, rows that it does not name. */
  useIndex(name: string): Sql;
  deleteFrom(table: Sql): Sql;
  /** Follows an INSERT into a table keyed by `name`: a row that exists is locked, and gets these columns. */
  overwrite(columns: readonly string[]): Sql;
  insertIfAbsent(table: Sql, row: Sql): Sql;

  /** A `unixTime` defaults to now, so that a row inserted without one takes its turn. */
  readonly types: Record<"rowId" | "longText" | "timestamp" | "unixTime", string>;
  /** Makes processes that create tables at the same time take turns, where they need to. */
  readonly creationLock?: Sql;
  createTable(table: TableShape): string[];
}

export interface SqlSession {
  run<Row>(statement: Sql): Promise<{ rows: Row[]; changed: number }>;
}

/** An idle connection does not keep the process alive. */
export interface SqlConnection extends SqlSession {
  readonly opened: Promise<unknown>;
  /** False once the server has hung up. */
  alive: boolean;
  onNotification?(heard: () => void, hungUp: () => void): void;
  /** Disconnects politely, without waiting for its answer. */
  close(): void;
  /** Drops the connection, and with it any transaction. */
  destroy(): void;
}

/**
 * - `conflict`: the transaction lost a deadlock, and can be run again.
 * - `full`: the disk has no room.
 * - `input`: a value does not fit its column.
 * - `readOnly`: the server is a standby, or a primary that was demoted.
 * - `setup`: the account lacks a right, or a table lacks a column.
 */
export type ErrorKind = "conflict" | "full" | "input" | "readOnly" | "setup" | "storage" | "unavailable";

export type TableRole = "jobs" | "failed" | "history" | "keys" | "notes";
export type TableNames = Readonly<Record<TableRole | "dueIndex", string>>;

export interface SchemaInfo {
  /** Those of the tables and indexes that exist. */
  readonly present: ReadonlySet<string>;
  /** In bytes. */
  readonly largestStatement: number;
  /** Whether the tables can hold every character. */
  readonly unicode: boolean;
}

export interface TableShape {
  readonly name: string;
  readonly columns: string;
  readonly index?: { readonly name: string; readonly columns: string };
}

/** What PostgreSQL and SQLite write alike. */
export const STANDARD = {
  quote: (name) => verbatim(`"${name}"`),
  isQueue: (queue) => sql`queue = ${queue}`,
  exactQueue: sql`queue`,
  useIndex: () => sql``,
  deleteFrom: (table) => sql`DELETE FROM ${table}`,
  overwrite: (columns) =>
    sql`ON CONFLICT (name) DO UPDATE SET ${joined(columns.map((column) => verbatim(`${column} = excluded.${column}`)))}`,
  insertIfAbsent: (table, row) => sql`INSERT INTO ${table} ${row} ON CONFLICT DO NOTHING`,
  createTable: ({ name, columns, index }) => [
    `CREATE TABLE "${name}" (${columns})`,
    ...(index ? [`CREATE INDEX "${index.name}" ON "${name}" (${index.columns})`] : []),
  ],
} satisfies Partial<Dialect>;
