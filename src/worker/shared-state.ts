// The notes that runs and commands leave for each other. Drivers store them as opaque text.
import type { Driver, Queues } from "../model/driver.js";
import type { Hold } from "../model/task.js";

/** Stands for every queue in the name of a note. */
export const EVERY_QUEUE = "*";

export interface PauseNote {
  since: number;
}

export interface HoldNote extends Pick<Hold, "reason" | "advice" | "cause" | "scope"> {
  /** As the user spelled it. */
  task: string;
  since: number;
  /** No run tries the task before this, while its `settingsDigest` stays the same. */
  until?: number;
  settingsDigest?: string;
}

/** When jobs started, and how many: oldest first. */
export type RateNote = [at: number, jobs: number][];

/** A run is waiting for the task's next rate slot, so others need not. */
export interface WaiterNote {
  run: string;
  until: number;
}

export interface LastRunNote {
  at: number;
}

/** `pause` and `lastRun` are about a queue; the others are about a task, by its `taskKey`, and `waiter` by its queues too. */
export interface NoteKinds {
  pause: PauseNote;
  lastRun: LastRunNote;
  hold: HoldNote;
  rate: RateNote;
  waiter: WaiterNote;
}

/** A typed view of a driver's notes. Reads are answered from the last `refresh`. */
export class SharedState {
  readonly #driver: Pick<Driver, "readNotes" | "swapNote">;
  #texts = new Map<string, string>();

  constructor(driver: Pick<Driver, "readNotes" | "swapNote">) {
    this.#driver = driver;
  }

  async refresh(): Promise<this> {
    this.#texts = await this.#driver.readNotes();
    return this;
  }

  get<Kind extends keyof NoteKinds>(kind: Kind, subject: string): NoteKinds[Kind] | undefined {
    const text = this.#texts.get(`${kind}:${subject}`);
    return text === undefined ? undefined : JSON.parse(text);
  }

  /** Every note of a kind, by its subject. */
  all<Kind extends keyof NoteKinds>(kind: Kind): Map<string, NoteKinds[Kind]> {
    const prefix = `${kind}:`;
    const found = [...this.#texts].filter(([name]) => name.startsWith(prefix));
    return new Map(found.map(([name, text]) => [name.slice(prefix.length), JSON.parse(text)]));
  }

  /** `change` runs again, on the newer note, whenever another process got there first. Undefined deletes the note. */
  async update<Kind extends keyof NoteKinds>(
    kind: Kind,
    subject: string,
    change: (note: NoteKinds[Kind] | undefined) => NoteKinds[Kind] | undefined,
  ): Promise<void> {
    const name = `${kind}:${subject}`;
    for (;;) {
      const expected = this.#texts.get(name);
      const next: string | undefined = JSON.stringify(change(this.get(kind, subject)));
      if (await this.#driver.swapNote(name, expected, next)) {
        if (next === undefined) this.#texts.delete(name);
        else this.#texts.set(name, next);
        return;
      }
      await this.refresh();
    }
  }
}

/** The subjects of the notes about these queues. */
export function queueSubjects(queues: Queues): readonly string[] {
  return queues ?? [EVERY_QUEUE];
}
