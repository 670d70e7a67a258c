// The block list is a file like that of the kept keys, and apart from it so that adding a job never reads it.
// It is read without the lock: the file only grows or is replaced whole, and only a writer saves its index.
import { statSync } from "node:fs";
import { dirname } from "node:path";
import type { BlockRow } from "../../../model/blocks.js";
import { type Access, provideFolder } from "../access.js";
import { syncFolder } from "../disk.js";
import { KeyFile } from "./keys.js";

export class BlockFile {
  readonly path: string;
  readonly #reader: KeyFile<BlockRow>;
  readonly #writer: KeyFile<BlockRow>;
  readonly #access: () => Access;
  /** What the file was like when the reader was opened. */
  #stamp = "";

  constructor(path: string, access: () => Access, onProgress: () => void) {
    this.path = path;
    this.#reader = new KeyFile(path, access, () => undefined, { savesIndex: false });
    this.#writer = new KeyFile(path, access, onProgress);
    this.#access = access;
  }

  find(names: readonly string[]): BlockRow[] {
    const file = this.#upToDate();
    return names.flatMap((name) => file.find(name) ?? []);
  }

  all(): BlockRow[] {
    return [...this.#upToDate().where(() => true)];
  }

  /** The caller holds the lock. */
  put(rows: readonly BlockRow[]): void {
    this.#write((file) => {
      file.append(rows);
      file.updateIndex();
    });
  }

  /** The caller holds the lock. */
  remove(names: readonly string[]): void {
    const gone = new Set(names);
    this.#write((file) => file.rewrite(({ name }) => !gone.has(name)));
  }

  close(): void {
    this.#reader.close();
  }

  #write(change: (file: KeyFile<BlockRow>) => void): void {
    const folder = dirname(this.path);
    provideFolder(folder, this.#access());
    syncFolder(dirname(folder));
    try {
      change(this.#writer);
    } finally {
      this.#writer.close();
    }
  }

  #upToDate(): KeyFile<BlockRow> {
    const stats = statSync(this.path, { throwIfNoEntry: false });
    const stamp = stats ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : "";
    if (stamp !== this.#stamp) this.#reader.close();
    this.#stamp = stamp;
    return this.#reader;
  }
}
