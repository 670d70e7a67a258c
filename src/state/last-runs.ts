import type { NoteKind, NoteStore, NotesOfKind } from "../model/note.js";
import { Notes } from "./notes.js";

const LAST_RUN: NoteKind<{ at: number }> = { prefix: "lastRun:", isShared: true };

/** When a run last worked on each queue. A run that takes every queue is recorded under `EVERY_QUEUE`. */
export class LastRuns {
  readonly #notes: NotesOfKind<{ at: number }>;

  constructor(notes: Notes) {
    this.#notes = notes.of(LAST_RUN);
  }

  static async read(store: NoteStore): Promise<LastRuns> {
    return new LastRuns(await Notes.read(store));
  }

  get all(): { queue: string; at: number }[] {
    return [...this.#notes.all()].map(([queue, { at }]) => ({ queue, at }));
  }

  at(queue: string): number | undefined {
    return this.#notes.get(queue)?.at;
  }

  record(queue: string, at: number): Promise<void> {
    return this.#notes.update(queue, () => ({ at }));
  }
}
