// A run notes each minute that it is alive, even when it is idle. On SQLite that write would take the lock of the whole
// database, which may be an app's, so these notes are kept in a small database beside it. Losing that file loses no job.
import { existsSync } from "node:fs";
import { Database } from "../connection/database.js";
import { sqlite } from "../dialects/sqlite.js";
import { ensureTables } from "../schema.js";
import { SqlStore } from "../store.js";
import { readNotes, swapNote } from "./notes.js";

/** In a broker's ledger, the name follows the broker connection's. */
const RUN_NOTE = /^([^/:]*\/)?lastRun:/;

/** The notes of a SQLite database, wherever each is kept. */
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
