// `Driver` is what a driver's author writes, with many optional methods. The rest of jobq works with this type, in
// which none is optional. drivers/complete.ts makes one from the other.

import type { Capabilities } from "./capabilities.js";
import type { Driver, JobFilter, ListedJob, Located, MailingCount, Queues } from "./driver.js";
import type { JobRecord } from "./job.js";
import type { Listing } from "./listing.js";

type Redefined = "capabilities" | "list" | "locate" | "removeLocated" | "countMailings" | "identify";

export interface CompleteDriver extends Required<Omit<Driver, Redefined>> {
  readonly capabilities: Capabilities;
  readonly features: Features;

  list(filter: JobFilter): Listing<ListedJob>;
  locate(filter: JobFilter): Listing<Located>;
  removeLocated(jobs: readonly Located[]): Promise<Located[]>;

  storedMailings(queues: Queues): Promise<StoredMailings>;

  /** The server's own names for these queues. There are none if the driver cannot tell. */
  identifyQueues(queues: readonly string[]): Promise<string[]>;

  /** The copies that the store keeps of the jobs that hand edits removed. */
  removedJobs(): Promise<JobRecord[]>;

  /** Replaces each of those copies with what `amend` gives, and deletes the copy if that is undefined. */
  amendRemoved(amend: (job: JobRecord) => JobRecord | undefined): Promise<void>;
}

/** What a command has to know before it starts, or has to tell the user. These follow from the driver's methods. */
interface Features {
  /** The history can be changed. Otherwise `amendHistory` refuses. */
  readonly amendsHistory: boolean;
  /** Receipts can be kept without a job. Otherwise `record` drops them. */
  readonly keepsReceipts: boolean;
  /** Waiting jobs leave through `drain`. Otherwise `drain` gives none. */
  readonly drainsJobs: boolean;
  /** There is a server whose settings `findRisks` can ask about. */
  readonly inspectsServer: boolean;
}

export interface StoredMailings {
  /** One count for each mailing that has a stored job. */
  readonly counts: MailingCount[];
  /** The ids of the counted jobs, if the jobs had to be read. */
  readonly ids?: ReadonlySet<string>;
}
