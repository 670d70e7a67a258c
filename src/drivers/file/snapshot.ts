import { fstatSync, openSync, readFileSync, type Stats, statSync } from "node:fs";
import { crc32 } from "node:zlib";
import { decodeEntry, formatEntry } from "../../codec/entry.js";
import { documentsIn } from "../../codec/json/documents.js";
import { DamagedQueueError, isJobqError } from "../../model/errors.js";
import { DEFAULT_QUEUE, formatJobId } from "../../model/job.js";
import { type Access, using } from "./access.js";
import { inPieces, replaceFile, unlessMissing } from "./disk.js";
import { QueueState } from "./state.js";

/** jobs.json. jobq only ever replaces it whole, but people and other programs may have edited it. */
export class Snapshot {
  readonly path: string;
  /** Whether some ids were made up as the file was read. They must be written before the journal names them. */
  hasUnwrittenIds = false;
  #seen: Stats | undefined;

  constructor(path: string) {
    this.path = path;
  }

  sizeOnDisk(): number {
    return this.#stat()?.size ?? 0;
  }

  /** Its size when it was last read or written. */
  get size(): number {
    return this.#seen?.size ?? 0;
  }

  changedSinceRead(): boolean {
    const now = this.#stat();
    return now?.ino !== this.#seen?.ino || now?.size !== this.#seen?.size || now?.mtimeMs !== this.#seen?.mtimeMs;
  }

  read(): QueueState {
    const state = new QueueState();
    this.#seen = undefined;
    this.hasUnwrittenIds = false;
    const file = unlessMissing(() => openSync(this.path, "r"));
    if (file === undefined) return state;
    using(file, () => {
      this.#seen = fstatSync(file);
      this.#readInto(state, readFileSync(file), Math.floor(this.#seen.mtimeMs));
    });
    return state;
  }

  write(state: QueueState, access: Access, beforeRename: () => void): void {
    this.#seen = replaceFile(this.path, access, inPieces(entriesOf(state)), beforeRename);
    this.hasUnwrittenIds = false;
  }

  #readInto(state: QueueState, bytes: Buffer, modifiedAt: number): void {
    const defaults = { id: "", queue: DEFAULT_QUEUE, createdAt: modifiedAt };
    try {
      for (const { text, value } of documentsIn(bytes, { lines: false })) {
        let job = decodeEntry(text, value, defaults);
        if (job.id === "" || state.slots.has(job.id)) {
          // Derived and not random, so that the id which `list` shows is the one that `remove` finds.
          job = { ...job, id: formatJobId(modifiedAt * 1000 + state.slots.size, crc32(text)) };
          this.hasUnwrittenIds = true;
        }
        if (job.original === text) state.unreported.add(job.id);
        state.insert(job);
      }
    } catch (error) {
      if (!isJobqError(error, "BAD_INPUT")) throw error;
      throw new DamagedQueueError(
        `cannot read ${this.path}: ${error.message}`,
        `The file was not changed. ${error.advice ?? "Mend it there, or restore it from a backup."}`,
      );
    }
  }

  #stat(): Stats | undefined {
    return statSync(this.path, { throwIfNoEntry: false });
  }
}

function* entriesOf(state: QueueState): Generator<string> {
  let before = "[\n";
  for (const { job } of state.slots.values()) {
    yield before + formatEntry(job, job.failedAt === undefined ? undefined : "failed");
    before = ",\n";
  }
  yield state.slots.size === 0 ? "[]\n" : "\n]\n";
}
