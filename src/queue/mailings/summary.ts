import { skimJobs } from "../../drivers/capabilities.js";
import type { MailingCount } from "../../model/driver.js";
import { countInMailing } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import type { JobState } from "../../model/job.js";
import type { Scope } from "../status/conditions.js";

/** `refused` is any mail that has failed. `stopped` is one that was removed while it waited. */
export const MAILING_STATES = ["sent", "waiting", "refused", "stopped"] as const;
export type MailingState = (typeof MAILING_STATES)[number];

/** The counts are of jobs. Times are Unix milliseconds. */
export interface Mailing extends Record<MailingState, number> {
  name: string;
  total: number;
  createdAt: number;
  /** When the latest of its jobs left the queue. */
  lastFinishedAt?: number;
}

export const STATE_IN_MAILING: Record<JobState | HistoryEntry["state"], MailingState> = {
  pending: "waiting",
  delayed: "waiting",
  running: "waiting",
  failed: "refused",
  done: "sent",
  removed: "stopped",
};

type Ended = Pick<HistoryEntry, "state" | "createdAt" | "finishedAt"> & { mailing: string };

/** Newest first. */
export async function listMailings(scope: Scope): Promise<Mailing[]> {
  const { driver, queues } = scope;
  const { counts, ids } = await readStored(scope);
  const countedAt = Date.now();
  const ended = new Map<string, Ended>();
  for await (const { id, mailing, state, createdAt, finishedAt } of driver.history({ queues })) {
    // A job that finished while history was being opened has been counted as stored.
    const isCounted = ids ? ids.has(id) : finishedAt > countedAt && finishedAt <= Date.now();
    if (mailing !== undefined && !isCounted && !ended.has(id)) ended.set(id, { mailing, state, createdAt, finishedAt });
  }
  if (!ids && counts.length > 0)
    for await (const { job } of driver.list({ queues, ids: [...ended.keys()], skipAttachments: true }))
      ended.delete(job.id);

  const mailings = new Map<string, Mailing>();
  const named = (name: string): Mailing =>
    mailings.get(name) ?? (mailings.set(name, newMailing(name)).get(name) as Mailing);
  for (const { mailing, createdAt, ...byState } of counts) {
    for (const [state, jobs] of Object.entries(byState))
      tally(named(mailing), { state: state as JobState, createdAt }, jobs);
  }
  for (const entry of ended.values()) tally(named(entry.mailing), entry);
  return [...mailings.values()].sort((a, b) => b.createdAt - a.createdAt);
}

export function newMailing(name: string): Mailing {
  return { name, total: 0, sent: 0, waiting: 0, refused: 0, stopped: 0, createdAt: Number.POSITIVE_INFINITY };
}

export function tally(
  mailing: Mailing,
  { state, createdAt, finishedAt }: { state: keyof typeof STATE_IN_MAILING; createdAt: number; finishedAt?: number },
  jobs = 1,
): void {
  mailing[STATE_IN_MAILING[state]] += jobs;
  mailing.total += jobs;
  mailing.createdAt = Math.min(mailing.createdAt, createdAt);
  if (finishedAt !== undefined) mailing.lastFinishedAt = Math.max(mailing.lastFinishedAt ?? 0, finishedAt);
}

/** With the ids of the counted jobs, if they had to be read. */
async function readStored({ driver, queues }: Scope): Promise<{ counts: MailingCount[]; ids?: Set<string> }> {
  if (driver.countMailings) return { counts: await driver.countMailings(queues) };
  const counts = new Map<string, MailingCount>();
  const ids = new Set<string>();
  for await (const { job, state } of skimJobs(driver, { queues })) {
    if (job.mailing === undefined || ids.has(job.id)) continue;
    countInMailing(counts, job.mailing, state, job.createdAt);
    ids.add(job.id);
  }
  return { counts: [...counts.values()], ids };
}
