// An index is a table kept as one typed array for each column: it loads with no parsing, and takes a few bytes a row
// outside the JavaScript heap. Its file is only ever a shortcut. One that is missing, damaged or out of date is
// passed over and rebuilt, and one that cannot be saved is done without.
//
// The file holds a header line with the stamp, three 32-bit numbers (rows, length of the details, CRC-32 of the rest),
// the details as JSON, and then each column, in the machine's byte order.
import { constants, fstatSync, openSync, readSync } from "node:fs";
import { using } from "../../../util/descriptors.js";
import type { Access } from "../access.js";
import { crc32 } from "../crc32.js";
import { readAt, replaceFile, unlessDiskFails } from "../disk.js";

type TypedColumn = Uint8Array | Uint32Array | Float64Array;
export type Columns = Readonly<Record<string, TypedColumn>>;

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
  return Buffer.from(`jobq index 2 ${stamp}\n`);
}

function bytesOf(columns: Columns, rows: number): Buffer[] {
  return Object.values(columns).map((column) => Buffer.from(column.buffer, 0, rows * column.BYTES_PER_ELEMENT));
}

function checksumOf(parts: readonly Buffer[]): number {
  return parts.reduce((checksum, part) => crc32(part, checksum), 0);
}
