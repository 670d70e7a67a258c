import type { NoteKind, NotesOfKind } from "../model/note.js";
import type { Notes } from "../state/notes.js";

const SCHEDULE_PAUSE: NoteKind<{ since: number }> = { prefix: "schedulePause:" };

/** The schedules that are paused, by name. */
export class SchedulePauses {
  readonly #notes: NotesOfKind<{ since: number }>;

  constructor(notes: Notes) {
    this.#notes = notes.of(SCHEDULE_PAUSE);
  }

  /** Undefined unless the schedule is paused. */
  since(name: string): number | undefined {
    return this.#notes.get(name)?.since;
  }

  pause(name: string, since: number): Promise<void> {
    return this.#notes.update(name, () => ({ since }));
  }

  resume(name: string): Promise<void> {
    return this.#notes.update(name, () => undefined);
  }
}
