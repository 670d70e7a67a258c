// A note is a small JSON text that runs and commands share. Drivers store notes by name, and do not interpret them.
import type { Driver } from "./driver.js";

export type NoteStore = Pick<Driver, "readNotes" | "swapNote">;

/**
 * Says how one kind of note is named and stored. The module that declares a kind does not export it, so no other
 * module can read or write those notes.
 */
export interface NoteKind<Value, Stored = Value> {
  /** A note's name is this prefix and its key, as in `pause:default`. */
  readonly prefix: string;
  /** Set for notes about a queue or a job, because those must reach every app that works on the queue. */
  readonly isShared?: boolean;
  /** Converts between the stored form and the code's, where they differ. */
  readonly form?: { decode(stored: Stored): Value; encode(value: Value): Stored };
  /** For a kind that an earlier release stored differently. */
  readonly upgrade?: Upgrade<Stored>;
}

/** Wraps a stored note, so that it reads as if this release had written it. */
export type Upgrade<Stored> = (note: Note<Stored>, key: string, notes: NoteView) => Note<Stored>;

/**
 * Gives the note to store in place of this one. Undefined stands for no note. A change is a function because it is
 * made again on the newer note whenever another process wrote first.
 */
export type Change<Value> = (note: Value | undefined) => Value | undefined;

export interface Note<Value> {
  readonly value: Value | undefined;
  /** For a change that rests on slow work. False, with `value` read afresh, if another process changed the note first. */
  swap(next: Value | undefined): Promise<boolean>;
  update(change: Change<Value>): Promise<void>;
}

export interface NotesOfKind<Value> {
  get(key: string): Value | undefined;
  all(): ReadonlyMap<string, Value>;
  /** The keys that may have a note. */
  keys(): string[];
  one(key: string): Note<Value>;
  /** Changes a note in the store now. */
  update(key: string, change: Change<Value>): Promise<void>;
  /** Changes a note in this view at once, and in the store when the view is next saved. */
  change(key: string, change: Change<Value>): void;
}

/** One app's view of the notes in a store. */
export interface NoteView {
  /** Names the app. Undefined where the store is one app's alone. */
  readonly mainQueue: string | undefined;
  of<Value, Stored>(kind: NoteKind<Value, Stored>): NotesOfKind<Value>;
}

export function noteOf<Value>(read: () => Value | undefined, swap: Note<Value>["swap"]): Note<Value> {
  return {
    get value() {
      return read();
    },
    swap,
    async update(change) {
      while (!(await swap(change(read()))));
    },
  };
}
