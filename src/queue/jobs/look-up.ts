// Questions that need both the stored jobs and the history.

import { reachable } from "../../drivers/capabilities.js";
import { loadView, type MailView, type RecipientStatus, recipientStatus } from "../../mail/index.js";
import type { DeliveryInfo, HistoryEntry } from "../../model/history.js";
import type { JobRecord } from "../../model/job.js";
import { first } from "../../util/promises.js";
import type { ForecastJob } from "../status/rate-waits.js";
import type { Connection } from "../wiring/connection.js";
import { hasAddress, type JobQuery } from "./find.js";
import { withForecast } from "./forecast.js";
import { type HistoryQuery, readHistory } from "./history.js";

export interface JobDetails extends ForecastJob {
  readonly delivery: DeliveryInfo;
  /** Who has the mail so far, and who was refused. Undefined unless the job is a mail that has been tried. */
  readonly results: RecipientStatus | undefined;
}

/** A failed job is stored until it is removed, and only then is it found as `finished`. */
export type FoundJob = { stored: JobDetails; finished?: undefined } | { stored?: undefined; finished: HistoryEntry };

export interface RecipientMail {
  /** In lower case. */
  address: string;
  /** The ids of the jobs that have not finished, by where they stand with this recipient. */
  unfinished: Record<"waiting" | "delivered" | "refused", string[]>;
  /** Newest first. `deliveredAnyway` marks a job that failed for other recipients only. */
  finished: AsyncIterable<HistoryEntry & { deliveredAnyway: boolean }>;
}

export async function findJob(
  connection: Connection,
  id: string,
  { queue, skipForecast }: Pick<JobQuery, "queue" | "skipForecast">,
): Promise<FoundJob | undefined> {
  const listing = (): AsyncIterable<ForecastJob> => withForecast(connection, { ids: [id], queue, skipForecast });
  // The store is read before the history, so a job that finishes meanwhile is found in one or the other.
  let listed = await first(reachable(listing()));
  const finished =
    listed && listed.state !== "failed" ? undefined : await first(readHistory(await connection.scope(queue), { id }));
  if (!listed && finished) return { finished };
  // A driver that cannot look up waiting jobs says so here, since "not found" could be wrong.
  listed ??= await first(listing());
  if (!listed) return undefined;
  const { messageId, reply } = finished ?? {};
  const delivery = { recipients: connection.tasks.recipientsOf(listed.job), messageId, reply };
  return { stored: { ...listed, delivery, results: recipientStatus(listed.job) } };
}

export async function findMailTo(connection: Connection, to: string, query: HistoryQuery): Promise<RecipientMail> {
  const address = to.trim().toLowerCase();
  const unfinished: RecipientMail["unfinished"] = { waiting: [], delivered: [], refused: [] };
  const deliveredByFailed = new Set<string>();
  for await (const { job, state } of reachable(
    withForecast(connection, { queue: query.queue, mailing: query.mailing, skipAttachments: true }),
  )) {
    if (!hasAddress(connection.tasks.recipientsOf(job), address)) continue;
    const results = recipientStatus(job);
    const refused = results?.refused.map((refusal) => refusal.address);
    const isDelivered = hasAddress(results?.delivered, address);
    if (state !== "failed")
      unfinished[isDelivered ? "delivered" : hasAddress(refused, address) ? "refused" : "waiting"].push(job.id);
    else if (isDelivered) deliveredByFailed.add(job.id);
  }
  async function* finished(): RecipientMail["finished"] {
    for await (const entry of readHistory(await connection.scope(query.queue), { ...query, to })) {
      const isDelivered = hasAddress(entry.delivered, address) || deliveredByFailed.has(entry.id);
      yield { ...entry, deliveredAnyway: entry.state === "failed" && isDelivered };
    }
  }
  return { address, unfinished, finished: finished() };
}

// A stored or drafted job's mail, for showing. Nothing is sent.

export async function emlOf({ tasks }: Connection, job: JobRecord): Promise<Uint8Array | undefined> {
  const task = tasks.find(job.taskName);
  return (task?.route?.(job) ?? task)?.message?.(job);
}

export async function mailOf(connection: Connection, job: JobRecord): Promise<MailView | undefined> {
  const eml = await emlOf(connection, job);
  return eml && (await loadView()).viewOf(eml);
}
