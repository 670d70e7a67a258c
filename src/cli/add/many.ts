import { isRawPayload } from "../../codec/entry.js";
import { documentsIn } from "../../codec/json/documents.js";
import { loadMerge } from "../../mail/index.js";
import { InputError, UsageError, withErrorLocation } from "../../model/errors.js";
import { BULK_QUEUE, formatJobId, type JobRecord } from "../../model/job.js";
import { MAX_FILE_QUEUE_BYTES, MEGABYTE, megabytes } from "../../model/limits.js";
import { draftEntry, draftJob, isFromBackup } from "../../queue/add/draft.js";
import { Job } from "../../queue/job.js";
import type { Connection } from "../../queue/wiring/connection.js";
import { isObject } from "../../util/objects.js";
import { Progress } from "../output/progress.js";
import { complain } from "../output/streams.js";
import type { AddFlags } from "./flags.js";
import { nameOf, readBytes } from "./input.js";
import { mailFields } from "./mail.js";
import { isMail } from "./single.js";

/** All or none means all in memory. */
const MAX_BATCH_BYTES = 1024 * MEGABYTE;

export interface Drafts {
  readonly jobs: JobRecord[];
  /** Whether some brought their own id, and so may be stored already. */
  readonly skipStored?: boolean;
}

/** `add --batch`. */
export async function draftBatch(source: string, flags: AddFlags, connection: Connection): Promise<Drafts> {
  const bytes = await readBytes(source, MAX_BATCH_BYTES);
  const documents = documentsIn(bytes, { lines: true });
  const next = (): ReturnType<typeof documents.next> =>
    withErrorLocation(
      () => nameOf(source),
      () => documents.next(),
    );
  const jobs: JobRecord[] = [];
  const givenIds = new Set<string>();
  const ignoredFields = new Set<string>();
  for (let item = next(); !item.done; item = next()) {
    const { text, value, line } = item.value;
    let job = withErrorLocation(
      () => `${nameOf(source)}, line ${line()}`,
      () => draftEntry(text, value, flags, connection),
    );
    while (givenIds.has(job.id)) job = { ...job, id: twinId(job.id, jobs.length, text) };
    jobs.push(job);
    if (!isObject(value) || isRawPayload(value)) continue;
    if (value.id !== undefined) givenIds.add(job.id);
    if (!isFromBackup(value)) for (const [name] of job.extra ?? []) ignoredFields.add(name);
  }
  if (ignoredFields.size > 0)
    complain(`these fields are kept, but mean nothing to jobq: ${[...ignoredFields].slice(0, 10).join(", ")}`);
  return { jobs, skipStored: givenIds.size > 0 };
}

/** For a line that repeats an earlier line's id. Derived and not random, so that adding the batch again skips it too. */
function twinId(id: string, place: number, text: string): string {
  // Not imported, since every `add` would pay for it.
  const { createHash } = process.getBuiltinModule("node:crypto");
  const digest = createHash("sha256").update(`${id} ${place} ${text}`).digest();
  return formatJobId(digest.readUIntBE(0, 6), digest.readUInt32BE(6));
}

/** `add --csv`. */
export async function draftMerge(
  task: string,
  source: string,
  flags: AddFlags,
  connection: Connection,
): Promise<Drafts> {
  const fields = await mailFields(flags);
  const mail = isMail(task) ? fields : undefined;
  if (mail === undefined && Object.keys(fields).length > 0) {
    throw new UsageError(
      `with --csv, the flags of a mail are for "Send Email", not "${task}"`,
      "For any other task, each row is the data.",
    );
  }
  const { mergeRows } = await loadMerge();
  const csv = await readBytes(source, MAX_FILE_QUEUE_BYTES);
  const rows = mergeRows({ csv, fileName: nameOf(source), encoding: flags.encoding, mail, key: flags.key });
  const onFile = connection.config.driver === "file";
  const queue = flags.queue ?? (mail && onFile ? BULK_QUEUE : undefined);
  const limit = onFile ? MAX_FILE_QUEUE_BYTES : MAX_BATCH_BYTES;
  const { delay, at, expires, attempts } = flags;
  const progress = new Progress("Merging", rows.total);
  const jobs: JobRecord[] = [];
  let size = 0;
  try {
    for (const { data, key, place } of rows.jobs) {
      const job = withErrorLocation(
        () => place,
        () => draftJob(new Job(task, data), { queue, delay, at, expires, attempts, key }, connection),
      );
      jobs.push(job);
      size += job.data.length;
      if (size > limit) throw tooMuch(place, limit, onFile);
      progress.advance();
    }
  } finally {
    progress.finish();
  }
  return { jobs };
}

function tooMuch(place: string, limit: number, onFile: boolean): InputError {
  return new InputError(
    `${place}: the jobs up to here are past the limit of ${megabytes(limit)}`,
    `Nothing was queued. Every job holds its own copy of any attachment, so link to large files, or split the rows${onFile ? ", or use a server driver" : ""}.`,
  );
}
