// Questions that need both the stored jobs and the history.

import { type DeliveryInfo, type HistoryEntry, wentOut } from "../../model/history.js";
import { isReturned, type JobRecord } from "../../model/job.js";
import { Listing } from "../../model/listing.js";
import { first } from "../../util/promises.js";
import type { Connection } from "../connection/connection.js";
import type { JobQuery } from "../find/find.js";
import { asEnded, latestEntry } from "../find/history.js";
import { withForecast } from "./forecast.js";
import type { ForecastJob } from "./rate-waits.js";

export interface JobDetails extends ForecastJob {
  readonly delivery: DeliveryInfo;
  /** `delivery.deliveries` in short. Undefined unless the job is a mail that has been tried. */
  readonly results: { delivered: string[]; refused: { address: string; reason: string }[] } | undefined;
}

/** A failed job is stored until it is removed, and only then is it found as `finished`. */
export type FoundJob = { stored: JobDetails; finished?: undefined } | { stored?: undefined; finished: HistoryEntry };

export async function findJob(
  connection: Connection,
  id: string,
  { queue, skipForecast }: Pick<JobQuery, "queue" | "skipForecast">,
): Promise<FoundJob | undefined> {
  const listing = (): AsyncIterable<ForecastJob> => withForecast(connection, { ids: [id], queue, skipForecast });
  // The store is read before the history, so a job that finishes meanwhile is found in one or the other.
  let listed = await first(new Listing(listing));
  const finished =
    listed && listed.state !== "failed"
      ? undefined
      : await latestEntry(await connection.scope(queue), id).then((entry) => entry && asEnded(entry));
  if (!listed && finished) return { finished };
  // A driver that cannot look up waiting jobs says so here, since "not found" could be wrong.
  listed ??= await first(listing());
  if (!listed) return undefined;
  const described = { ...connection.tasks.describeMail(listed.job), reply: finished?.reply };
  const delivery = isReturned(listed.job) ? asItEnded(described, listed.job, finished) : described;
  return { stored: { ...listed, delivery, results: resultsOf(delivery) } };
}

/** For a job that an edit brought back. Without its history, only those whom the copy has served are known. */
function asItEnded(described: DeliveryInfo, { createdAt }: JobRecord, last: HistoryEntry | undefined): DeliveryInfo {
  if (last?.createdAt === createdAt) return { ...described, deliveries: last.deliveries, messageId: last.messageId };
  return { ...described, deliveries: described.deliveries?.filter(wentOut), reply: undefined };
}

function resultsOf({ messageId, deliveries = [] }: DeliveryInfo): JobDetails["results"] {
  if (messageId === undefined) return undefined;
  return {
    delivered: deliveries.flatMap((own) => (wentOut(own) ? own.address : [])),
    refused: deliveries.flatMap(({ address, state, reply = "" }) =>
      state === "refused" ? { address, reason: reply } : [],
    ),
  };
}
