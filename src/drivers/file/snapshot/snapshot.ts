import type { Stats } from "node:fs";
import { crc32 } from "node:zlib";
import { decodeEntry, formatEntry } from "../../../codec/entry.js";
import { isIsoTime } from "../../../codec/fields.js";
import { documentsIn } from "../../../codec/json/documents.js";
import { asUtf8, type ByteSource, blocksOf, isBlank, sourceOf } from "../../../codec/json/source.js";
import { parseJson } from "../../../codec/json/syntax.js";
import type { JobDefaults } from "../../../codec/payload.js";
import type { JobRecord } from "../../../model/job.js";
import { formatJobId } from "../../../model/job-id.js";
import { MEGABYTE } from "../../../model/limits.js";
import { DEFAULT_QUEUE } from "../../../model/queues.js";
import { isObject } from "../../../util/objects.js";
import { DERIVED_ID, JobTable, type SnapshotFacts, UNREPORTED } from "../index/job-table.js";
import type { FileVersion } from "./content.js";

/** One version of jobs.json: a table of its entries, whose text stays on disk until a job is asked for. */
export class Snapshot {
  /** Undefined where there is no file. */
  readonly content: FileVersion | undefined;
  /** Its first `jobs` rows are the file's entries. A `QueueState` goes on to change it. */
  readonly table: JobTable;
  readonly #text: ByteSource;
  readonly #defaults: JobDefaults;
  jobs = 0;
  facts: SnapshotFacts = { isFormatted: false, hasDerivedIds: false, checksum: 0 };

  /** Without what is `known` from an index or from writing the file, parses it. Throws an InputError if it cannot. */
  constructor(content: FileVersion | undefined, known?: { table: JobTable; facts: SnapshotFacts }) {
    this.content = content;
    this.table = known?.table ?? new JobTable();
    this.#text = content ? asUtf8(content) : sourceOf(new Uint8Array());
    this.#defaults = { id: "", queue: DEFAULT_QUEUE, createdAt: Math.floor(content?.stats.mtimeMs ?? 0) };
    if (known) this.facts = known.facts;
    else if (content) this.#parse(content);
    this.jobs = this.table.rows;
  }

  get stats(): Stats | undefined {
    return this.content?.stats;
  }

  get size(): number {
    return this.content?.size ?? 0;
  }

  /** True of a missing file too, but not of `[]`. */
  get isBlank(): boolean {
    return this.jobs === 0 && isBlank(this.#text);
  }

  bytesAt(row: number): Buffer {
    const { offset, length } = this.table.columns;
    return this.#text.read(offset[row] as number, length[row] as number);
  }

  jobAt(row: number): JobRecord {
    const text = this.bytesAt(row).toString();
    const job = decodeEntry(text, parseJson(text), this.#defaults);
    return this.table.has(row, DERIVED_ID)
      ? this.#withDerivedId(job, text, this.table.columns.offset[row] as number)
      : job;
  }

  /** Whether the entry says when it was created. Otherwise it goes by the file's time, which each edit changes. */
  hasOwnTime(row: number): boolean {
    if (this.table.columns.createdAt[row] !== this.#defaults.createdAt) return true;
    const entry = parseJson(this.bytesAt(row).toString());
    return isObject(entry) && isIsoTime(entry.createdAt);
  }

  #parse(content: FileVersion): void {
    const { table } = this;
    const jobAt = (row: number): JobRecord => this.jobAt(row);
    let hasDerivedIds = false;
    for (const { text, value, offset, length } of documentsIn(this.#text, { lines: false })) {
      let job = decodeEntry(text, value, this.#defaults);
      let flags = job.original === text ? UNREPORTED : 0;
      if (job.id === "" || table.find("id", job.id, jobAt) !== undefined) {
        job = this.#withDerivedId(job, text, offset);
        flags |= DERIVED_ID;
        hasDerivedIds = true;
      }
      table.locate(table.add(job, flags), offset, length);
    }
    let checksum = 0;
    for (const block of blocksOf(content)) checksum = crc32(block, checksum);
    this.facts = { isFormatted: false, hasDerivedIds, checksum };
  }

  /** Derived and not random, so that the id which `list` shows is the one that `remove` finds. */
  #withDerivedId(job: JobRecord, text: string, offset: number): JobRecord {
    return { ...job, id: formatJobId(this.#defaults.createdAt * 1000 + offset, crc32(text)) };
  }
}

/** Between entries, with the indent that `formatEntry` gives the next one. */
const FIRST = "[\n  ";
const BETWEEN = ",\n  ";
const INDENT = 2;
/** A UTF-16 unit takes at most this many bytes in UTF-8. */
const WIDEST_UNIT = 3;

export function entryOf(job: JobRecord): string {
  return formatEntry(job, job.failedAt === undefined ? undefined : "failed").slice(INDENT);
}

/** Lays entries out as a jobs.json, and hands the bytes to `write` a block at a time. */
export class SnapshotFormatter {
  readonly #write: (block: Buffer) => void;
  readonly #block = Buffer.allocUnsafe(MEGABYTE);
  #filled = 0;
  #size = 0;
  #checksum = 0;

  constructor(write: (block: Buffer) => void) {
    this.#write = write;
  }

  /** Returns where in the file the entry lies. */
  add(entry: string | Buffer): { offset: number; length: number } {
    this.#put(this.#size === 0 ? FIRST : BETWEEN);
    const offset = this.#size;
    this.#put(entry);
    return { offset, length: this.#size - offset };
  }

  /** Returns the CRC-32 of the whole file. */
  end(): number {
    this.#put(this.#size === 0 ? "[]\n" : "\n]\n");
    this.#flush();
    return this.#checksum;
  }

  #put(piece: string | Buffer): void {
    const isText = typeof piece === "string";
    const mostBytes = piece.length * (isText ? WIDEST_UNIT : 1);
    if (this.#filled + mostBytes > this.#block.length) this.#flush();
    if (mostBytes > this.#block.length) {
      const bytes = isText ? Buffer.from(piece) : piece;
      this.#size += bytes.length;
      this.#emit(bytes);
    } else {
      const length = isText ? this.#block.write(piece, this.#filled) : piece.copy(this.#block, this.#filled);
      this.#filled += length;
      this.#size += length;
    }
  }

  #flush(): void {
    if (this.#filled > 0) this.#emit(this.#block.subarray(0, this.#filled));
    this.#filled = 0;
  }

  #emit(bytes: Buffer): void {
    this.#checksum = crc32(bytes, this.#checksum);
    this.#write(bytes);
  }
}
