import type { NoteKind, NotesOfKind } from "../model/note.js";
import type { Notes } from "./notes.js";

/** The job that a run met, and when. */
interface Encounter {
  task: string;
  at: number;
}

const LEFT_TO_LARAVEL: NoteKind<Encounter> = { prefix: "leftToLaravel:", isShared: true };

/** The queues in which a run met a job that only Laravel can run, where that cost the job an attempt. */
export class LaravelQueues {
  readonly #notes: NotesOfKind<Encounter>;

  constructor(notes: Notes) {
    this.#notes = notes.of(LEFT_TO_LARAVEL);
  }

  lastEncounterIn(queue: string): Encounter | undefined {
    return this.#notes.get(queue);
  }

  /** Takes effect in the store when the notes are next saved. */
  add(queue: string, encounter: Encounter): void {
    this.#notes.change(queue, () => encounter);
  }

  async forgetAll(): Promise<void> {
    for (const queue of this.#notes.all().keys()) await this.#notes.update(queue, () => undefined);
  }
}
