import { appsThatRan } from "../../codec/old-data/apps.js";
import { type AppSettings, type QueueUse, standardQueuesOf, storedApps } from "./app.js";

/** Which app owns which queue, and so what this app may trim. */
export class Owners {
  readonly ownQueues: ReadonlySet<string>;
  /** By queue: the longest `keepHistory` of the apps that use it. */
  readonly #keepHistory = new Map<string, number>();
  readonly #ofUnrecordedApps: ReadonlySet<string>;
  /** For a queue that no app has recorded. It may be any app's, so this is the longest of all. */
  readonly #keepUnowned: number;

  constructor(notes: ReadonlyMap<string, string>, own: AppSettings, now: number) {
    const apps = storedApps(notes);
    const ownUses = apps.get(own.queue)?.queues ?? [];
    apps.set(own.queue, { keepHistory: own.keepHistory, queues: ownUses });
    this.ownQueues = new Set(queuesOf(own.queue, ownUses));

    for (const [main, { keepHistory, queues }] of apps) {
      // A retired app never gives up a queue, so it loses its say in a shared one once its entries there have expired.
      const inUse = queues.filter(
        ([queue, usedUntil]) => main === own.queue || !this.ownQueues.has(queue) || usedUntil + keepHistory > now,
      );
      for (const queue of queuesOf(main, inUse))
        this.#keepHistory.set(queue, Math.max(keepHistory, this.#keepHistory.get(queue) ?? 0));
    }

    // An app stores its record in its first run after an upgrade. Until then, any queue without an owner may hold that
    // app's history, and nothing says how long the app keeps it.
    const unrecorded = appsThatRan(notes).filter((main) => !apps.has(main));
    this.#ofUnrecordedApps = new Set(unrecorded.flatMap(standardQueuesOf));
    this.#keepUnowned =
      unrecorded.length > 0 ? Infinity : Math.max(...[...apps.values()].map(({ keepHistory }) => keepHistory));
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

function queuesOf(main: string, uses: readonly QueueUse[]): string[] {
  return [...standardQueuesOf(main), ...uses.map(([queue]) => queue)];
}
