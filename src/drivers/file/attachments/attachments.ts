// Jobs are stored with their attachments taken out, and are made whole again as they leave the driver.
// So backups, moves, edits and the mail task all see whole jobs. A reader with no use for the contents passes
// `skipAttachments`.
import {
  type AttachmentSource,
  attachedDigests,
  detach,
  reattach,
  reattachFrom,
  referencesOf,
  unescapeOwnData,
} from "../../../codec/attachments.js";
import { asFailed, type JobRecord } from "../../../model/job.js";
import { MEGABYTE } from "../../../model/limits.js";
import { MINUTE } from "../../../util/duration.js";
import { sha256 } from "../../../util/hash.js";
import { DETACHED, GONE } from "../index/job-table.js";
import type { QueueState } from "../state.js";
import type { Transactor } from "../transactor.js";
import { AttachmentFolder, type Staged } from "./folder.js";

/** An attachment below this size stays in its job, as long as that leaves the queue below `SMALL_QUEUE_BYTES`. */
const SMALL_ATTACHMENT_BYTES = 64 * 1024;
const SMALL_QUEUE_BYTES = MEGABYTE;

interface Incoming {
  /** As they are to be stored. */
  readonly jobs: readonly JobRecord[];
  /** Undefined if they need no file. */
  readonly staged?: Staged;
}

export class Attachments {
  readonly #store: Transactor;
  readonly #folder: AttachmentFolder;
  /** The contents of the last job that was made whole, in base64. The next job of a mailing mostly shares them. */
  #recent = new Map<string, string>();
  #lastSweep = { at: Date.now(), queue: "", state: undefined as WeakRef<QueueState> | undefined };

  constructor(store: Transactor) {
    this.#store = store;
    this.#folder = new AttachmentFolder(store.path);
  }

  /** `given` has the contents that the jobs already refer to. */
  takeIn(jobs: readonly JobRecord[], given: ReadonlyMap<string, AttachmentSource> = new Map()): Incoming {
    const sources = new Map(given);
    const keep = (bytes: Buffer): string => {
      const digest = sha256(bytes);
      sources.set(digest, { size: bytes.length, read: () => bytes });
      return digest;
    };
    let lean = jobs.map((job) => detach(job, keep));
    if (sources.size === 0) return { jobs: lean };

    const small = new Map([...sources].filter(([, { size }]) => size < SMALL_ATTACHMENT_BYTES));
    let size = this.#store.size;
    for (const job of lean) for (const digest of referencesOf(job)) size += small.get(digest)?.size ?? 0;
    if (size <= SMALL_QUEUE_BYTES) {
      lean = lean.map((job) => reattachFrom(small, job));
      for (const digest of small.keys()) sources.delete(digest);
    }
    return { jobs: lean, staged: sources.size > 0 ? this.#folder.stage(sources) : undefined };
  }

  /** A content that cannot be read stays a reference, and `fault` says why. */
  makeWhole(stored: JobRecord): { job: JobRecord; fault?: string } {
    if (referencesOf(stored).length === 0) return { job: unescapeOwnData(stored) };
    const contents = new Map<string, string>();
    let fault: string | undefined;
    const job = reattach(stored, (digest) => {
      const content = this.#recent.get(digest) ?? this.#folder.read(digest);
      if (typeof content === "string") contents.set(digest, content);
      else if (!("fault" in content)) contents.set(digest, content.toString("base64"));
      // Unescaped data, such as a hand edit's, can look like a reference. Only a missing attachment is a fault.
      else if (attachedDigests(stored).includes(digest)) fault ??= content.fault;
      return contents.get(digest);
    });
    this.#recent = contents;
    return { job: unescapeOwnData(job), fault };
  }

  /** A job that lacks an attachment comes as failed, which the worker then records. */
  forRun(stored: JobRecord): JobRecord {
    const { job, fault } = this.makeWhole(stored);
    return fault === undefined ? job : asFailed(job, fault, Date.now());
  }

  /** Sweeps happen when a run is idle. A run that is never idle sweeps when this is true. */
  get isSweepOverdue(): boolean {
    return Math.abs(Date.now() - this.#lastSweep.at) > MINUTE;
  }

  /** Deletes the files that no job needs any more. A sweep that fails leaves them to the next. */
  async sweep(): Promise<void> {
    this.#recent = new Map();
    this.#lastSweep.at = Date.now();
    const names = this.#folder.names();
    if (names.length === 0) return;
    const sweep = ({ state }: { state: QueueState }): void => {
      const removed = this.#store.removed.digests(state);
      // An idle run asks again and again, and need not read the same jobs each time.
      const queue = `${state.table.rows} ${state.jobs} ${names.length} ${removed.length}`;
      const isSame = this.#lastSweep.state?.deref() === state && this.#lastSweep.queue === queue;
      this.#folder.sweep(isSame ? names : referencesIn(state, removed));
      this.#lastSweep = { at: Date.now(), queue, state: new WeakRef(state) };
    };
    await this.#store.step("sweep", sweep).catch(() => undefined);
  }
}

function* referencesIn({ table, jobAt }: QueueState, ofRemovedJobs: readonly string[]): Generator<string> {
  yield* ofRemovedJobs;
  for (let row = 0; row < table.rows; row++)
    if (table.has(row, DETACHED) && !table.has(row, GONE)) yield* referencesOf(jobAt(row));
}
