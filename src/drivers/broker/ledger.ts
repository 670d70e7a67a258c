// The part of another driver that a broker borrows. The lender has jobs of its own and may lend to several, so every
// id, queue, key and note there starts with the borrower's name, and a job travels whole inside an envelope.
import { createHash } from "node:crypto";
import { capabilitiesOf } from "../../model/capabilities.js";
import type * as contract from "../../model/driver.js";
import { DamagedQueueError, SettingsError } from "../../model/errors.js";
import type { HistoryEntry, Receipt } from "../../model/history.js";
import { type JobRecord, newJobId, revived } from "../../model/job.js";
import { MAX_NAME_LENGTH } from "../../model/limits.js";
import { isObject } from "../../util/objects.js";
import { locate, removeLocated } from "../movable.js";

const FORMAT = 1;

/** A job, and whether the broker is to get it. One that is `kept` waits out its delay here, and runs from here. */
export interface Deposit {
  readonly job: JobRecord;
  readonly kept: boolean;
}

/** `job` is as it was deposited, or as `requeue` left it. `envelope.job.attempts` counts the claims since. */
export interface LedgerClaim {
  readonly job: JobRecord;
  readonly envelope: contract.Claim;
}

export interface LedgerSettlement extends Omit<contract.Settlement, "claim"> {
  readonly claim: LedgerClaim;
}

export interface LedgerPlace extends contract.Located {
  readonly envelope: contract.Located;
}

export class Ledger {
  readonly #lender: contract.Driver;
  readonly #prefix: string;

  constructor(lender: contract.Driver, connection: string) {
    if (!lender.record) {
      throw new SettingsError(
        `the ledger of the connection "${connection}" cannot keep failed jobs and history for it`,
        'No job was touched. Set "ledger" to a database or redis connection, or leave it out.',
      );
    }
    this.#lender = lender;
    this.#prefix = `${encodeURIComponent(connection).replaceAll("*", "%2A")}/`;
  }

