import type { NoteKind, NotesOfKind } from "../model/note.js";
import type { Notes } from "./notes.js";

interface Reservation {
  queue: string;
  until: number;
}

const RESERVATION: NoteKind<Reservation> = { prefix: "reservation:" };

/** By `routeKey`: the queue whose job waits for the next rate slot, so that less urgent queues leave that slot alone. */
export class SlotReservations {
  readonly #notes: NotesOfKind<Reservation>;

  constructor(notes: Notes) {
    this.#notes = notes.of(RESERVATION);
  }

  get(task: string): Reservation | undefined {
    return this.#notes.get(task);
  }

  /** Takes effect in the store when the notes are next saved. */
  reserve(task: string, reservation: Reservation): void {
    this.#notes.change(task, () => reservation);
  }
}
