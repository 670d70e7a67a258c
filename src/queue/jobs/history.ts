import type { Driver, HistoryFilter } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import { taskKey } from "../../model/job.js";
import { type Duration, parseDuration } from "../../util/duration.js";
import { UsageError } from "../../util/errors.js";
import { EVERY_QUEUE, Notes } from "../../worker/notes.js";
import type { Scope } from "../status/conditions.js";
import type { JobQuery } from "./find.js";
import { checkedOffset, hasAddress, matchesSearch } from "./find.js";

export const HISTORY_OPTIONS = ["queue", "id", "state", "task", "mailing", "to", "search", "since", "offset", "limit"];

export interface HistoryQuery extends Pick<JobQuery, "queue" | "task" | "mailing" | "search" | "offset" | "limit"> {
  state?: "done" | "failed";
  id?: string;
  /** A recipient's address, in any letter case. */
  to?: string;
  since?: Duration;
}

export async function* readHistory({ driver, queues }: Scope, query: HistoryQuery): AsyncGenerator<HistoryEntry> {
  const since = query.since === undefined ? undefined : Date.now() - parseDuration(query.since, "since");
  const address = query.to?.trim().toLowerCase();
  const task = query.task === undefined ? undefined : taskKey(query.task);
  if (![undefined, "done", "failed"].includes(query.state))
    throw new UsageError(`"${query.state}" is not the state of a finished job; the states are done, failed`);
  let toSkip = checkedOffset(query.offset);
  let left = query.limit ?? Number.POSITIVE_INFINITY;
  for await (const entry of visibleHistory(driver, { queues, id: query.id, since })) {
    if (entry.state === "removed" || (query.mailing !== undefined && entry.mailing !== query.mailing)) continue;
    if (address !== undefined && !hasAddress(entry.recipients, address)) continue;
    if (entry.state !== (query.state ?? entry.state) || (task !== undefined && taskKey(entry.taskName) !== task))
      continue;
    if ((query.search !== undefined && !matchesSearch(entry, query.search)) || toSkip-- > 0) continue;
    if (left-- <= 0) return;
    yield entry;
  }
}

/** The driver's history, without the failures that 0.2.0 took back. */
export async function* visibleHistory(driver: Driver, filter: HistoryFilter): AsyncGenerator<HistoryEntry> {
  const withdrawn = (await Notes.read(driver)).get("withdrawn", EVERY_QUEUE) ?? [];
  for await (const entry of driver.history(filter)) {
    const isWithdrawn =
      entry.state === "failed" && withdrawn.some(({ id, at }) => id === entry.id && entry.finishedAt <= at);
    if (!isWithdrawn) yield entry;
  }
}
