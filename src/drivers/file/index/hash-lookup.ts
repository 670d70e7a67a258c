import { fnv1a } from "../../../util/hash.js";

/** In a column of hashes, a row that has no name. */
export const NO_HASH = 0;

/** Scanning a column is so quick that a hash table repays its building only after this many look-ups. */
const SCANS = 32;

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
    if (++this.#lookups <= SCANS) {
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
