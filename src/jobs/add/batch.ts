// Many jobs from one JSON array or JSON Lines file. A backup is restored this way too.
import { detach } from "../../codec/attachments.js";
import { isRawPayload } from "../../codec/entry.js";
import { type Document, documentsIn } from "../../codec/json/documents.js";
import { asUtf8, type ByteSource, sourceOf } from "../../codec/json/source.js";
import type { JobRecord } from "../../model/job.js";
import { formatJobId } from "../../model/job-id.js";
import { megabytes } from "../../model/limits.js";
import { InputError, UsageError, withErrorLocation } from "../../util/errors.js";
import { sha256 } from "../../util/hash.js";
import { isObject } from "../../util/objects.js";
import type { Connection } from "../connection/connection.js";
import { AttachmentPool } from "./attachment-pool.js";
import { type AddOptions, type Drafts, draftEntry, EDITABLE_OPTIONS, isFromBackup } from "./draft.js";
import { DraftList, MAX_BATCH_BYTES } from "./draft-list.js";

export const BATCH_OPTIONS = [...EDITABLE_OPTIONS, "then", "fileName", "dryRun"];

export interface BatchOptions extends Omit<AddOptions, "key" | "keyFor"> {
  /** What errors call the input. */
  fileName?: string;
  dryRun?: boolean;
}

/** Text gets a byte-order mark, so that no `encoding` option can misread it. */
export function bytesOf(file: Uint8Array | string): Uint8Array {
  if (typeof file === "string") return Buffer.from(file.replace(/^\ufeff?/, "\ufeff"));
  if (!ArrayBuffer.isView(file)) throw new UsageError("expected the content of a file, as text or bytes");
  return file;
}

export function draftBatch(
  file: Uint8Array | string | ByteSource,
  options: BatchOptions,
  connection: Connection,
): Drafts {
  const { fileName = "the batch" } = options;
  const list = new DraftList(connection.capabilities.maxBytes);
  const given = isSource(file) ? file : sourceOf(bytesOf(file));
  // Text in UTF-16 has a NUL among its first bytes, and has to be decoded whole.
  if (given.size > MAX_BATCH_BYTES && given.read(0, 4).includes(0)) throw batchTooLarge(fileName);
  const source = withErrorLocation(fileName, () => asUtf8(given));
  const pool = connection.capabilities.detachesAttachments ? new AttachmentPool() : undefined;
  const documents = documentsIn(source, { lines: true });
  const { jobs } = list;
  const givenIds = new Set<string>();
  const ignoredFields = new Set<string>();
  for (;;) {
    const item = withErrorLocation(fileName, () => documents.next());
    if (item.done) break;
    const { text, value, line } = item.value;
    const place = (): string => `${fileName}, line ${line()}`;
    let job = withErrorLocation(place, () => draftEntry(text, value, options, connection));
    while (givenIds.has(job.id)) job = { ...job, id: replaceDuplicateId(job.id, jobs.length, text) };
    if (pool) job = detachFromBatch(job, item.value, source, pool);
    withErrorLocation(place, () => list.add(job));
    if (!isObject(value) || isRawPayload(value)) continue;
    if (value.id !== undefined) givenIds.add(job.id);
    if (!isFromBackup(value)) for (const [name] of job.extra ?? []) ignoredFields.add(name);
  }
  return { jobs, attachments: pool?.sources, skipStored: givenIds.size > 0, ignoredFields: [...ignoredFields] };
}

function batchTooLarge(fileName: string): InputError {
  return new InputError(`${fileName} is larger than the limit of ${megabytes(MAX_BATCH_BYTES)}`, "Nothing was queued.");
}

function isSource(file: unknown): file is ByteSource {
  return isObject(file) && typeof file.read === "function" && typeof file.size === "number";
}

/** Of each attachment, keeps only where it lies in the batch. */
function detachFromBatch(
  job: JobRecord,
  { text, offset }: Document,
  source: ByteSource,
  pool: AttachmentPool,
): JobRecord {
  return detach(job, (bytes, base64) => {
    const position = offset + Buffer.byteLength(text.slice(0, text.indexOf(base64)));
    return pool.add(bytes, "the batch", base64Reader(source, position, base64.length)).sha256;
  });
}

/** A function of its own, since a closure made beside the job's text would keep that text in memory. */
function base64Reader(source: ByteSource, position: number, length: number): () => Buffer {
  return () => Buffer.from(source.read(position, length).toString("latin1"), "base64");
}

/** The new id is derived and not random, so that adding the batch again skips this job too. */
function replaceDuplicateId(id: string, index: number, text: string): string {
  const digest = Buffer.from(sha256(`${id} ${index} ${text}`), "hex");
  return formatJobId(digest.readUIntBE(0, 6), digest.readUInt32BE(6));
}
