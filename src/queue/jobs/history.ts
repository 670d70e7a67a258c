import type { HistoryEntry } from "../../model/history.js";
import { type Duration, parseDuration } from "../../util/duration.js";
import { standingHistory } from "../../worker/withdrawn-failures.js";
import type { Scope } from "../status/conditions.js";
import type { JobQuery } from "./edit.js";

export interface HistoryQuery extends Pick<JobQuery, "queue" | "mailing" | "limit"> {
  id?: string;
  /** A recipient's address, in any letter case. */
  to?: string;
  since?: Duration;
}

export async function* readHistory({ driver, queues }: Scope, query: HistoryQuery): AsyncGenerator<HistoryEntry> {
  const since = query.since === undefined ? undefined : Date.now() - parseDuration(query.since, "since");
  const address = query.to?.trim().toLowerCase();
  let left = query.limit ?? Number.POSITIVE_INFINITY;
  for await (const entry of standingHistory(driver, { queues, id: query.id, since })) {
    if (entry.state === "removed" || (query.mailing !== undefined && entry.mailing !== query.mailing)) continue;
    if (address !== undefined && !hasAddress(entry.recipients, address)) continue;
    if (left-- <= 0) return;
    yield entry;
  }
}

/** `address` is in lower case. */
export function hasAddress(addresses: readonly string[] | undefined, address: string): boolean {
  return addresses?.some((other) => other.toLowerCase() === address) ?? false;
}
