import { dueAt, type JobRecord } from "../../model/job.js";
import type { NoSlotNote, SharedState } from "../notes.js";

/** Records, for `status`, that jobs of one task have found no rate slot. */
export class TurnedAway {
  readonly #state: SharedState;
  readonly #task: string;
  /** By queue. */
  readonly #unpublished = new Map<string, NoSlotNote>();

  constructor(state: SharedState, task: string) {
    this.#state = state;
    this.#task = task;
  }

  get hasNews(): boolean {
    return this.#unpublished.size > 0;
  }

  add(job: JobRecord, turnAt: number, now: number): void {
    const { queue } = job;
    const since = job.postponed?.since ?? Math.max(job.createdAt, dueAt(job));
    const note = { task: this.#task, queue, since, slotAt: turnAt, until: turnAt };
    this.#unpublished.set(queue, merged(this.#unpublished.get(queue), note, now));
  }

  async publish(now: number): Promise<void> {
    for (const [queue, note] of [...this.#unpublished]) {
      this.#unpublished.delete(queue);
      await this.#state.update("noSlot", `${this.#task} in ${queue}`, (stored) => merged(stored, note, now));
    }
  }
}

function merged(earlier: NoSlotNote | undefined, note: NoSlotNote, now: number): NoSlotNote {
  if (!earlier) return note;
  const longestWaiting = earlier.slotAt > now && earlier.since < note.since ? earlier : note;
  return { ...longestWaiting, until: Math.max(earlier.until, note.until) };
}
