// Whose records are whose, on a server that several apps share. An app is known by its main queue. Before it adds to a
// queue's history, it records that queue and its `keepHistory` in a note, and tidying goes by those notes.
import type { ConnectionConfig, Driver } from "../model/driver.js";
import type { Receipt } from "../model/history.js";
import { BULK_QUEUE, DEFAULT_QUEUE, URGENT_QUEUE } from "../model/job.js";
import { DAY, HOUR } from "../util/duration.js";

type NoteStore = Pick<Driver, "readNotes" | "swapNote">;
type App = Pick<ConnectionConfig, "queue" | "keepHistory">;

/** Stored as `app:MAIN-QUEUE`. */
interface AppNote {
  readonly keepHistory: number;
  /** The queues that it has used besides its standard ones, each with the end of the last day on which it did. */
  readonly queues: readonly (readonly [queue: string, usedUntil: number])[];
}

/** Stored as `lastSweep:MAIN-QUEUE`: when the app last looked through records that are mostly not its own. */
interface SweepNote {
  readonly at: number;
  readonly keepHistory: number;
}

const APP_NOTE = /^app:(.+)$/s;
/** 0.3.0 stored no note about an app, but each plain run noted its urgent queue. A broker's ledger adds a prefix. */
const URGENT_RUN_NOTE = new RegExp(`^([^/:]*/)?lastRun:(.+)\\.${URGENT_QUEUE}$`, "s");
/** An app of 0.3.0 that has not run for this long is no longer expected to say which queues are its own. */
const RETIRED_AFTER_MS = 7 * DAY;

/** Keeps one app's notes. */
export class AppRecord {
  readonly #store: NoteStore;
  readonly #app: App;
  /** By queue: the `usedUntil` that this process has recorded, so that it need not look again for each job. */
  readonly #recorded = new Map<string, number>();

  constructor(store: NoteStore, app: App) {
    this.#store = store;
    this.#app = app;
  }

