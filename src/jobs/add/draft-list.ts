import { entrySize } from "../../codec/entry.js";
import type { JobRecord } from "../../model/job.js";
import { MEGABYTE, megabytes } from "../../model/limits.js";
import { InputError } from "../../util/errors.js";

/** For a driver that has no lower limit of its own. */
export const MAX_BATCH_BYTES = 1024 * MEGABYTE;
/** Node's heap may take only half of a container's memory, and a full queue has to be restored in 512 MB. */
const MAX_BYTES_IN_HEAP = 16 * MEGABYTE;

/** The jobs of a batch or a merge. They are stored together or not at all, and so are all in memory at once. */
export class DraftList {
  readonly jobs: JobRecord[] = [];
  #bytes = 0;

  constructor(readonly queueLimit: number | undefined) {}

  /** Returns the job in the form that is kept. Throws an InputError if the list could then not be stored. */
  add(job: JobRecord): JobRecord {
    this.#bytes += entrySize(job);
    if (this.#bytes > (this.queueLimit ?? MAX_BATCH_BYTES)) throw this.#tooLarge();
    const kept = this.#bytes > MAX_BYTES_IN_HEAP ? moveDataOffHeap(job) : job;
    this.jobs.push(kept);
    return kept;
  }

  #tooLarge(): InputError {
    const cure = this.queueLimit
      ? "Add them in parts, and let the queue drain in between, or use a server driver."
      : "Add them in parts. On this driver every job holds its own copy of any attachment, so link to large files.";
    return new InputError(
      `the jobs up to here are past the limit of ${megabytes(this.queueLimit ?? MAX_BATCH_BYTES)}`,
      `Nothing was queued. ${cure}`,
    );
  }
}

const DATA_BYTES = Symbol("data");

/** An own property, so that the job can still be spread or written as JSON. All jobs share it, and so have one shape. */
const DATA_FROM_BYTES: PropertyDescriptor = {
  enumerable: true,
  get(this: { [DATA_BYTES]: Buffer }): string {
    return this[DATA_BYTES].toString();
  },
};

/** The fields are copied, since a slice of an entry's text would keep all of that text in the heap. */
function moveDataOffHeap({ data, ...fields }: JobRecord): JobRecord {
  const job = Object.defineProperty(JSON.parse(JSON.stringify(fields)), DATA_BYTES, { value: Buffer.from(data) });
  return Object.defineProperty(job, "data", DATA_FROM_BYTES);
}
