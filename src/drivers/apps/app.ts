// Several apps can share a server, and each is known there by its main queue. An app stores which queues it uses and how
// long it keeps their history, so that no app deletes what another still wants.

import type { ConnectionConfig } from "../../model/driver.js";
import { bulkQueueBeside, urgentQueueBeside } from "../../model/queues.js";

export type AppSettings = Pick<ConnectionConfig, "queue" | "keepHistory">;

/** Stored in the note `app:MAIN-QUEUE`. */
export interface StoredApp {
  readonly keepHistory: number;
  /** The queues that the app has used besides its standard ones. */
  readonly queues: readonly QueueUse[];
}

/** `usedUntil` is the end of the last day on which the app added to the queue's history. */
export type QueueUse = readonly [queue: string, usedUntil: number];

export const APP_NOTE = "app:";

/** By main queue. */
export function storedApps(notes: ReadonlyMap<string, string>): Map<string, StoredApp> {
  const ofApps = [...notes].filter(([name]) => name.startsWith(APP_NOTE));
  return new Map(ofApps.map(([name, text]) => [name.slice(APP_NOTE.length), JSON.parse(text)]));
}

/** The queues of a plain run. In a broker's ledger, each starts with the broker connection's name and a slash. */
export function standardQueuesOf(main: string): string[] {
  const prefix = main.slice(0, main.indexOf("/") + 1);
  const name = main.slice(prefix.length);
  return [name, urgentQueueBeside(name), bulkQueueBeside(name)].map((queue) => prefix + queue);
}
