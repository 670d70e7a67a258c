import { DAY } from "../util/duration.js";
import type { ChainPlace, JobError, JobRecord, TimelineEvent } from "./job.js";
import type { ReasonCode } from "./reason.js";

/** How long a job's key stays taken after the job is done. */
export const DONE_KEY_TTL_MS = 7 * DAY;

/**
 * - `sent`: the relay took the mail.
 * - `bounced`, `complained`: it was sent, and then a report said that it did not arrive, or was marked as spam.
 * - `waiting`: not yet. The history never has this state.
 * - `refused`: by the relay for good, or the mail has failed.
 * - `skipped`: the address was on the block list, and `reply` says why.
 * - `stopped`: the mail was removed first.
 * - `corrected`: an edit took the address off the mail, and put `correctedTo`, if any, in its place.
 */
export type DeliveryState = "sent" | ReportedState | "waiting" | "refused" | "skipped" | "stopped" | "corrected";
export type ReportedState = "bounced" | "complained";

/** What stands in a record where `jobq forget` has taken an address out. */
export const FORGOTTEN = "(forgotten)";

/** What became of a mail for one recipient. */
export interface Delivery {
  /** As it was written, or as an alias gave it. */
  readonly address: string;
  readonly state: DeliveryState;
  /** When it came to this state, or for one who waits, the last try. */
  readonly at?: number;
  /** The relay's words about this recipient, or else why the mail failed. */
  readonly reply?: string;
  /** What `reply` means. It is set whenever `reply` is. */
  readonly code?: ReasonCode;
  /** Set for a recipient who is not in To. */
  readonly copy?: "cc" | "bcc";
  /** The name, such as `root`, that led to this address. */
  readonly alias?: string;
  readonly correctedTo?: readonly string[];
}

/** What a task tells about its work. It is logged and kept in history, so it never holds a message body. */
export interface DeliveryInfo {
  readonly subject?: string;
  /** The address in the From header. */
  readonly from?: string;
  readonly account?: string;
  /** Bare addresses. */
  readonly recipients?: readonly string[];
  readonly deliveries?: readonly Delivery[];
  readonly messageId?: string;
  /** The relay's last reply. */
  readonly reply?: string;
  /** The command line of an ad hoc command. */
  readonly command?: string;
}

/** A job that ended, without its data. It survives `JSON.stringify`. */
export interface HistoryEntry extends DeliveryInfo {
  readonly id: string;
  readonly taskName: string;
  readonly queue: string;
  readonly key?: string;
  readonly mailing?: string;
  readonly scheduledBy?: string;
  readonly chain?: ChainPlace;
  /** The job that was added as the next step of the chain. */
  readonly nextId?: string;
  /** `removed` is kept for a mail, and for any job of a mailing. */
  readonly state: "done" | "failed" | "removed";
  readonly attempts: number;
  readonly createdAt: number;
  /** When its last attempt began. Kept only for the jobs of a schedule. */
  readonly startedAt?: number;
  readonly finishedAt: number;
  /** Set for a removed job that had failed. */
  readonly failedAt?: number;
  /** For a mail that is not done: the recipients who have it. */
  readonly delivered?: readonly string[];
  readonly errors?: readonly JobError[];
  readonly timeline?: readonly TimelineEvent[];
  readonly logHosts?: readonly string[];
}

/** False for an address that an edit took off the mail. */
export function isRecipient({ state }: Delivery): boolean {
  return state !== "corrected";
}

/** Whether the relay took the mail for this recipient, whatever was reported later. */
export function wentOut(delivery: Pick<Delivery, "state">): boolean {
  return delivery.state === "sent" || isReported(delivery);
}

/** The first recipient who bounced or complained. */
export function reportedIn(deliveries: readonly Delivery[] = []): (Delivery & { state: ReportedState }) | undefined {
  return deliveries.find(isReported);
}

function isReported<Own extends Pick<Delivery, "state">>(delivery: Own): delivery is Own & { state: ReportedState } {
  return delivery.state === "bounced" || delivery.state === "complained";
}

/** Keeps a key taken until a time, whether or not its job is still stored. Replaces any kept key of that name. */
export interface KeptKey {
  readonly name: string;
  readonly id: string;
  /** The queue in which its job was done. A move takes the key along with that queue. */
  readonly queue?: string;
  readonly until: number;
}

/** What `push` keeps for a job with a `timedKey`. No later step touches it. */
export function timedKeyOf({ id, queue, timedKey }: JobRecord): KeptKey | undefined {
  return timedKey && timedKey.until > Date.now() ? { ...timedKey, id, queue } : undefined;
}

/** What the ledger remembers of a job. */
export interface Receipt {
  readonly history?: HistoryEntry;
  readonly key?: KeptKey;
}
