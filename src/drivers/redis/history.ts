import type { HistoryFilter } from "../../model/driver.js";
import type { HistoryEntry } from "../../model/history.js";
import type { RedisServer } from "./server.js";

const PAGE_SIZE = 1000;

/** Merges the queues' own histories, newest first. */
export async function* readHistory(server: RedisServer, filter: HistoryFilter): AsyncIterable<HistoryEntry> {
  const sources = (filter.queues ?? []).map((queue) => historyOf(server, queue, filter.since ?? 0));
  const heads = await Promise.all(sources.map(async (source) => (await source.next()).value));
  for (;;) {
    const times = heads.map((entry) => entry?.finishedAt ?? -1);
    const newest = times.indexOf(Math.max(...times));
    const entry = heads[newest];
    if (!entry) return;
    if (filter.id === undefined || entry.id === filter.id) yield entry;
    heads[newest] = (await sources[newest]?.next())?.value;
  }
}

async function* historyOf(server: RedisServer, queue: string, since: number): AsyncGenerator<HistoryEntry, undefined> {
  let until = Number.MAX_SAFE_INTEGER;
  let seenAtThatTime = 0;
  for (;;) {
    const page = await server.onQueues<Buffer[]>("history", [queue], [until, since, seenAtThatTime, PAGE_SIZE]);
    for (const member of page) {
      const entry: HistoryEntry = JSON.parse(member.toString());
      seenAtThatTime = entry.finishedAt === until ? seenAtThatTime + 1 : 1;
      until = entry.finishedAt;
      yield entry;
    }
    if (page.length < PAGE_SIZE) return;
  }
}
