// The journal's bytes. After a header line, each line is a record: `<CRC-32 in hex> <mark> <JSON array of changes>`.
// The mark is `+` while a commit goes on, and `.` on the record that ends it.
//
// A commit is either one short record, or `+` records that are synced before their closing `.` is written.
// So a valid `.` proves that everything before it was once whole: an invalid record before one is damage, and
// an invalid record with none after it is a write that was cut off before it was acknowledged.
// Zeros may follow the last record, as preallocated space.

import { crc32 } from "node:zlib";
import type { HistoryEntry } from "../../model/history.js";
import type { JobRecord } from "../../model/job.js";
import { inPieces } from "./disk.js";
import type { StoredKey } from "./ledger/keys.js";
import type { Owner } from "./owner.js";

export const JOURNAL_VERSION = 1;
export const HEADER = `jobq journal ${JOURNAL_VERSION}\n`;

/** No `.` record is longer, so the end of a journal can be checked without reading the rest. */
export const MAX_CLOSING_RECORD_BYTES = 128 * 1024;
export const MAX_PREALLOCATION_BYTES = 256 * 1024;

/** Up to this many changes are tried as a single record. */
const FEW_CHANGES = 512;
const ZEROS = Buffer.alloc(1024);
const NEWLINE = 0x0a;
const CHECKSUM_LENGTH = 8;
const NO_CHECKSUM = "0".repeat(CHECKSUM_LENGTH);
const MARK_AT = CHECKSUM_LENGTH + 1;
const JSON_AT = MARK_AT + 2;
const CLOSES = ".".charCodeAt(0);

/** The records of a commit, in groups. Each group must be synced before the next is written. */
export function encodeCommit(changes: readonly Change[]): Iterable<Buffer>[] {
  const isFew =
    changes.length <= FEW_CHANGES &&
    changes.reduce((sum, change) => sum + dataLength(change), 0) < MAX_CLOSING_RECORD_BYTES;
  const single = isFew ? encodeRecord(".", JSON.stringify(changes)) : undefined;
  if (single !== undefined && single.length <= MAX_CLOSING_RECORD_BYTES) return [[single]];
  return [openRecords(changes), [encodeRecord(".", "[]")]];
}

export function encodeRecord(mark: "+" | ".", json: string): Buffer {
  const record = Buffer.from(`${NO_CHECKSUM} ${mark} ${json}\n`);
  record.write(checksum(record.subarray(MARK_AT, -1)), "latin1");
  return record;
}

interface Replay {
  /** Where the first and the last whole commit end. */
  readonly firstEnd: number;
  readonly end: number;
  /** Where an invalid record starts that is not a cut-off write. */
  readonly damagedAt?: number;
}

/** Hands each change of every whole commit to `apply`. `bytes` start at a record. */
export function replayRecords(bytes: Buffer, apply: (change: Change) => void): Replay {
  let [firstEnd, end] = [0, 0];
  let commit: Buffer[] = [];
  for (let at = 0; at < bytes.length; ) {
    const record = recordAt(bytes, at);
    if (record === undefined)
      return { firstEnd, end, damagedAt: hasClosingRecord(bytes.subarray(at)) ? at : undefined };
    commit.push(record);
    at += record.length + 1;
    if (record[MARK_AT] !== CLOSES) continue;
    for (const part of commit) for (const change of JSON.parse(part.toString("utf8", JSON_AT))) apply(change);
    commit = [];
    firstEnd ||= at;
    end = at;
  }
  return { firstEnd, end };
}

/** Whether the last line of `tail` is a valid `.` record. */
export function endsWithCommit(tail: Buffer): boolean {
  return recordAt(tail, tail.lastIndexOf(NEWLINE, -2) + 1)?.[MARK_AT] === CLOSES;
}

