import type { Queues } from "../model/driver.js";
import type { NoteKind, NotesOfKind } from "../model/note.js";
import { queueKeys } from "./keys.js";
import type { Notes } from "./notes.js";
import { MAX_LEAD_MS } from "./rate-slots.js";

interface Waiter {
  run: string;
  /** The time of the slot that the run waits for. */
  until: number;
}

const WAITER: NoteKind<Waiter> = { prefix: "waiter:" };

/** The one run that waits for a task's next rate slot, among those that take the same queues. The others need not. */
export class SlotWaiters {
  readonly #notes: NotesOfKind<Waiter>;

  constructor(notes: Notes) {
    this.#notes = notes.of(WAITER);
  }

  /** Makes this run the waiter, unless another already waits for the slot. Returns whether it did. */
  async enter(task: string, queues: Queues, own: Waiter, now: () => number): Promise<boolean> {
    let isWaiter = false;
    await this.#notes.update(waiterKey(task, queues), (waiter) => {
      // A run that waits for a later slot would let this one pass.
      const isAwaited = waiter && waiter.until > now() && waiter.until <= own.until + MAX_LEAD_MS;
      isWaiter = !isAwaited || waiter.run === own.run;
      return isWaiter ? own : waiter;
    });
    return isWaiter;
  }

  /** Takes effect in the store when the notes are next saved. */
  leave(task: string, queues: Queues, run: string): void {
    this.#notes.change(waiterKey(task, queues), (waiter) => (waiter?.run === run ? undefined : waiter));
  }
}

function waiterKey(task: string, queues: Queues): string {
  return `${task} in ${queueKeys(queues)}`;
}
