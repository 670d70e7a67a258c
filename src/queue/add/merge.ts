// One job for each row of a CSV file.
import { EMAIL_TASK, isMailTask, loadMerge } from "../../mail/index.js";
import { InputError, UsageError, withErrorLocation } from "../../model/errors.js";
import type { JobRecord } from "../../model/job.js";
import { megabytes } from "../../model/limits.js";
import { Job } from "../job.js";
import type { Connection } from "../wiring/connection.js";
import { bulkQueueOf } from "../wiring/queues.js";
import { type BatchOptions, MAX_BATCH_BYTES } from "./batch.js";
import { type Drafts, draftJob } from "./draft.js";

export interface MergeOptions extends BatchOptions {
  /** The fields of a mail, as Liquid templates. For any other task, each row is the job's data. */
  mail?: Record<string, unknown>;
  /** A template. */
  key?: string;
  encoding?: string;
  onProgress?(done: number, total: number): void;
}

export async function draftMerge(
  task: string,
  csv: Uint8Array,
  options: MergeOptions,
  to: Connection,
): Promise<Drafts> {
  const { fileName = "the CSV file", encoding, mail: fields = {} } = options;
  const mail = isMailTask(task) ? fields : undefined;
  if (!mail && Object.keys(fields).length > 0) {
    throw new UsageError(
      `with --csv, the flags of a mail are for "${EMAIL_TASK}", not "${task}"`,
      "For any other task, each row is the data.",
    );
  }
  const rows = (await loadMerge()).mergeRows({ csv, fileName, encoding, mail, key: options.key });
  const { maxBytes } = to.capabilities;
  const queue = options.queue ?? (mail ? bulkQueueOf(to) : undefined);
  const jobs: JobRecord[] = [];
  let size = 0;
  for (const { data, key, place } of rows.jobs) {
    const job = withErrorLocation(place, () => draftJob(new Job(task, data), { ...options, queue, key }, to));
    jobs.push(job);
    size += job.data.length;
    if (size > (maxBytes ?? MAX_BATCH_BYTES)) throw tooLarge(place, maxBytes);
    options.onProgress?.(jobs.length, rows.total);
  }
  return { jobs };
}

function tooLarge(place: string, queueLimit: number | undefined): InputError {
  return new InputError(
    `${place}: the jobs up to here are past the limit of ${megabytes(queueLimit ?? MAX_BATCH_BYTES)}`,
    `Nothing was queued. Every job holds its own copy of any attachment, so link to large files, or split the rows${queueLimit ? ", or use a server driver" : ""}.`,
  );
}
