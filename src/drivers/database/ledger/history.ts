import type { HistoryFilter } from "../../../model/driver.js";
import type { HistoryEntry } from "../../../model/history.js";
import { pages } from "../pages.js";
import { BATCH, joined, type Sql, sql, type Value, verbatim } from "../sql.js";
import type { SqlStore } from "../store.js";

export const HISTORY_COLUMNS = "queue, job_id, finished_at, entry";

export function historyValues(store: SqlStore, entry: HistoryEntry): Value[] {
  return [entry.queue, store.json(entry.id), Math.floor(entry.finishedAt), store.json(entry)];
}

export function insertHistory(store: SqlStore, entries: readonly HistoryEntry[]): Sql[] {
  const rows = entries.map((entry) => sql`(${joined(historyValues(store, entry))})`);
  return store.insertRows("history", HISTORY_COLUMNS, rows);
}

export async function* readHistory(
  store: SqlStore,
  queues: readonly string[],
  { since = 0, id }: HistoryFilter,
): AsyncGenerator<HistoryEntry> {
  if (queues.length === 0) return;
  // On SQLite an idle run trims nothing, so the table may still hold entries whose time is up.
  const oldest = store.dialect.singleWriter ? Math.max(since, Date.now() - store.config.keepHistory) : since;
  const rows = pages<{ id: number; finished_at: number; entry: string }>(
    store.database,
    (range) => sql`
      SELECT id, finished_at, entry FROM ${store.tables.history}
      WHERE queue IN (${joined(queues)}) AND finished_at >= ${Math.ceil(oldest)} AND ${range}
        ${id === undefined ? sql`` : sql`AND job_id = ${store.json(id)}`}
      ORDER BY finished_at DESC, id DESC`,
    (last) => [sql`finished_at = ${last.finished_at} AND id < ${last.id}`, sql`finished_at < ${last.finished_at}`],
  );
  for await (const { entry } of rows) yield JSON.parse(entry);
}

export async function trimHistory(store: SqlStore): Promise<void> {
  for (;;) {
    const { rows } = await store.database.run<{ id: number }>(sql`
      SELECT id FROM ${store.tables.history} WHERE finished_at < ${Math.floor(Date.now() - store.config.keepHistory)}
      ORDER BY finished_at LIMIT ${verbatim(BATCH)}`);
    const ids = rows.map(({ id }) => id);
    await store.database.write(store.deleteRows("history", ids));
    if (ids.length < BATCH) return;
  }
}
