import type {
  Claim,
  ClaimRequest,
  ConnectionConfig,
  Driver,
  HistoryFilter,
  JobFilter,
  ListedJob,
  PushOptions,
  PushResult,
  QueueCount,
  Queues,
  Settlement,
  Watch,
} from "../../model/driver.js";
import { InputError, isJobqError } from "../../model/errors.js";
import type { HistoryEntry, Receipt } from "../../model/history.js";
import { type JobRecord, type JobState, revived } from "../../model/job.js";
import { MAX_FILE_QUEUE_BYTES, megabytes } from "../../model/limits.js";
import { fileCapabilities } from "../capabilities.js";
import { type Change, runStateOf } from "./changes.js";
import { Claims, keepReceipt } from "./claims.js";
import { asStorageError } from "./disk.js";
import { LEASED } from "./index/job-table.js";
import { doubtFutureKeys, holderOf } from "./keys.js";
import { priorityOf } from "./ready-index.js";
import type { QueueState } from "./state.js";
import { type Transaction, Transactor } from "./transactor.js";
import { countJobs, filterHistory, listJobs, unleasedState } from "./views.js";
import { watchQueueFiles } from "./watch.js";

/** About what an entry takes in jobs.json beside its data. */
const ENTRY_OVERHEAD = 200;
/** A watching worker spends at most one part in this many on checkpoints of a large queue. */
const CHECKPOINT_SHARE = 20;
const QUICK_SECONDS = 0.1;
/** An edit of more jobs takes several commits, so that its memory and its hold on the lock stay small. */
const EDITS_PER_COMMIT = 20_000;

/** The queue in a jobs.json. */
export class FileDriver implements Driver<number> {
  readonly capabilities: Driver["capabilities"];
  readonly #path: string;
  readonly #keepHistory: number;
  readonly #store: Transactor;
  readonly #claims: Claims;

  constructor(path: string, { retryAfter, keepHistory }: Pick<ConnectionConfig, "retryAfter" | "keepHistory">) {
    this.capabilities = fileCapabilities(path);
    this.#path = path;
    this.#keepHistory = keepHistory;
    try {
      this.#store = new Transactor(path);
    } catch (error) {
      throw asStorageError(error, path);
    }
    this.#claims = new Claims(this.#store.owner, retryAfter);
  }

  push(jobs: readonly JobRecord[], { skipStored = false, takeKeyFrom }: PushOptions = {}): Promise<PushResult[]> {
    const mustLook =
      skipStored || takeKeyFrom !== undefined || (jobs.length > 1 && jobs.some((job) => job.key !== undefined));
    const sizes = jobs.map(({ data }) => Buffer.byteLength(data) + ENTRY_OVERHEAD);
    const add = (transaction: Transaction): PushResult[] => {
      const { state, change } = transaction;
      const keysInBatch = new Map<string, string>();
      const results = jobs.map(({ id, key }): PushResult => {
        if (skipStored && state.rowOf(id) !== undefined) return { id, added: false };
        if (key === undefined) return { id, added: true };
        const found = keysInBatch.get(key) ?? holderOf(key, transaction, this.#store.ledger);
        const holder = found === undefined || found === takeKeyFrom ? id : found;
        keysInBatch.set(key, holder);
        return { id: holder, added: holder === id };
      });
      const isAdded = (_: unknown, index: number): boolean => results[index]?.added === true;
      this.#checkSizeLimit(total(sizes.filter(isAdded)));
      for (const job of jobs.filter(isAdded)) change(["add", job]);
      return results;
    };
    return this.#store.step(mustLook ? "edit" : "append", add, { bytes: total(sizes), key: jobs[0]?.key });
  }

  async claim(request: ClaimRequest): Promise<Claim<number>[]> {
    // With a job in hand there is a lease to look at, so checking the files first would be wasted.
    if (this.#claims.size === 0 && this.#isIdle(request)) return [];
    let taken: Claim<number>[] = [];
    try {
      return await this.#store.step("work", (transaction) => {
        this.#claims.giveUp(taken);
        taken = this.#claims.take(transaction, request);
        this.#store.busy = this.#claims.size > 0;
        return taken;
      });
    } catch (error) {
      this.#claims.giveUp(taken);
      throw error;
    }
  }

  extend(claims: readonly Claim<number>[]): Promise<boolean[]> {
    return this.#store.step("work", (transaction) => claims.map((claim) => this.#claims.extend(transaction, claim)));
  }