  /** Call this before the receipts are stored, so that no other app finds an entry without its owner. */
  async recordQueuesOf(receipts: readonly (Receipt | undefined)[]): Promise<void> {
    const used = new Map<string, number>();
    for (const { queue, finishedAt } of receipts.flatMap((receipt) => receipt?.history ?? []))
      if (finishedAt > (used.get(queue) ?? this.#recorded.get(queue) ?? -1))
        used.set(queue, Math.ceil(finishedAt / DAY) * DAY);
    if (used.size === 0) return;
    const standard = standardQueuesOf(this.#app.queue);
    await this.#update(await this.#store.readNotes(), (queues) => {
      const merged = new Map(queues);
      for (const [queue, until] of used)
        if (!standard.includes(queue)) merged.set(queue, Math.max(until, merged.get(queue) ?? 0));
      return [...merged];
    });
    for (const [queue, until] of used) this.#recorded.set(queue, until);
  }

  /**
   * Lets `trim` tidy the store, and then gives up the queues in which this app has no history left.
   * `trim` returns true if its search is costly. It is then told that no sweep is due, for up to an hour.
   */
  async tidy(trim: (owners: Owners, isSweepDue: boolean) => Promise<boolean>): Promise<void> {
    const { queue, keepHistory } = this.#app;
    const now = Date.now();
    const notes = await this.#store.readNotes();
    const owners = new Owners(notes, this.#app, now);
    const name = `lastSweep:${queue}`;
    const last: SweepNote | null = JSON.parse(notes.get(name) ?? "null");
    const isSweepDue = last?.keepHistory !== keepHistory || Math.abs(now - last.at) > Math.min(HOUR, keepHistory / 24);
    const isCostly = await trim(owners, isSweepDue);
    if (!isSweepDue) return;
    const next = isCostly ? JSON.stringify({ at: now, keepHistory } satisfies SweepNote) : undefined;
    if (next !== notes.get(name)) await this.#store.swapNote(name, notes.get(name), next);
    await this.#update(notes, (queues) => queues.filter(([used, until]) => until + owners.keepHistoryIn(used) > now));
  }

  /** Writes only if the note changes. */
  async #update(read: Map<string, string>, change: (queues: AppNote["queues"]) => AppNote["queues"]): Promise<void> {
    const { queue, keepHistory } = this.#app;
    const name = `app:${queue}`;
    for (let notes = read; ; notes = await this.#store.readNotes()) {
      const text = notes.get(name);
      const queues = change(text === undefined ? [] : (JSON.parse(text) as AppNote).queues);
      const next = JSON.stringify({ keepHistory, queues } satisfies AppNote);
      if (next === text || (await this.#store.swapNote(name, text, next))) return;
    }
  }
}

/** What one app may trim, by the notes of all. */
export class Owners {
  readonly ownQueues: ReadonlySet<string>;
  /** By queue: the longest `keepHistory` of the apps that use it. */
  readonly #keepHistory = new Map<string, number>();
  readonly #ofUnrecordedApps = new Set<string>();
  /** For a queue that only 0.3.0 or an earlier version has used. It may be any app's, so this is the longest of all. */
  readonly #keepUnowned: number;

  constructor(notes: ReadonlyMap<string, string>, own: App, now: number) {
    const apps = new Map<string, AppNote>();
    for (const [name, text] of notes) {
      const main = APP_NOTE.exec(name)?.[1];
      if (main !== undefined) apps.set(main, JSON.parse(text));
    }
    const ownNote = { keepHistory: own.keepHistory, queues: apps.get(own.queue)?.queues ?? [] };
    apps.set(own.queue, ownNote);
    this.ownQueues = new Set(queuesOf(own.queue, ownNote));
    for (const [main, { keepHistory, queues }] of apps) {
      // A retired app never gives up a queue, so it loses its say in a shared one once its entries there have expired.
      const inUse = queues.filter(
        ([queue, usedUntil]) => main === own.queue || !this.ownQueues.has(queue) || usedUntil + keepHistory > now,
      );
      for (const queue of queuesOf(main, { keepHistory, queues: inUse }))
        this.#keepHistory.set(queue, Math.max(keepHistory, this.#keepHistory.get(queue) ?? 0));
    }

    this.#keepUnowned = Math.max(...[...apps.values()].map(({ keepHistory }) => keepHistory));
    for (const [name, text] of notes) {
      const [, prefix = "", main] = URGENT_RUN_NOTE.exec(name) ?? [];
      if (main === undefined || apps.has(prefix + main)) continue;
      for (const queue of standardQueuesOf(prefix + main)) this.#ofUnrecordedApps.add(queue);
      if (JSON.parse(text).at > now - RETIRED_AFTER_MS) this.#keepUnowned = Infinity;
    }
  }

  /** Whether other apps use this queue, and this app does not. */
  isForeign(queue: string): boolean {
    return !this.ownQueues.has(queue) && (this.#keepHistory.has(queue) || this.#ofUnrecordedApps.has(queue));
  }

  /** How old an entry in this queue must be before this app deletes it. Infinity stands for never. */
  keepHistoryIn(queue: string): number {
    return this.isForeign(queue) ? Infinity : (this.#keepHistory.get(queue) ?? this.#keepUnowned);
  }
}

function queuesOf(main: string, { queues }: AppNote): string[] {
  return [...standardQueuesOf(main), ...queues.map(([queue]) => queue)];
}

/** The queues of a plain run. In a broker's ledger, `main` starts with the broker connection's name and a slash. */
function standardQueuesOf(main: string): string[] {
  const isDefault = main.slice(main.indexOf("/") + 1) === DEFAULT_QUEUE;
  const bulkPrefix = isDefault ? main.slice(0, -DEFAULT_QUEUE.length) : `${main}.`;
  return [main, `${main}.${URGENT_QUEUE}`, bulkPrefix + BULK_QUEUE];
}
