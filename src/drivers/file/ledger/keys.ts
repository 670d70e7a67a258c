import { unlinkSync } from "node:fs";
import { crc32 } from "node:zlib";
import type { KeptKey } from "../../../model/history.js";
import type { Access } from "../access.js";
import { unlessMissing } from "../disk.js";
import { HashLookup, hashOf, IndexFile, withSpaceFor } from "../index/columns.js";
import { appendLines, HEADER, LineFile, replaceLines } from "./lines.js";

/** The times beside `until` let a key that was kept under a wrong clock lapse on time. See `isStillKept`. */
export interface StoredKey extends KeptKey {
  readonly keptAt?: number;
  /** When `keptAt` was first found to lie in the future. */
  readonly doubtedAt?: number;
}

const EMPTY_COLUMNS = { hash: new Uint32Array(), offset: new Float64Array() };

/** The index covers the start of the file, which only grows. `checksum` is of the last bytes that it covers. */
interface Coverage {
  readonly end: number;
  readonly checksum: number;
}

interface OpenKeys<Key> {
  readonly lines: LineFile<Key> | undefined;
  /**
   * The offset of the last line for this name. The index has only hashes of names, so `matches` must check the line.
   */
  lastOffsetOf(name: string, matches: (offset: number) => boolean): number | undefined;
}

const STAMP = "keys";
const CHECKED_BYTES = 4096;
/** Up to this much of the file is parsed by each process, before the index is saved again. */
const MAX_UNINDEXED_BYTES = 256 * 1024;
const MANY_KEYS = 2000;

/** A .jsonl file, in which a later line replaces an earlier one of that name, and its index. To write, hold the lock. */
export class KeyFile<Key extends Pick<KeptKey, "name" | "until"> = StoredKey> {
  readonly #path: string;
  readonly #index: IndexFile<typeof EMPTY_COLUMNS, Coverage>;
  readonly #access: () => Access;
  readonly #onProgress: () => void;
  readonly #savesIndex: boolean;
  #open: OpenKeys<Key> | undefined;

  constructor(path: string, access: () => Access, onProgress: () => void, { savesIndex = true } = {}) {
    this.#path = path;
    this.#index = new IndexFile(path.replace(/jsonl$/, "index"), EMPTY_COLUMNS);
    this.#savesIndex = savesIndex;
    this.#access = access;
    this.#onProgress = onProgress;
  }

  find(name: string): Key | undefined {
    const { lines, lastOffsetOf } = this.#opened();
    let key: Key | undefined;
    const offset = lastOffsetOf(name, (candidate) => {
      key = lines?.itemAt(candidate);
      return key?.name === name;
    });
    return offset === undefined ? undefined : key;
  }

  /** The keys that pass `test`, without those that a later line replaces. It reads the whole file. */
  *where(test: (key: Key) => boolean): Generator<Key> {
    const { lines, lastOffsetOf } = this.#opened();
    for (const { item, offset } of lines?.forwards() ?? []) {
      this.#onProgress();
      const isNamesake = (other: number): boolean => other === offset || lines?.itemAt(other)?.name === item.name;
      if (test(item) && lastOffsetOf(item.name, isNamesake) === offset) yield item;
    }
  }

  append(keys: readonly Key[]): void {
    this.close();
    appendLines(this.#path, keys, this.#access());
    // Index a large batch now, so that the next `add` does not have to.
    if (keys.length >= MANY_KEYS) this.updateIndex();
  }

  updateIndex(): void {
    this.#opened();
  }

  /** Rewrites the file without the keys that lapsed before `cutoff`. A large file waits until about half have. */
  dropLapsed(cutoff: number): void {
    const { lines } = this.#opened();
    const sample = lines?.itemAt(lines.size > MAX_UNINDEXED_BYTES ? Math.floor(lines.size / 2) : HEADER.length);
    if (sample !== undefined && sample.until <= cutoff) this.rewrite(({ until }) => until > cutoff);
  }

  /** Keeps only the keys that pass `test`, and no line that a later one replaces. */
  rewrite(test: (key: Key) => boolean): void {
    if (!this.#opened().lines) return;
    unlessMissing(() => unlinkSync(this.#index.path));
    replaceLines(this.#path, this.where(test), this.#access());
    this.close();
    this.updateIndex();
  }

  /** Call when another process may have written. */
  close(): void {
    this.#open?.lines?.close();
    this.#open = undefined;
  }

  #opened(): OpenKeys<Key> {
    if (this.#open) return this.#open;
    const lines = LineFile.open<Key>(this.#path);
    const { rows, columns } = lines ? this.#indexOf(lines) : { rows: 0, columns: EMPTY_COLUMNS };
    const lookup = new HashLookup();
    const lastOffsetOf: OpenKeys<Key>["lastOffsetOf"] = (name, matches) => {
      const row = lookup.findLast(columns.hash, rows, name, (row) => matches(columns.offset[row] as number));
      return row === undefined ? undefined : columns.offset[row];
    };
    this.#open = { lines, lastOffsetOf };
    return this.#open;
  }

  #indexOf(lines: LineFile<Key>): { rows: number; columns: typeof EMPTY_COLUMNS } {
    const checksumTo = (end: number): number =>
      crc32(lines.bytesAt(Math.max(0, end - CHECKED_BYTES), Math.min(end, CHECKED_BYTES)));
    const saved = lines.size > MAX_UNINDEXED_BYTES ? this.#index.load(STAMP) : undefined;
    const usable = saved && checksumTo(saved.details.end) === saved.details.checksum ? saved : undefined;
    const covered = usable?.details.end ?? HEADER.length;
    let { rows, columns } = usable ?? { rows: 0, columns: EMPTY_COLUMNS };
    for (const { item, offset } of lines.forwards(covered)) {
      if (rows === columns.hash.length) columns = withSpaceFor(rows, columns);
      columns.hash[rows] = hashOf(String(item.name));
      columns.offset[rows++] = offset;
      this.#onProgress();
    }
    if (this.#savesIndex && lines.size - covered > MAX_UNINDEXED_BYTES) {
      const details = { end: lines.size, checksum: checksumTo(lines.size) };
      this.#index.save(STAMP, { rows, columns, details }, this.#access());
    }
    return { rows, columns };
  }
}
