import { skimJobs } from "../../drivers/capabilities.js";
import { InputError } from "../../model/errors.js";
import { KEY_LIFETIME } from "../../model/history.js";
import type { JobRecord } from "../../model/job.js";
import type { Connection } from "../wiring/connection.js";

export interface MergeRules {
  isSameButForSpelling(first: string, second: string): boolean;
  /** Whether a job with these recipients reaches everyone in the To of this mail. */
  reaches(recipients: readonly string[], data: string): boolean;
}

const MOST_NAMED = 20;

/** The keys of one merge. */
export class MergeKeys {
  readonly #firstRows = new Map<string, { row: number; job: JobRecord }>();
  readonly #faults: string[] = [];
  readonly #rules: MergeRules;

  constructor(rules: MergeRules) {
    this.#rules = rules;
  }

  add(row: number, job: JobRecord): void {
    if (job.key === undefined) return;
    const first = this.#firstRows.get(job.key);
    if (!first) this.#firstRows.set(job.key, { row, job });
    else if (!this.#rules.isSameButForSpelling(first.job.data, job.data))
      this.#faults.push(`rows ${first.row} and ${row} differ, but share the key "${job.key}"`);
  }

  refuseShared(fileName: string): void {
    this.#refuse(fileName, "Only one row of a key would get a job. Put in --key a column that tells them apart.");
  }

  /** Looks among the stored jobs and then in history, so a job that finishes meanwhile is found in one or the other. */
  async refuseTakenByOthers(fileName: string, connection: Connection, queue: string | undefined): Promise<void> {
    if (this.#firstRows.size === 0) return;
    const { driver, queues: own } = await connection.scope();
    const queues = own && [...new Set([...own, queue ?? []].flat())];
    const check = (id: string, key: string | undefined, recipientsOf: () => readonly string[] | undefined): void => {
      const first = key === undefined ? undefined : this.#firstRows.get(key);
      const recipients = first && recipientsOf();
      if (!first || !recipients) return;
      this.#firstRows.delete(key as string);
      if (this.#rules.reaches(recipients, first.job.data)) return;
      this.#faults.push(`row ${first.row}: the key "${key}" belongs to a mail for ${recipients.join(", ")} (${id})`);
    };
    for await (const { job } of skimJobs(driver, { queues }))
      check(job.id, job.key, () => connection.tasks.find(job.taskName)?.recipients?.(job.data));
    for await (const { id, key, state, recipients } of driver.history({ queues, since: Date.now() - KEY_LIFETIME }))
      if (state === "done") check(id, key, () => recipients);
    this.#refuse(
      fileName,
      "Use another --key, or remove those jobs if they are still stored. A trial with --test-to uses no key.",
    );
  }

  #refuse(fileName: string, advice: string): void {
    if (this.#faults.length === 0) return;
    const more = this.#faults.length > MOST_NAMED ? `; and ${this.#faults.length - MOST_NAMED} more` : "";
    throw new InputError(
      `${fileName}, ${this.#faults.slice(0, MOST_NAMED).join("; ")}${more}`,
      `Nothing was queued. ${advice}`,
    );
  }
}
