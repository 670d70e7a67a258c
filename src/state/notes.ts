// The state that runs and commands share is stored as notes named `KIND:KEY`. Each kind has a module of its own, and
// docs/internals/journal.md lists them. This file knows no kind. Times in notes are Unix milliseconds.
//
// Several apps can use one server, each with a main queue of its own. A note belongs to one app, and is stored as
// `for MAIN-QUEUE KIND:KEY`, unless its kind is shared.

import {
  type Change,
  type Note,
  type NoteKind,
  type NoteStore,
  type NotesOfKind,
  type NoteView,
  noteOf,
} from "../model/note.js";
import { EVERY_QUEUE } from "./keys.js";

const mainQueues = new WeakMap<NoteStore, string>();

/** Says whose notes are read through this store. A store for which this is never called holds those of one app. */
export function setMainQueue(store: NoteStore, queue: string): void {
  mainQueues.set(store, queue);
}

type AnyKind = NoteKind<unknown, unknown>;

/** The changes to one note that are not stored yet, oldest first. */
interface Unsaved {
  readonly kind: AnyKind;
  readonly key: string;
  readonly changes: readonly Change<unknown>[];
}

/** A store's notes as of the last `refresh`, with this view's unsaved changes on top. */
export class Notes implements NoteView {
  readonly mainQueue: string | undefined;
  readonly #store: NoteStore;
  readonly #ownPrefix: string;
  /** These two are keyed by the names under which the notes are stored. */
  #texts = new Map<string, string>();
  readonly #unsaved = new Map<string, Unsaved>();
  /** Every job asks for some kinds, so each kind is decoded only once until its notes change. By prefix. */
  readonly #decoded = new Map<string, ReadonlyMap<string, unknown>>();

  constructor(store: NoteStore) {
    this.#store = store;
    this.mainQueue = mainQueues.get(store);
    this.#ownPrefix = this.mainQueue === undefined ? "" : `for ${this.mainQueue} `;
  }

  static read(store: NoteStore): Promise<Notes> {
    return new Notes(store).refresh();
  }

  get hasUnsavedChanges(): boolean {
    return this.#unsaved.size > 0;
  }

  async refresh(): Promise<this> {
    this.#texts = await this.#store.readNotes();
    this.#decoded.clear();
    return this;
  }

  async save(): Promise<void> {
    for (const { kind, key } of [...this.#unsaved.values()]) await this.#one(kind, key).update((note) => note);
  }

  of<Value, Stored>(typedKind: NoteKind<Value, Stored>): NotesOfKind<Value> {
    const kind = typedKind as AnyKind;
    const notes: NotesOfKind<unknown> = {
      get: (key) => this.#all(kind).get(key),
      all: () => this.#all(kind),
      keys: () => this.#keys(kind),
      one: (key) => this.#one(kind, key),
      update: (key, change) => this.#one(kind, key).update(change),
      change: (key, change) => this.#change(kind, key, change),
    };
    return notes as NotesOfKind<Value>;
  }

  #all(kind: AnyKind): ReadonlyMap<string, unknown> {
    let notes = this.#decoded.get(kind.prefix);
    if (!notes) {
      const entries = this.#keys(kind).map((key) => [key, this.#valueOf(kind, key)] as const);
      notes = new Map(entries.filter(([, value]) => value !== undefined));
      this.#decoded.set(kind.prefix, notes);
    }
    return notes;
  }

  #keys({ prefix }: AnyKind): string[] {
    const own = this.#ownPrefix;
    const keys = new Set<string>();
    for (const storedName of [...this.#texts.keys(), ...this.#unsaved.keys()]) {
      const name = storedName.startsWith(own) ? storedName.slice(own.length) : storedName;
      if (name.startsWith(prefix)) keys.add(name.slice(prefix.length));
    }
    return [...keys];
  }

  #one(kind: AnyKind, key: string): Note<unknown> {
    return noteOf(
      () => this.#valueOf(kind, key),
      (next) => this.#swap(kind, key, next),
    );
  }

  #change(kind: AnyKind, key: string, change: Change<unknown>): void {
    const name = this.#storedName(kind, key);
    this.#unsaved.set(name, { kind, key, changes: [...this.#changesTo(name), change] });
    this.#decoded.delete(kind.prefix);
  }

  #valueOf(kind: AnyKind, key: string): unknown {
    const stored = this.#stored(kind, key).value;
    const saved = stored !== undefined && kind.form ? kind.form.decode(stored) : stored;
    return this.#changesTo(this.#storedName(kind, key)).reduce((value, change) => change(value), saved);
  }

  /** `next` was worked out from the unsaved changes so far. Any that are made during the write stay unsaved. */
  async #swap(kind: AnyKind, key: string, next: unknown): Promise<boolean> {
    const name = this.#storedName(kind, key);
    const included = this.#changesTo(name).length;
    const encoded = next !== undefined && kind.form ? kind.form.encode(next) : next;
    if (!(await this.#stored(kind, key).swap(encoded))) return false;
    const changes = this.#changesTo(name).slice(included);
    if (changes.length > 0) this.#unsaved.set(name, { kind, key, changes });
    else this.#unsaved.delete(name);
    this.#decoded.delete(kind.prefix);
    return true;
  }

  /** The note in its stored form, without unsaved changes. */
  #stored(kind: AnyKind, key: string): Note<unknown> {
    const name = this.#storedName(kind, key);
    const note = noteOf(
      () => parsed(this.#texts.get(name)),
      (next) => this.#swapText(name, JSON.stringify(next)),
    );
    return kind.upgrade?.(note, key, this) ?? note;
  }

  async #swapText(name: string, text: string | undefined): Promise<boolean> {
    if (!(await this.#store.swapNote(name, this.#texts.get(name), text))) {
      await this.refresh();
      return false;
    }
    if (text === undefined) this.#texts.delete(name);
    else this.#texts.set(name, text);
    return true;
  }

  #changesTo(name: string): readonly Change<unknown>[] {
    return this.#unsaved.get(name)?.changes ?? [];
  }

  /** A note about every queue means every queue of one app, so it is that app's even if its kind is shared. */
  #storedName({ prefix, isShared }: AnyKind, key: string): string {
    return (isShared && key !== EVERY_QUEUE ? "" : this.#ownPrefix) + prefix + key;
  }
}

function parsed(text: string | undefined): unknown {
  return text === undefined ? undefined : JSON.parse(text);
}
