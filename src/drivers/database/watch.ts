// Waking a watching run, where the database can pass a notification from one connection to another.
import type { Watch } from "../../model/driver.js";
import { Listening } from "../listening.js";
import { awaitAnswer, awaitOpening } from "./connection.js";
import type { Dialect, TableNames } from "./dialects/dialect.js";
import { type Sql, sql } from "./sql.js";
import { digest, type SqlStore } from "./store.js";

/** To be run with the statements that add jobs to these queues. The notification is sent when they commit. */
function announce({ dialect, names }: SqlStore, queues: readonly string[]): Sql[] {
  if (!dialect.notifies || queues.length === 0) return [];
  const channels = [...new Set(queues)].map((queue) => channelOf(names, queue)).join();
  return [sql`SELECT pg_notify(channel, '') FROM unnest(string_to_array(${channels}, ',')) AS channel`];
}

/** Makes the announcement part of the last insert, so that adding one job needs no transaction. */
export function withAnnouncement(store: SqlStore, queues: readonly string[], inserts: Sql[]): Sql[] {
  const [notify, last] = [announce(store, queues)[0], inserts.at(-1)];
  return notify && last ? inserts.with(-1, sql`WITH added AS (${last}) ${notify}`) : inserts;
}

/** Listens on a connection of its own, since the pool's are dropped and replaced at any time. */
export function watchQueues(dialect: Dialect, names: TableNames, queues: readonly string[], wake: () => void): Watch {
  return new Listening(async (closed, heard, broke) => {
    const connection = await awaitOpening(dialect);
    if (closed.aborted) return connection.close();
    closed.addEventListener("abort", () => connection.close());
    connection.onNotification?.(heard, broke);
    for (const queue of queues)
      await awaitAnswer(dialect, connection.run(sql`LISTEN ${dialect.quote(channelOf(names, queue))}`));
  }, wake);
}

/** A channel's name has at most 63 bytes, and a queue's may have more. */
function channelOf({ jobs }: TableNames, queue: string): string {
  return `jobq_${digest(`${jobs} ${queue}`).slice(0, 32)}`;
}
