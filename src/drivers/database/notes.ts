// A row's `note` is the JSON pair of the note's name and its text.

import { existsSync } from "node:fs";
import { Database } from "./connection.js";
import { sqlite } from "./dialects/sqlite.js";
import { ensureTables } from "./schema.js";
import { sql } from "./sql.js";
import { digest, SqlStore } from "./store.js";

export async function readNotes({ database, tables }: SqlStore): Promise<Map<string, string>> {
  const { rows } = await database.run<{ note: string }>(sql`SELECT note FROM ${tables.notes}`);
  return new Map(rows.map(({ note }) => JSON.parse(note)));
}

export async function swapNote(store: SqlStore, name: string, expected?: string, next?: string): Promise<boolean> {
  const { database, dialect, tables } = store;
  const key = digest(name);
  const note = (text?: string): string => store.json([name, text]);
  if (next === expected) return (await readNotes(store)).get(name) === expected;
  const isExpected = sql`name = ${key} AND note = ${note(expected)}`;
  const insert = dialect.insertIfAbsent(tables.notes, sql`(name, note) VALUES (${key}, ${note(next)})`);
  const update = sql`UPDATE ${tables.notes} SET note = ${note(next)} WHERE ${isExpected}`;
  const deletion = sql`DELETE FROM ${tables.notes} WHERE ${isExpected}`;
  return (await database.write([expected === undefined ? insert : next === undefined ? deletion : update])) > 0;
}

/** In a broker's ledger, a note's name starts with the broker connection's. */
const RUN_NOTE = /^([^/:]*\/)?(lastRun|lastSweep):/;

/**
 * Even an idle run notes that it is alive, and when it last swept. On SQLite that write would take the lock of the whole
 * database, which may be an app's, so these notes are kept in a small database beside it. Losing that file loses no job.
 */
export class SqliteNotes {
  readonly #path: string;
  readonly #mainPath: string;
  #database: Database | undefined;
  #side: SqlStore | undefined;

  constructor(mainPath: string) {
    this.#mainPath = mainPath;
    this.#path = `${mainPath}-jobq`;
  }

  /** The main database may still have the last run of jobq 0.1.0, which counts until there is a newer one. */
  async read(main: SqlStore): Promise<Map<string, string>> {
    const beside = existsSync(this.#path) ? await this.#using(main, readNotes) : [];
    return new Map([...(await readNotes(main)), ...beside]);
  }

  async swap(main: SqlStore, name: string, expected?: string, next?: string): Promise<boolean> {
    if (!RUN_NOTE.test(name)) return swapNote(main, name, expected, next);
    return this.#using(main, async (side) => {
      if ((await readNotes(side)).has(name)) return swapNote(side, name, expected, next);
      return (await readNotes(main)).get(name) === expected && swapNote(side, name, undefined, next);
    });
  }

  close(): void {
    this.#database?.close();
  }

  async #using<Result>({ config, names }: SqlStore, work: (side: SqlStore) => Promise<Result>): Promise<Result> {
    try {
      if (!this.#side) {
        const dialect = sqlite(this.#path, this.#mainPath);
        this.#database ??= new Database(dialect);
        const schema = await ensureTables(this.#database, dialect, names, [names.notes]);
        this.#side = new SqlStore(config, this.#database, dialect, names, schema);
      }
      return await work(this.#side);
    } catch (error) {
      this.#side = undefined;
      throw error;
    }
  }
}
