// What became of each recipient of one mailing.
import { reachable } from "../../drivers/capabilities.js";
import { standingOf } from "../../mail/index.js";
import type { ListedJob } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import { lastError } from "../../model/job.js";
import { csvLine } from "../../util/csv.js";
import { isoTime } from "../../util/time.js";
import { findJobs } from "../jobs/find.js";
import { hasAddress } from "../jobs/search.js";
import type { Scope } from "../status/conditions.js";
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
}

export interface MailingReport extends Mailing {
  /** In the order in which their jobs were added. A mail with copies has an entry for each address. */
  recipients: MailingRecipient[];
}

export async function readMailing(tasks: Tasks, scope: Scope, name: string): Promise<MailingReport | undefined> {
  const mailing = newMailing(name);
  const byJob = new Map<string, MailingRecipient[]>();
  // The store is read before the history, so a job that finishes meanwhile is found in one or the other.
  for await (const { job, state } of reachable(findJobs(scope, { mailing: name, skipAttachments: true }))) {
    if (byJob.has(job.id)) continue;
    tally(mailing, { state, createdAt: job.createdAt });
    byJob.set(job.id, ofStored({ job, state }, tasks.recipientsOf(job)));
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
  const rows = recipients.map(({ address, state, at, reply = "", id }) => [
    address,
    state,
    at === undefined ? "" : isoTime(at),
    reply,
    id,
  ]);
  return `\ufeff${[["email", "state", "time", "reply", "id"], ...rows].map(csvLine).join("")}`;
}

function ofStored({ job, state }: ListedJob, addresses: readonly string[] | undefined): MailingRecipient[] {
  const standing = standingOf(job);
  const { id, failedAt: at } = job;
  return orNobody(addresses).map((address) => {
    if (standing?.delivered.includes(address)) return { address, state: "sent", id };
    const reply = standing?.refused.find((refusal) => refusal.address === address)?.reason ?? lastError(job);
    return { address, state: STATE_IN_MAILING[state], reply, at, id };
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