  async push(deposits: readonly Deposit[], options?: contract.PushOptions): Promise<contract.PushResult[]> {
    const envelopes = deposits.map((deposit) => this.#wrap(deposit));
    const results = await this.#lender.push(envelopes, options);
    return results.map(({ id, added }, index) => {
      const isOwn = added || id === envelopes[index]?.id;
      return { id: (isOwn && deposits[index]?.job.id) || this.#plain(id), added };
    });
  }

  /** Stores a job that is about to leave the broker, even if another job has taken its key or its id since. */
  async adopt(job: JobRecord): Promise<void> {
    const envelope = this.#wrap({ job, kept: true });
    // The file store keeps one job for each id. A server keeps both, and looking there would cost a scan.
    const [result] = await this.#lender.push([envelope], { skipStored: capabilitiesOf(this.#lender).hasUniqueIds });
    if (result?.added) return;
    if (result?.id === envelope.id) await this.adopt({ ...job, id: newJobId() });
    else await this.#lender.push([{ ...envelope, key: undefined }]);
  }

  async claim(queues: readonly string[], limit: number): Promise<LedgerClaim[]> {
    // Jobs on their way out share a task name, so that one process sends them at a time and they stay in order.
    const skip = { queues: new Set<string>(), tasks: new Set<string>(), jobs: new Set<string>(), busyTasks: true };
    const envelopes = await this.#lender.claim({ queues: this.#names(queues), limit, skip });
    return envelopes.map((envelope) => ({ envelope, job: unwrap(envelope.job) }));
  }

  async extend(claims: readonly LedgerClaim[]): Promise<boolean[]> {
    return claims.length === 0 ? [] : this.#lender.extend(claims.map(({ envelope }) => envelope));
  }

  async settle(settlements: readonly LedgerSettlement[]): Promise<boolean[]> {
    if (settlements.length === 0) return [];
    return this.#lender.settle(
      settlements.map(({ claim: { envelope }, action, job, receipt }) => ({
        claim: envelope,
        // A held job must wait out its `retryAt`, which a lender that honours `skip` would drop.
        action: action === "hold" ? "retry" : action,
        job:
          action === "finish" || action === "return"
            ? { ...envelope.job, attempts: envelope.job.attempts - 1 }
            : { ...this.#wrap({ job, kept: true }), id: envelope.job.id, key: envelope.job.key },
        receipt: receipt && this.#ownReceipt(receipt),
      })),
    );
  }

  async record(receipts: readonly Receipt[]): Promise<void> {
    if (receipts.length > 0) await this.#lender.record?.(receipts.map((receipt) => this.#ownReceipt(receipt)));
  }

  async count(queue: string): Promise<contract.QueueCount | undefined> {
    return (await this.#lender.count([this.#name(queue)]))[0];
  }

  async *list(
    queues: readonly string[],
    filter: Omit<contract.JobFilter, "queues">,
  ): AsyncIterable<contract.ListedJob> {
    const ids = filter.ids && this.#names(filter.ids);
    for await (const { job, state } of this.#lender.list({ queues: this.#names(queues), states: filter.states, ids })) {
      yield { job: unwrap(job), state };
    }
  }

  async *locate(queues: readonly string[], states: contract.JobFilter["states"]): AsyncIterable<LedgerPlace> {
    for await (const envelope of locate(this.#lender, { queues: this.#names(queues), states })) {
      yield { envelope, job: unwrap(envelope.job), state: envelope.state, spot: envelope.spot };
    }
  }

  async removeLocated(jobs: readonly LedgerPlace[]): Promise<LedgerPlace[]> {
    const envelopes = jobs.map(({ envelope }) => envelope);
    const queues = [...new Set(envelopes.map(({ job }) => job.queue))];
    const removed = new Set(await removeLocated(this.#lender, envelopes, queues));
    return jobs.filter(({ envelope }) => removed.has(envelope));
  }

  async change(
    operation: "requeue" | "remove",
    ids: readonly string[],
    queues: readonly string[],
    states?: contract.JobFilter["states"],
  ): Promise<string[]> {
    const changed = new Set(await this.#lender[operation](this.#names(ids), this.#names(queues), states));
    return ids.filter((id) => changed.has(this.#name(id)));
  }

  async *history(queues: readonly string[], filter: contract.HistoryFilter): AsyncIterable<HistoryEntry> {
    const plain = new Map(queues.map((queue) => [this.#name(queue), queue]));
    for await (const entry of this.#lender.history({ ...filter, queues: [...plain.keys()] })) {
      yield { ...entry, queue: plain.get(entry.queue) ?? entry.queue };
    }
  }

  async readNotes(): Promise<Map<string, string>> {
    const own = [...(await this.#lender.readNotes())].filter(([name]) => name.startsWith(this.#prefix));
    return new Map(own.map(([name, text]) => [this.#plain(name), text]));
  }

  swapNote(name: string, expected: string | undefined, next: string | undefined): Promise<boolean> {
    return this.#lender.swapNote(this.#prefix + name, expected, next);
  }

  async tidy(): Promise<void> {
    await this.#lender.tidy?.();
  }

  close(): Promise<void> {
    return this.#lender.close();
  }

  #wrap({ job, kept }: Deposit): JobRecord {
    const { data, ...whole } = job;
    const { availableAt, retryAt, ...undelayed } = whole;
    const id = this.#name(job.id);
    const queue = this.#name(job.queue);
    const waitsHere = kept && job.failedAt === undefined;
    return {
      id,
      taskName: kept ? id : queue,
      data,
      // Progress is the one field that a lender neither reads nor expects to stay the same.
      progress: { format: FORMAT, job: JSON.stringify(waitsHere ? undelayed : whole) },
      queue,
      attempts: 0,
      createdAt: job.createdAt,
      failedAt: job.failedAt,
      key: job.key === undefined ? undefined : this.#name(job.key),
      ...(waitsHere && { availableAt, retryAt }),
    };
  }

  #ownReceipt({ history, key }: Receipt): Receipt {
    return {
      history: history && { ...history, queue: this.#name(history.queue) },
      key: key && { name: this.#name(key.name), id: this.#name(key.id), until: key.until },
    };
  }

  #name(plain: string): string {
    const name = this.#prefix + plain;
    return name.length <= MAX_NAME_LENGTH ? name : this.#prefix + createHash("sha256").update(plain).digest("hex");
  }

  #names(plain: readonly string[]): string[] {
    return plain.map((name) => this.#name(name));
  }

  #plain(name: string): string {
    return name.slice(this.#prefix.length);
  }
}

function unwrap(envelope: JobRecord): JobRecord {
  const content = envelope.progress;
  if (!isObject(content) || content.format !== FORMAT) {
    throw new DamagedQueueError(
      `the ledger's job ${envelope.id} is not in a format that this version of jobq reads`,
      "It is kept. Use the version of jobq that wrote it.",
    );
  }
  const job: JobRecord = { ...JSON.parse(String(content.job)), data: envelope.data };
  if (job.failedAt !== undefined) return envelope.failedAt === undefined ? revived(job) : job;
  return { availableAt: envelope.availableAt, retryAt: envelope.retryAt, ...job };
}
