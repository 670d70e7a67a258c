import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { systemCode } from "../../model/errors.js";
import { MEGABYTE } from "../../model/limits.js";
import { asStorageError } from "./disk.js";
import { QueueFiles } from "./files.js";
import type { FileLedger } from "./ledger.js";
import { locateQueue } from "./location.js";
import { Lock } from "./lock.js";
import type { Owner } from "./owner.js";
import type { Change, QueueState } from "./state.js";

/** A checkpoint of a queue this small costs about as much as the append, so jobs.json is kept up to date as it changes. */
const TINY_QUEUE = 64 * 1024;
/** Below this, a journal that has outgrown jobs.json is still not worth a checkpoint in mid-run. */
const SMALL_JOURNAL = 4 * MEGABYTE;
const CANNOT_LOCK = new Set(["EACCES", "EPERM", "EROFS", "ENOSPC", "EDQUOT"]);

export interface Transaction {
  /** Not to be read by an `append` step, for which it may be missing. */
  readonly state: QueueState;
  /** Takes effect on `state` at once. A step that throws must do so before its first change. */
  change(change: Change): void;
}

/**
 * - `read` changes nothing.
 * - `work` is a worker's step, of which more will follow soon.
 * - `edit` is a user's change.
 * - `append` is an edit that does not look at the queue.
 * - `checkpoint` leaves jobs.json up to date.
 */
export type StepKind = "read" | "work" | "edit" | "append" | "checkpoint";

interface Step {
  readonly kind: StepKind;
  readonly addedBytes: number;
  run(transaction: Transaction): unknown;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** Group commit: steps that are asked for together share one lock and one sync. */
export class Transactor {
  /** While set, more commits will follow: the lock's folder is kept at hand, and the journal preallocates space. */
  busy = false;
  /** How long the last checkpoint took and when it ended, by `process.uptime`. */
  lastCheckpoint = { seconds: 0, endedAt: 0 };
  readonly #path: string;
  readonly #files: QueueFiles;
  readonly #lock: Lock;
  #steps: Step[] = [];
  #committing = false;

  constructor(path: string) {
    this.#path = locateQueue(path);
    this.#files = new QueueFiles(this.#path);
    this.#lock = new Lock(`${this.#path}.lock`, {
      access: this.#files.access,
      beforeBreaking: () => this.#files.journal.syncForDeadWriter(),
    });
  }

  get owner(): Owner {
    return this.#lock.owner;
  }

  get ledger(): FileLedger {
    return this.#files.ledger;
  }

  /** Bytes on disk. Accurate inside a step. */
  get size(): number {
    return this.#files.size;
  }

  /** The state, if it is known to be up to date without taking the lock. */
  get current(): QueueState | undefined {
    return this.#committing ? undefined : this.#files.current;
  }

  /** Whether this process knows of anything that a checkpoint would move. */
  get needsCheckpoint(): boolean {
    const { state, journal } = this.#files;
    if (state === undefined) return false;
    return state.jobsChanged || state.history.length + state.keptKeys.size > 0 || journal.size > TINY_QUEUE;
  }

  /** Resolves once the step's changes are on disk. Only a step that does nothing but add jobs gives `addedBytes`. */
  step<Result>(kind: StepKind, run: (transaction: Transaction) => Result, addedBytes = 0): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#steps.push({ kind, addedBytes, run, resolve, reject });
      if (this.#committing) return;
      this.#committing = true;
      // A worker gathers its own steps, and asks for them at once.
      if (kind === "work") void Promise.resolve().then(this.#commitSteps);
      else setImmediate(this.#commitSteps);
    });
  }

  /** Creates nothing, and works without the right to write. */
  async read<Result>(look: (state: QueueState) => Result): Promise<Result> {
    try {
      const state = this.current ?? (existsSync(dirname(this.#path)) ? undefined : this.#files.readWithoutLock());
      if (state) return look(state);
      return await this.step("read", ({ state }) => look(state)).catch((error: Error) => {
        if (!CANNOT_LOCK.has(systemCode(error.cause) ?? "")) throw error;
        return look(this.#files.readWithoutLock());
      });
    } catch (error) {
      throw asStorageError(error, this.#path);
    }
  }

  /** Resolves once the steps that were already asked for have ended. */
  async idle(): Promise<void> {
    if (this.#committing) await this.step("append", () => undefined).catch(() => undefined);
  }

  close(): void {
    this.#files.forget();
    this.#lock.discardStandby();
  }

  readonly #commitSteps = async (): Promise<void> => {
    let steps: Step[] | undefined;
    try {
      if (!this.#files.state && !existsSync(dirname(this.#path))) await createFolder(dirname(this.#path));
      if (!this.#lock.tryTake()) await this.#lock.take();
      steps = this.#steps.splice(0);
      try {
        for (const settle of this.#commit(steps)) settle();
      } finally {
        this.#lock.release(this.busy);
      }
    } catch (error) {
      this.#files.forget();
      for (const step of steps ?? this.#steps.splice(0)) step.reject(asStorageError(error, this.#path));
    }
    this.#committing = this.#steps.length > 0;
    if (this.#committing) setImmediate(this.#commitSteps);
  };

  /** Returns what tells each step's caller how it went. */
  #commit(steps: Step[]): (() => void)[] {
    const files = this.#files;
    const has = (kind: StepKind): boolean => steps.some((step) => step.kind === kind);
    files.refresh(steps.every((step) => step.kind === "append"));
    // A batch that would outgrow jobs.json goes straight into it, which spares writing everything twice.
    const isBulk =
      files.state !== undefined && steps.every(({ addedBytes }) => addedBytes > Math.max(files.size, SMALL_JOURNAL));
    const needsIds =
      files.state !== undefined && files.snapshot.hasUnwrittenIds && steps.some(({ kind }) => kind !== "read");
    if (isBulk || needsIds) this.#checkpoint();

    const changes: Change[] = [];
    const { state } = files;
    const transaction: Transaction = {
      state: state as QueueState,
      change(change) {
        changes.push(change);
        state?.apply(change);
      },
    };
    const replies = steps.map((step) => {
      try {
        const result = step.run(transaction);
        return () => step.resolve(result);
      } catch (error) {
        return () => step.reject(asStorageError(error, this.#path));
      }
    });
    if (changes.length > 0) {
      this.#lock.confirm();
      if (isBulk) files.rewrite(changes, () => this.#lock.confirm());
      else files.append(changes, this.busy);
    }

    const outgrown = changes.length > 0 && files.journal.size > Math.max(files.snapshot.size, SMALL_JOURNAL);
    const tinyAndEdited = files.size <= TINY_QUEUE && (has("edit") || has("append"));
    try {
      if ((outgrown || tinyAndEdited || has("checkpoint")) && this.needsCheckpoint) this.#checkpoint();
    } catch {
      // The changes are safe in the journal, and a later checkpoint will move them.
    }
    return replies;
  }

  #checkpoint(): void {
    const started = process.uptime();
    this.#files.checkpoint(() => this.#lock.confirm());
    this.#lock.removeLeftovers();
    this.lastCheckpoint = { seconds: process.uptime() - started, endedAt: process.uptime() };
  }
}

async function createFolder(folder: string): Promise<void> {
  const { default: fs } = await import("fs-extra");
  fs.ensureDirSync(folder, 0o700);
}
