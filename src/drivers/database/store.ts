import type { ConnectionConfig } from "../../model/driver.js";
import { MEGABYTE } from "../../model/limits.js";
import { inBatches } from "../../util/group.js";
import { sha256 } from "../../util/hash.js";
import type { Database } from "./connection.js";
import type { Dialect, SchemaInfo, TableNames, TableRole } from "./dialects/dialect.js";
import { BATCH_ROWS, batches, joined, type Sql, sql, verbatim } from "./sql.js";

/** A database whose tables are known to exist, and the pieces of SQL that depend on how they were made. */
export class SqlStore {
  readonly tables: Readonly<Record<TableRole, Sql>>;
  /** The server's clock, in whole seconds. */
  readonly now: Sql;
  /** A lease has run out once `reserved_at` is no later than this. It was rounded down, hence the extra second. */
  readonly lapsedAt: Sql;
  /** Whether the jobs table has jobq's index. Laravel's migration gives it none that orders jobs by time. */
  readonly hasDueIndex: boolean;

  constructor(
    readonly config: ConnectionConfig,
    readonly database: Database,
    readonly dialect: Dialect,
    readonly names: TableNames,
    readonly schema: SchemaInfo,
  ) {
    const { quote, seconds, clock } = dialect;
    this.tables = {
      jobs: quote(names.jobs),
      failed: quote(names.failed),
      history: quote(names.history),
      keys: quote(names.keys),
      notes: quote(names.notes),
    };
    this.now = seconds(clock);
    this.lapsedAt = sql`(${seconds(sql`${clock} - ${verbatim(Math.ceil(config.retryAfter))}`)} - 1)`;
    this.hasDueIndex = schema.present.has(names.dueIndex);
  }

  /** The order in which due jobs run: whichever the table can give without sorting. */
  get runOrder(): Sql {
    return this.hasDueIndex ? sql`available_at, id` : sql`id`;
  }

  /** The jobs table, to be read in `runOrder`. */
  get jobsInOrder(): Sql {
    return sql`${this.tables.jobs} ${this.hasDueIndex ? this.dialect.useIndex(this.names.dueIndex) : sql``}`;
  }

  /** A table, to be read or updated by its primary key. */
  byKey(role: TableRole): Sql {
    return sql`${this.tables[role]} ${this.dialect.useIndex("PRIMARY")}`;
  }

  deleteRows(role: TableRole, ids: readonly number[]): Sql[] {
    return batches(ids).map(
      (batch) => sql`${this.dialect.deleteFrom(this.tables[role])} WHERE id IN (${joined(batch)})`,
    );
  }

  /** As few statements as the server's limits allow. */
  insertRows(role: TableRole, columns: string, rows: readonly Sql[], ending = sql``): Sql[] {
    // A UTF-16 unit is at most three bytes.
    const weigh = ({ values }: Sql): number =>
      values.reduce<number>((sum, value) => sum + 3 * `${value}`.length + 16, 0);
    return inBatches(rows, BATCH_ROWS, Math.min(4 * MEGABYTE, this.schema.largestStatement / 2), weigh).map(
      (batch) => sql`INSERT INTO ${this.tables[role]} (${verbatim(columns)}) VALUES ${joined(batch)} ${ending}`,
    );
  }

  /** JSON text that the tables can hold: for an older character set, the same value written in ASCII. */
  storable(json: string): string {
    if (this.schema.unicode) return json;
    return json.replace(/[\u0080-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  }

  /** The ledger keeps even plain names as JSON, in which a NUL is harmless. */
  json(value: unknown): string {
    return this.storable(JSON.stringify(value));
  }
}

/** The primary key for a name of any length and any characters, which no collation can confuse with another. */
export function digest(name: string): string {
  return sha256(JSON.stringify(name));
}
