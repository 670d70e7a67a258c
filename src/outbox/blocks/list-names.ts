import type { NoteKind, NoteStore, NotesOfKind } from "../../model/note.js";
import { EVERY_QUEUE } from "../../state/keys.js";
import { Notes } from "../../state/notes.js";

const LISTS: NoteKind<string[]> = { prefix: "lists:" };

/** The names of the lists that anyone has left. */
export class ListNames {
  readonly #notes: NotesOfKind<string[]>;

  constructor(notes: Notes) {
    this.#notes = notes.of(LISTS);
  }

  static async read(store: NoteStore): Promise<ListNames> {
    return new ListNames(await Notes.read(store));
  }

  get all(): string[] {
    return this.#notes.get(EVERY_QUEUE) ?? [];
  }

  add(names: ReadonlySet<string>): Promise<void> {
    return this.#notes.update(EVERY_QUEUE, (known = []) => [...new Set([...known, ...names])]);
  }
}
