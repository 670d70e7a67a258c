// What the journal records.
import type { HistoryEntry } from "../../model/history.js";
import type { JobRecord } from "../../model/job.js";
import type { StoredKey } from "./ledger/keys.js";
import type { Owner } from "./owner.js";

/** The fields that change after a job is added. An update leaves the rest alone, so a hand edit of them survives. */
export type RunState = Pick<
  JobRecord,
  "attempts" | "availableAt" | "retryAt" | "failedAt" | "errors" | "output" | "logHosts" | "progress" | "postponed"
>;

/** A claim. Its attempt is written into the job only when it ends, so a claim that is given back leaves no trace. */
export interface FileLease {
  readonly owner: Owner;
  /** Tells one claim of an owner from the next. */
  readonly serial: number;
  /** These two matter only for an owner that cannot be checked. */
  readonly until: number;
  readonly length?: number;
  /** Which of the owner's runs made the claim, and the queues that it takes. */
  readonly run?: number;
  readonly queues?: readonly string[];
}

/** Each names its target and gives absolute values, so replaying a journal again after its checkpoint changes nothing. */
export type Change =
  | readonly [kind: "add", job: JobRecord]
  | readonly [kind: "update", id: string, runState: RunState]
  | readonly [kind: "toBack", id: string]
  | readonly [kind: "drop", id: string]
  | readonly [kind: "lease", id: string, lease: FileLease | null]
  | readonly [kind: "note", name: string, text: string | null]
  | readonly [kind: "history", entry: HistoryEntry]
  | readonly [kind: "key", key: StoredKey]
  // How many jobs jobs.json holds. If the file is later found blank or missing, this shows that jobs were lost.
  | readonly [kind: "snapshot", jobs: number];

export function runStateOf(job: RunState): RunState {
  const { attempts, availableAt, retryAt, failedAt, errors, output, logHosts, progress, postponed } = job;
  return { attempts, availableAt, retryAt, failedAt, errors, output, logHosts, progress, postponed };
}
