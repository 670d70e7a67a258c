// An index is a table kept as one typed array for each column: it loads with no parsing, and takes a few bytes a row
// outside the JavaScript heap. Its file is only ever a shortcut. One that is missing, damaged or out of date is
// passed over and rebuilt, and one that cannot be saved is done without.
//
// The file holds a header line with the stamp, three 32-bit numbers (rows, length of the details, CRC-32 of the rest),
// the details as JSON, and then each column, in the machine's byte order.
import { constants, fstatSync, openSync, readSync } from "node:fs";
import { crc32 } from "node:zlib";
import { using } from "../../../util/files.js";
import { fnv1a } from "../../../util/hash.js";
import type { Access } from "../access.js";
import { readAt, replaceFile, unlessDiskFails } from "../disk.js";

type TypedColumn = Uint8Array | Uint32Array | Float64Array;
type Columns = Readonly<Record<string, TypedColumn>>;

export interface Index<Table extends Columns, Details> {
  readonly rows: number;
  /** They may be longer than `rows`. */
  readonly columns: Table;
  readonly details: Details;
}

const NUMBERS_LENGTH = 12;

/** A copy with space for `rows` rows and some more. */
export function withSpaceFor<Table extends Columns>(rows: number, columns: Table): Table {
  const grown = Object.entries(columns).map(([name, column]) => {
    const copy = new (column.constructor as new (length: number) => TypedColumn)(Math.ceil(rows * 1.25) + 256);
    copy.set(column);
    return [name, copy];
  });
  return Object.fromEntries(grown);
}

/** The file of an index. A `stamp` names the source that it was derived from. */
export class IndexFile<Table extends Columns, Details> {
  readonly path: string;
  readonly #emptyColumns: Table;

  constructor(path: string, emptyColumns: Table) {
    this.path = path;
    this.#emptyColumns = emptyColumns;
  }

  matches(stamp: string): boolean {
    return this.#readIfStamped(stamp, () => true) ?? false;
  }

  load(stamp: string): Index<Table, Details> | undefined {
    return this.#readIfStamped(stamp, (file, start) => {
      const size = fstatSync(file).size;
      const numbers = new Uint32Array(3);
      let at = start + readSync(file, numbers, 0, NUMBERS_LENGTH, start);
      const [rows = 0, detailsLength = 0, checksum] = numbers;
      const rowLength = Object.values(this.#emptyColumns).reduce((sum, column) => sum + column.BYTES_PER_ELEMENT, 0);
      if (at + detailsLength + rows * rowLength !== size) return undefined;
      const details = Buffer.alloc(detailsLength);
      const columns = withSpaceFor(rows, this.#emptyColumns);
      const parts = [details, ...bytesOf(columns, rows)];
      for (const part of parts) at += readSync(file, part, 0, part.length, at);
      return checksumOf(parts) === checksum ? { rows, columns, details: JSON.parse(details.toString()) } : undefined;
    });
  }

  save(stamp: string, { rows, columns, details }: Index<Table, Details>, access: Access): void {
    const json = Buffer.from(JSON.stringify(details));
    const parts = [json, ...bytesOf(columns, rows)];
    const numbers = Buffer.from(Uint32Array.of(rows, json.length, checksumOf(parts)).buffer);
    unlessDiskFails(() => replaceFile(this.path, access, [headerOf(stamp), numbers, ...parts]));
  }

  #readIfStamped<T>(stamp: string, read: (file: number, start: number) => T): T | undefined {
    const header = headerOf(stamp);
    return unlessDiskFails(() =>
      using(openSync(this.path, constants.O_RDONLY | constants.O_NOFOLLOW), (file) =>
        readAt(file, 0, header.length).equals(header) ? read(file, header.length) : undefined,
      ),
    );
  }
}

function headerOf(stamp: string): Buffer {
  return Buffer.from(`jobq index 3 ${stamp}\n`);
}

function bytesOf(columns: Columns, rows: number): Buffer[] {
  return Object.values(columns).map((column) => Buffer.from(column.buffer, 0, rows * column.BYTES_PER_ELEMENT));
}

function checksumOf(parts: readonly Buffer[]): number {
  // zlib forgets the checksum so far when it is given an empty buffer.
  return parts.reduce((checksum, part) => (part.length > 0 ? crc32(part, checksum) : checksum), 0);
}

/** In a column of hashes, a row with nothing to hash, such as a job with no key. */
export const NO_HASH = 0;

/** Scanning a column is so quick that a hash table repays its building only after this many look-ups. */
const SCANS_BEFORE_HASHING = 32;

/** FNV-1a, with its high bits folded into the low ones that choose a bucket. Indexes store it: never change it. */
export function hashOf(name: string): number {
  const hash = fnv1a(name);
  return (hash ^ (hash >>> 15)) >>> 0 || 1;
}

/** Finds rows by name in a column of hashes, to which rows are only ever appended. */
export class HashLookup {
  #lookups = 0;
  /** Chains of rows, from the last row of each bucket to its first. -1 ends a chain. */
  #lastInBucket = new Int32Array();
  #previous = new Int32Array();
  #chainedRows = 0;

  /** The last row with this name's hash that `matches`. Names can share a hash, so `matches` must compare them. */
  findLast(hashes: Uint32Array, rows: number, name: string, matches: (row: number) => boolean): number | undefined {
    const hash = hashOf(name);
    if (++this.#lookups <= SCANS_BEFORE_HASHING) {
      for (let row = rows; row > 0; ) {
        row = hashes.lastIndexOf(hash, row - 1);
        if (row !== -1 && matches(row)) return row;
      }
      return undefined;
    }
    this.#chain(hashes, rows);
    let row = this.#lastInBucket[hash & (this.#lastInBucket.length - 1)] as number;
    for (; row !== -1; row = this.#previous[row] as number) if (hashes[row] === hash && matches(row)) return row;
    return undefined;
  }

  #chain(hashes: Uint32Array, rows: number): void {
    if (rows >= this.#previous.length) {
      const capacity = 2 ** Math.ceil(Math.log2(rows + 256));
      this.#lastInBucket = new Int32Array(capacity).fill(-1);
      this.#previous = new Int32Array(capacity);
      this.#chainedRows = 0;
    }
    const lastInBucket = this.#lastInBucket;
    for (let row = this.#chainedRows; row < rows; row++) {
      const hash = hashes[row] as number;
      if (hash === NO_HASH) continue;
      const bucket = hash & (lastInBucket.length - 1);
      this.#previous[row] = lastInBucket[bucket] as number;
      lastInBucket[bucket] = row;
    }
    this.#chainedRows = rows;
  }
}

/** Tells a job from any other, even from one that reuses its id, and says nothing of what the job was. */
export type JobMark = readonly [idHash: number, createdAt: number];
