// A broker cannot say which jobs it has, and the ledger forgets a job once it is sent. So a restore stores lists of its
// ids in the same commit as its jobs, and deletes them at its end. If it is interrupted and run again, the lists are
// still there, and tell it which jobs to leave out.
import type { Driver } from "../../model/driver.js";
import { KEY_LIFETIME } from "../../model/history.js";
import { type JobRecord, newJobId } from "../../model/job.js";
import { inBatches } from "../../util/group.js";

const IDS_PER_LIST = 10_000;

export interface Restore {
  /** The ids that an interrupted restore has queued. */
  readonly queued: ReadonlySet<string>;
  /** To be stored together with the other jobs: lists of their ids. */
  readonly newLists: readonly JobRecord[];
  /** The stored lists that are no longer needed once this restore has ended. */
  readonly spentLists: readonly JobRecord[];
}

export class Restores {
  readonly #ledgerDriver: Driver;
  /** The lists are jobs in this queue of the ledger, which nothing runs. */
  readonly #queue: string;

  constructor(ledgerDriver: Driver, queue: string) {
    this.#ledgerDriver = ledgerDriver;
    this.#queue = queue;
  }

  async plan(ids: readonly string[]): Promise<Restore> {
    const wanted = new Set(ids);
    const queued = new Set<string>();
    const spentLists: JobRecord[] = [];
    for await (const { job: list } of this.#ledgerDriver.list({ queues: [this.#queue] })) {
      const isLapsed = list.createdAt < Date.now() - KEY_LIFETIME;
      const listed: string[] = isLapsed ? [] : JSON.parse(list.data);
      for (const id of listed) queued.add(id);
      if (listed.every((id) => wanted.has(id))) spentLists.push(list);
    }
    const fresh = ids.filter((id) => !queued.has(id));
    return { queued, spentLists, newLists: inBatches(fresh, IDS_PER_LIST).map((batch) => this.#listOf(batch)) };
  }

  async delete(lists: readonly JobRecord[]): Promise<void> {
    const ids = lists.map(({ id }) => id);
    if (ids.length > 0) await this.#ledgerDriver.remove(ids, [this.#queue]);
  }

  #listOf(ids: readonly string[]): JobRecord {
    const queue = this.#queue;
    return { id: newJobId(), taskName: queue, data: JSON.stringify(ids), queue, attempts: 0, createdAt: Date.now() };
  }
}
