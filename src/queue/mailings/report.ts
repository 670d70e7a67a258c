// What became of each recipient of one mailing.
import { reachable } from "../../drivers/capabilities.js";
import { recipientStatus } from "../../mail/index.js";
import type { HistoryEntry } from "../../model/history.js";
import { dueAt, lastError } from "../../model/job.js";
import { csvLine } from "../../util/csv.js";
import { isoTime } from "../../util/time.js";
import { Notes } from "../../worker/notes.js";
import { findJobs, hasAddress } from "../jobs/find.js";
import { givesUpOn } from "../jobs/forecast.js";
import type { Scope } from "../status/conditions.js";
import type { ForecastJob } from "../status/rate-waits.js";
import type { Tasks } from "../wiring/tasks.js";
import { type Mailing, type MailingState, newMailing, STATE_IN_MAILING, tally } from "./summary.js";

export interface MailingRecipient {
  /** Empty for a job that is not a mail. */
  address: string;
  state: MailingState;
  /** The relay's reply, or the job's last error. */
  reply?: string;
  /** When the job ended, in Unix milliseconds. */
  at?: number;
  id: string;
  /** For a mail that is deferred: when it is next tried, and from when one more refusal can fail it. */
  nextTryAt?: number;
  givesUpAt?: number;
}

export interface MailingReport extends Mailing {
  /** In the order in which their jobs were added. A mail with copies has an entry for each address. */
  recipients: MailingRecipient[];
}

export async function readMailing(tasks: Tasks, scope: Scope, name: string): Promise<MailingReport | undefined> {
  const mailing = newMailing(name);
  const notes = await Notes.read(scope.driver);
  const byJob = new Map<string, MailingRecipient[]>();
  // The store is read before the history, so a job that finishes meanwhile is found in one or the other.
  for await (const { job, state } of reachable(findJobs(scope, { mailing: name, skipAttachments: true }))) {
    if (byJob.has(job.id)) continue;
    tally(mailing, { state, createdAt: job.createdAt });
    byJob.set(
      job.id,
      ofStored({ job, state, givesUpAt: givesUpOn({ job, state }, tasks, notes) }, tasks.recipientsOf(job)),
    );
  }
  for await (const entry of scope.driver.history({ queues: scope.queues })) {
    if (entry.mailing !== name || byJob.has(entry.id)) continue;
    tally(mailing, entry);
    byJob.set(entry.id, ofEnded(entry));
  }
  if (byJob.size === 0) return undefined;
  return { ...mailing, recipients: [...byJob.keys()].sort().flatMap((id) => byJob.get(id) ?? []) };
}

/** With a byte-order mark, without which Excel misreads UTF-8. */
export function mailingCsv({ recipients }: MailingReport): string {
  const rows = recipients.map(({ address, state, at, reply = "", id, nextTryAt = 0, givesUpAt }) => [
    address,
    state,
    at === undefined ? "" : isoTime(at),
    givesUpAt === undefined ? reply : `${reply} (next try ${isoTime(nextTryAt)}; gives up ${isoTime(givesUpAt)})`,
    id,
  ]);
  return `\ufeff${[["email", "state", "time", "reply", "id"], ...rows].map(csvLine).join("")}`;
}

function ofStored(
  { job, state, givesUpAt }: ForecastJob,
  addresses: readonly string[] | undefined,
): MailingRecipient[] {
  const status = recipientStatus(job);
  const { id, failedAt: at } = job;
  return orNobody(addresses).map((address) => {
    if (status?.delivered.includes(address)) return { address, state: "sent", id };
    const refusal = status?.refused.find((refused) => refused.address === address)?.reason;
    const outlook = givesUpAt !== undefined && refusal === undefined && { nextTryAt: dueAt(job), givesUpAt };
    return { address, state: STATE_IN_MAILING[state], reply: refusal ?? lastError(job), at, id, ...outlook };
  });
}

function ofEnded(entry: HistoryEntry): MailingRecipient[] {
  const { id, state, finishedAt: at, recipients, delivered } = entry;
  const reply = state === "done" ? entry.reply : lastError(entry);
  return orNobody(recipients).map((address) =>
    state !== "done" && hasAddress(delivered, address.toLowerCase())
      ? { address, state: "sent", id }
      : { address, state: STATE_IN_MAILING[state], reply, at, id },
  );
}

function orNobody(addresses: readonly string[] | undefined): readonly string[] {
  return addresses?.length ? addresses : [""];
}
