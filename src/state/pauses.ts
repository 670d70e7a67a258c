import type { NoteKind, NoteStore, NotesOfKind } from "../model/note.js";
import { EVERY_QUEUE } from "./keys.js";
import { Notes } from "./notes.js";

interface PauseNote {
  since: number;
  /** The main queue of the app that asked. */
  by?: string;
  /** Set if that app paused every queue. */
  withAll?: boolean;
}

const PAUSE: NoteKind<PauseNote> = { prefix: "pause:", isShared: true };

/** The queues that no run may take jobs from. A pause of `EVERY_QUEUE` stops all of one app's runs. */
export class Pauses {
  readonly #notes: NotesOfKind<PauseNote>;
  readonly #mainQueue: string | undefined;

  constructor(notes: Notes) {
    this.#notes = notes.of(PAUSE);
    this.#mainQueue = notes.mainQueue;
  }

  static async read(store: NoteStore): Promise<Pauses> {
    return new Pauses(await Notes.read(store));
  }

  get queues(): string[] {
    return [...this.#notes.all().keys()];
  }

  /** The queues that this app has paused. */
  get ownQueues(): string[] {
    return [...this.#notes.all()].filter(([, { by }]) => by === this.#mainQueue).map(([queue]) => queue);
  }

  /** The pauses as users see them: a pause of every queue stands for the single pauses that came with it. */
  get listed(): { queue: string; since: number }[] {
    const isAllPaused = this.since(EVERY_QUEUE) !== undefined;
    const shown = [...this.#notes.all()].filter(([, { withAll }]) => !(withAll && isAllPaused));
    return shown.map(([queue, { since }]) => ({ queue, since }));
  }

  /** Undefined unless this very queue is paused. */
  since(queue: string): number | undefined {
    return this.#notes.get(queue)?.since;
  }

  /**
   * With `isAll`, stops whatever this app's runs would take. Its queues are still paused by name too, because only
   * such a pause reaches another app that runs them.
   */
  async pause(queues: readonly string[], isAll: boolean): Promise<void> {
    const since = Date.now();
    if (isAll) await this.#add(EVERY_QUEUE, { since });
    for (const queue of queues) await this.#add(queue, { since, by: this.#mainQueue, withAll: isAll || undefined });
  }

  /** A move's pauses name no app, because the move lifts them itself. */
  async pauseForMove(queues: readonly string[]): Promise<void> {
    for (const queue of queues) await this.#add(queue, { since: Date.now() });
  }

  async resume(queues: readonly string[]): Promise<void> {
    for (const queue of queues) await this.#notes.update(queue, () => undefined);
  }

  #add(queue: string, pause: PauseNote): Promise<void> {
    return this.#notes.update(queue, (earlier) => earlier ?? pause);
  }
}