  async settle(settlements: readonly Settlement<number>[]): Promise<boolean[]> {
    const claims = settlements.map(({ claim }) => claim);
    try {
      const held = await this.#store.step("work", (transaction) => {
        this.#store.busy = this.#claims.size > claims.length;
        return settlements.map((settlement) => this.#claims.settle(transaction, settlement));
      });
      this.#claims.giveUp(claims);
      return held;
    } catch (error) {
      // The worker will send these again, and until then their jobs must not be taken for abandoned.
      if (!(isJobqError(error) && error.transient)) this.#claims.giveUp(claims);
      throw error;
    }
  }

  count(queues: Queues): Promise<QueueCount[]> {
    return this.#store.read((state) => countJobs(state, queues, this.#claims.leaseChecker(Date.now())));
  }

  async *list(filter: JobFilter): AsyncIterable<ListedJob> {
    const listing = await this.#store.read((state) => listJobs(state, filter, this.#claims.leaseChecker(Date.now())));
    try {
      for (const listed of listing.jobs) yield listed;
    } catch (error) {
      throw asStorageError(error, this.#path);
    } finally {
      listing.release();
    }
  }

  requeue(ids: readonly string[], queues: Queues): Promise<string[]> {
    return this.#editUnleased({ ids, queues }, (id, row, state) => [
      "update",
      id,
      runStateOf(revived(state.jobAt(row))),
    ]);
  }

  remove(ids: readonly string[], queues: Queues, states?: readonly JobState[]): Promise<string[]> {
    return this.#editUnleased({ ids, queues, states }, (id) => ["drop", id]);
  }

  async replace(id: string, queues: Queues, change: (job: JobRecord) => JobRecord): Promise<JobRecord | undefined> {
    let job: JobRecord | undefined;
    const edited = await this.#editUnleased({ ids: [id], queues }, (_, row, state) => {
      const old = state.jobAt(row);
      job = change(old);
      this.#checkSizeLimit(Math.max(0, Buffer.byteLength(job.data) - Buffer.byteLength(old.data)));
      // In the journal, adding a job drops any earlier one with its id.
      return ["add", job];
    });
    return edited.length > 0 ? job : undefined;
  }

  async *history(filter: HistoryFilter): AsyncIterable<HistoryEntry> {
    const since = Math.max(filter.since ?? 0, Date.now() - this.#keepHistory);
    const inJournal = await this.#store.read((state) => state.history.toReversed());
    try {
      yield* filterHistory([inJournal, this.#store.ledger.history(since, filter.id)], { ...filter, since });
    } catch (error) {
      throw asStorageError(error, this.#path);
    }
  }

  readNotes(): Promise<Map<string, string>> {
    return this.#store.read((state) => new Map(state.notes));
  }

  swapNote(name: string, expected: string | undefined, next: string | undefined): Promise<boolean> {
    return this.#store.step("work", ({ state, change }) => {
      if (state.notes.get(name) !== expected) return false;
      if (next !== expected) change(["note", name, next ?? null]);
      return true;
    });
  }

  record(receipts: readonly Receipt[]): Promise<void> {
    return this.#store.step("work", (transaction) => {
      for (const receipt of receipts) keepReceipt(transaction, receipt);
    });
  }

  watch(_queues: Queues, wake: () => void): Watch {
    return watchQueueFiles(this.#path, wake);
  }

  async tidy(): Promise<void> {
    const { seconds, endedAt } = this.#store.lastCheckpoint;
    if (seconds < QUICK_SECONDS || process.uptime() > endedAt + seconds * CHECKPOINT_SHARE) await this.#checkpoint();
    try {
      this.#store.ledger.trim(this.#keepHistory);
    } catch {
      // Reads leave old history out regardless, and the next run trims it.
    }
  }

  clockWasSetBack(): Promise<void> {
    return this.#store.step("edit", (transaction) => {
      this.#claims.recover(transaction, Date.now());
      doubtFutureKeys(transaction, this.#store.ledger);
    });
  }

  async close(): Promise<void> {
    try {
      const abandons = this.#claims.size > 0;
      this.#claims.giveUp();
      this.#store.busy = false;
      if (abandons) await this.#store.step("work", (transaction) => this.#claims.recover(transaction, Date.now()));
      await this.#store.idle();
      await this.#checkpoint();
    } finally {
      this.#store.close();
    }
  }

  /** Everything is safe in the journal by now, so a checkpoint that fails is no failure of the command. */
  async #checkpoint(): Promise<void> {
    if (this.#store.needsCheckpoint) await this.#store.step("checkpoint", () => undefined).catch(() => undefined);
  }

  /** Whether a claim would certainly find nothing, as far as can be told without the lock. */
  #isIdle(request: ClaimRequest): boolean {
    try {
      const state = this.#store.current;
      return state !== undefined && this.#claims.nothingToTake(state, request);
    } catch {
      // The claim itself meets the same fault, and waits it out or reports it.
      return false;
    }
  }

  async #editUnleased(
    { ids = [], queues, states }: JobFilter,
    edit: (id: string, row: number, state: QueueState) => Change,
  ): Promise<string[]> {
    const edited: string[] = [];
    for (let start = 0; start < ids.length; start += EDITS_PER_COMMIT) {
      const some = [...new Set(ids.slice(start, start + EDITS_PER_COMMIT))];
      const done = await this.#store.step("edit", (transaction) => {
        const { state, change } = transaction;
        this.#claims.recover(transaction, Date.now());
        return some.filter((id) => {
          const row = state.rowOf(id);
          if (row === undefined || state.table.has(row, LEASED)) return false;
          if (priorityOf(state.table.laneOf(row).queue, queues) === -1) return false;
          if (states && !states.includes(unleasedState(state, row, Date.now()))) return false;
          change(edit(id, row, state));
          return true;
        });
      });
      edited.push(...done);
    }
    return edited;
  }

  #checkSizeLimit(bytes: number): void {
    const size = this.#store.size + bytes;
    if (bytes === 0 || size <= MAX_FILE_QUEUE_BYTES) return;
    throw new InputError(
      `this would take ${this.#path} to ${megabytes(size)}, and a file queue's limit is ${megabytes(MAX_FILE_QUEUE_BYTES)}`,
      "Nothing was added, and the queue still runs. Let it drain, remove failed jobs, or move to a server driver (database, redis, beanstalkd or sqs) with jobq move.",
    );
  }
}

function total(numbers: readonly number[]): number {
  return numbers.reduce((sum, number) => sum + number, 0);
}
