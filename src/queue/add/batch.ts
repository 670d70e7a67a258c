// Many jobs from one JSON array or JSON Lines file. A backup is restored this way too.
import { isRawPayload } from "../../codec/entry.js";
import { documentsIn } from "../../codec/json/documents.js";
import { UsageError, withErrorLocation } from "../../model/errors.js";
import { formatJobId, type JobRecord } from "../../model/job.js";
import { MEGABYTE } from "../../model/limits.js";
import { isObject } from "../../util/objects.js";
import type { Connection } from "../wiring/connection.js";
import { type AddOptions, type Drafts, draftEntry, isFromBackup } from "./draft.js";

/** A batch is stored whole or not at all, so all of it must fit in memory. */
export const MAX_BATCH_BYTES = 1024 * MEGABYTE;
export const BATCH_OPTIONS = ["queue", "delay", "at", "expires", "attempts", "mailing", "then", "fileName", "dryRun"];

export interface BatchOptions extends Omit<AddOptions, "key"> {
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

export function draftBatch(bytes: Uint8Array, options: BatchOptions, connection: Connection): Drafts {
  const { fileName = "the batch" } = options;
  const documents = documentsIn(bytes, { lines: true });
  const next = (): ReturnType<typeof documents.next> => withErrorLocation(fileName, () => documents.next());
  const jobs: JobRecord[] = [];
  const givenIds = new Set<string>();
  const ignoredFields = new Set<string>();
  for (let item = next(); !item.done; item = next()) {
    const { text, value, line } = item.value;
    let job = withErrorLocation(
      () => `${fileName}, line ${line()}`,
      () => draftEntry(text, value, options, connection),
    );
    while (givenIds.has(job.id)) job = { ...job, id: replaceDuplicateId(job.id, jobs.length, text) };
    jobs.push(job);
    if (!isObject(value) || isRawPayload(value)) continue;
    if (value.id !== undefined) givenIds.add(job.id);
    if (!isFromBackup(value)) for (const [name] of job.extra ?? []) ignoredFields.add(name);
  }
  return { jobs, skipStored: givenIds.size > 0, ignoredFields: [...ignoredFields] };
}

/** The new id is derived and not random, so that adding the batch again skips this job too. */
function replaceDuplicateId(id: string, index: number, text: string): string {
  // An import of node:crypto would slow every `add`.
  const { createHash } = process.getBuiltinModule("node:crypto");
  const digest = createHash("sha256").update(`${id} ${index} ${text}`).digest();
  return formatJobId(digest.readUIntBE(0, 6), digest.readUInt32BE(6));
}
