// What a move leaves in its source's notes, so that the next one can take up where a killed one stopped.

import type { Note, NoteKind } from "../../model/note.js";
import { EVERY_QUEUE } from "../../state/keys.js";
import type { Notes } from "../../state/notes.js";
import { shellWord } from "../../util/text.js";

export interface MoveRoute {
  from: string;
  to: string;
  /** `*` is every queue. */
  queues: readonly string[];
}

export interface MoveNote extends MoveRoute {
  /** Tells this move from any other. */
  token: string;
  since: number;
  /** Absent once the process has given up. */
  owner?: { host: string; pid: number };
  writtenAt: number;
  /** The pauses that the move made, and so has to lift. */
  paused: string[];
  /** Set once the move adds to the target. An identical job there may then be a second job with that id, and not a copy. */
  isAdding?: boolean;
  /**
   * The ids that the target had before the move, as an `IdFilter`. Only for a broker's jobs: other sources hand over
   * the jobs that have a copy first, before `isAdding` is set.
   */
  targetHad?: string;
  /** The jobs that may be on both connections: each one's id on the target, by its tag on the source. */
  inDoubt: ReadonlyMap<string, string>;
}

const MOVE: NoteKind<MoveNote, Omit<MoveNote, "inDoubt"> & { inDoubt: [tag: string, id: string][] }> = {
  prefix: "move",
  isShared: true,
  form: {
    decode: (note) => ({ ...note, inDoubt: new Map(note.inDoubt) }),
    encode: (note) => ({ ...note, inDoubt: [...note.inDoubt] }),
  },
};

/** A store has one move at a time, so the note has no key. */
export function moveNote(notes: Notes): Note<MoveNote> {
  return notes.of(MOVE).one("");
}

export function finishCommand({ from, to, queues }: MoveRoute): string {
  const named = queues.includes(EVERY_QUEUE) ? "" : ` --queue ${shellWord(queues.join())}`;
  return `move --connection ${shellWord(from)} --to ${shellWord(to)}${named}`;
}

export function describeMove(move: MoveRoute): string {
  return `A move to "${move.to}" has not ended. If it was interrupted, finish it: jobq ${finishCommand(move)}`;
}

export function waysOut(route: MoveRoute): string {
  const abandon = `move --connection ${shellWord(route.from)} --abandon`;
  return `Finish the move with "jobq ${finishCommand(route)}", or give it up with "jobq ${abandon}".`;
}
