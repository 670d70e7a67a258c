// The settings by which a database server can lose a job that it has acknowledged. Any account may read them.
import type { Risk } from "../../../model/driver.js";
import { joined, sql } from "../sql.js";
import type { SqlSession, TableNames } from "./dialect.js";

const READ_ONLY: Risk = {
  state: "failed",
  detail: "the server is read-only, as a standby or a demoted primary is",
  cure: `Point the connection's "url" at the primary.`,
};

/** By the name of a setting that is on by default. */
const POSTGRES_WHEN_OFF: Record<string, Risk> = {
  fsync: {
    state: "failed",
    detail: "PostgreSQL has fsync off, so a power cut can lose jobs and damage the tables",
    cure: "Set fsync = on in postgresql.conf, and reload the server.",
  },
  synchronous_commit: {
    state: "failed",
    detail: "PostgreSQL has synchronous_commit off, so a crash loses the jobs that were added last",
    cure: "Turn it on for jobq's account alone with: ALTER ROLE CURRENT_USER SET synchronous_commit = on",
  },
  full_page_writes: {
    state: "warning",
    detail: "PostgreSQL has full_page_writes off, so a power cut can damage the tables",
    cure: "Set full_page_writes = on in postgresql.conf, unless the file system never tears a page, as ZFS does not.",
  },
};

export async function postgresRisks(session: SqlSession, names: TableNames): Promise<Risk[]> {
  const settings = await session.run<{ name: string; setting: string }>(sql`SELECT name, setting FROM pg_settings`);
  const unlogged = await session.run<{ name: string }>(sql`
    SELECT quote_ident(relname) AS name FROM pg_class
    WHERE relname IN (${joined(Object.values(names))}) AND pg_table_is_visible(oid)
      AND relkind = 'r' AND relpersistence = 'u' ORDER BY 1`);
  return [
    ...settings.rows.flatMap(({ name, setting }) => {
      if (name === "transaction_read_only" && setting === "on") return READ_ONLY;
      return (setting === "off" && POSTGRES_WHEN_OFF[name]) || [];
    }),
    ...unlogged.rows.map(
      ({ name }): Risk => ({
        state: "failed",
        detail: `the table ${name} is unlogged, so a crash or a failover empties it`,
        cure: `Run: ALTER TABLE ${name} SET LOGGED`,
      }),
    ),
  ];
}

export async function mysqlRisks(session: SqlSession): Promise<Risk[]> {
  const { rows } = await session.run<{ flushes: number; readOnly: unknown }>(
    sql`SELECT @@innodb_flush_log_at_trx_commit AS flushes, @@read_only AS readOnly`,
  );
  const flushes = Number(rows[0]?.flushes);
  const risks = isOn(rows[0]?.readOnly) ? [READ_ONLY] : [];
  if (flushes === 0 || flushes === 2) {
    const event = flushes === 0 ? "a crash" : "a power cut";
    risks.push({
      state: flushes === 0 ? "failed" : "warning",
      detail: `the server has innodb_flush_log_at_trx_commit = ${flushes}, so ${event} loses the jobs that were added last`,
      cure: "Set innodb_flush_log_at_trx_commit = 1 in the server's option file.",
    });
  }
  return risks;
}

/** MySQL gives a switch as a number or as a word. */
export function isOn(setting: unknown): boolean {
  return !["0", "OFF"].includes(String(setting));
}