export function withoutPreallocation(bytes: Buffer): Buffer {
  let end = bytes.length;
  while (end >= ZEROS.length && ZEROS.compare(bytes, end - ZEROS.length, end) === 0) end -= ZEROS.length;
  while (bytes[end - 1] === 0) end--;
  return bytes.subarray(0, end);
}

function dataLength(change: Change): number {
  return change[0] === "add" ? change[1].data.length : 0;
}

function* openRecords(changes: readonly Change[]): Generator<Buffer> {
  for (const piece of inPieces(changes, JSON.stringify, ",")) yield encodeRecord("+", `[${piece}]`);
}

function recordAt(bytes: Buffer, start: number): Buffer | undefined {
  const end = bytes.indexOf(NEWLINE, start);
  if (end - start < JSON_AT) return undefined;
  const record = bytes.subarray(start, end);
  return record.toString("latin1", 0, MARK_AT) === `${checksum(record.subarray(MARK_AT))} ` ? record : undefined;
}

/** Looks at every offset and not only after line ends, since the damage may have hit a line end. */
function hasClosingRecord(bytes: Buffer): boolean {
  for (let at = bytes.indexOf(" . [", CHECKSUM_LENGTH); at !== -1; at = bytes.indexOf(" . [", at + 1)) {
    const start = at - CHECKSUM_LENGTH;
    const candidate = bytes.subarray(start, start + MAX_CLOSING_RECORD_BYTES);
    if (/^[0-9a-f]+$/.test(candidate.toString("latin1", 0, CHECKSUM_LENGTH)) && recordAt(candidate, 0)) return true;
  }
  return false;
}

function checksum(bytes: Buffer): string {
  return crc32(bytes).toString(16).padStart(CHECKSUM_LENGTH, "0");
}

// What the journal records.

/** The fields that change after a job is added. An update leaves the rest alone, so a hand edit of them survives. */
export type RunState = Pick<
  JobRecord,
  | "attempts"
  | "availableAt"
  | "retryAt"
  | "failedAt"
  | "errors"
  | "output"
  | "logHosts"
  | "progress"
  | "postponed"
  | "timeline"
>;

/** A claim. Its attempt is written into the job only when it ends, so a claim that is given back leaves no trace. */
export interface FileLease {
  readonly owner: Owner;
  /** Tells one claim of an owner from the next. */
  readonly serial: number;
  /** These two matter only for an owner that cannot be checked. */
  readonly until: number;
  readonly length?: number;
  /** Which of the owner's runs made the claim, and the queues that it takes. */
  readonly run?: number;
  readonly queues?: readonly string[];
  /** The `mark` of the queue's folder. In a copy of the queue, the claim does not count. */
  readonly folder?: string;
}

/** The jobs.json that a journal follows. A copy that was made during a checkpoint can have an earlier one. */
export interface SnapshotVersion {
  readonly checksum: number;
  readonly modifiedAt: number;
  /** The checksum of the previous version. */
  readonly earlierChecksum?: number;
  readonly folderInode: number;
}

/** Each names its target and gives absolute values, so replaying a journal again after its checkpoint changes nothing. */
export type Change =
  | readonly [kind: "add", job: JobRecord]
  | readonly [kind: "update", id: string, runState: RunState]
  | readonly [kind: "toBack", id: string]
  | readonly [kind: "drop", id: string]
  | readonly [kind: "lease", id: string, lease: FileLease | null]
  | readonly [kind: "note", name: string, text: string | null]
  | readonly [kind: "history", entry: HistoryEntry]
  | readonly [kind: "key", key: StoredKey]
  // How many jobs jobs.json holds. If the file is later found blank or missing, this shows that jobs were lost.
  | readonly [kind: "snapshot", jobs: number, version?: SnapshotVersion];

export function runStateOf(job: RunState): RunState {
  const { attempts, availableAt, retryAt, failedAt, errors, output, logHosts, progress, postponed, timeline } = job;
  return { attempts, availableAt, retryAt, failedAt, errors, output, logHosts, progress, postponed, timeline };
}
