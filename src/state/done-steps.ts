import type { JobRecord } from "../model/job.js";
import type { NoteKind, NotesOfKind } from "../model/note.js";
import { shortHash } from "../util/hash.js";
import { MAX_ID_IN_KEY } from "./keys.js";
import type { Notes } from "./notes.js";

const STEP_DONE: NoteKind<{ at: number }> = { prefix: "stepDone:", isShared: true };

/** The steps of chains that have done their work, and are not yet finished in the store. See worker/chains.ts. */
export class DoneSteps {
  readonly #notes: NotesOfKind<{ at: number }>;

  constructor(notes: Notes) {
    this.#notes = notes.of(STEP_DONE);
  }

  has(step: JobRecord): boolean {
    return this.#notes.get(stepKey(step)) !== undefined;
  }

  add(step: JobRecord, at: number): Promise<void> {
    return this.#notes.update(stepKey(step), () => ({ at }));
  }

  /** Forgets these steps, and any that were done before `cutoff`. */
  async forget(steps: readonly JobRecord[], cutoff: number): Promise<void> {
    const leftOver = [...this.#notes.all()].flatMap(([key, { at }]) => (at < cutoff ? key : []));
    for (const key of [...steps.map(stepKey), ...leftOver]) await this.#notes.update(key, () => undefined);
  }
}

/** A batch may give its jobs the same ids every night, so the id alone does not tell one chain from another. */
export function stepKey({ id, createdAt }: JobRecord): string {
  return `${id.length > MAX_ID_IN_KEY ? shortHash(id) : id}:${createdAt}`;
}
