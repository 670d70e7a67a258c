import { upgradeRouteName } from "../codec/old-data/notes.js";
import type { NoteKind, NotesOfKind } from "../model/note.js";
import { routeKey } from "../model/route.js";
import type { HoldFault, HoldNote, StoredHold } from "./holds.js";
import type { Notes } from "./notes.js";

/** No job of the task has got through since `since`. With the scope `queue` and no queue, it is about any queue. */
export interface OutageNote extends HoldNote {
  fault?: HoldFault;
  /** Set while all that was refused was for these recipients, given as a hash. That is no outage yet. */
  onlyTo?: string;
}

export type Outage = OutageNote & { readonly holdsNothing?: boolean };

const OUTAGE: NoteKind<OutageNote> = { prefix: "outage:", upgrade: upgradeRouteName };

/**
 * The tasks whose jobs do not get through. Unlike a hold, an outage keeps no job waiting and no command lifts it: it
 * is only what health reports. Changes are stored when the notes are saved.
 */
export class Outages {
  readonly #notes: NotesOfKind<OutageNote>;

  constructor(notes: Notes) {
    this.#notes = notes.of(OUTAGE);
  }

  /** `task` is a `routeKey`, here and in `end`. */
  get(task: string): OutageNote | undefined {
    return this.#notes.get(task);
  }

  /** The holds, each dated from the start of its outage, and the outages of tasks that have no hold. */
  withHolds(holds: readonly StoredHold[]): Outage[] {
    const dated = holds.map((hold) => ({
      ...hold,
      since: Math.min(this.get(routeKey(hold))?.since ?? hold.since, hold.since),
    }));
    const isHeld = (outage: OutageNote): boolean => holds.some((hold) => routeKey(hold) === routeKey(outage));
    const others = [...this.#notes.all().values()].filter((outage) => !outage.onlyTo && !isHeld(outage));
    return [...dated, ...others.map((outage) => ({ ...outage, holdsNothing: true }))];
  }

  /** Leaves an outage that has already begun as it is. */
  begin(outage: OutageNote): void {
    this.#notes.change(routeKey(outage), (earlier) => earlier ?? outage);
  }

  /** Gives the outage a new reason. It still dates from when it first began. */
  beginOrUpdate(outage: OutageNote): void {
    this.#notes.change(routeKey(outage), (earlier) => ({
      ...outage,
      since: earlier && !earlier.onlyTo ? Math.min(earlier.since, outage.since) : outage.since,
    }));
  }

  /** A job for `onlyTo` was turned away. That becomes an outage once a job for other recipients is turned away too. */
  suspect(outage: OutageNote & { onlyTo: string }): void {
    const { cause, fault, reason, advice, onlyTo } = outage;
    this.#notes.change(routeKey(outage), (earlier) => {
      if (!earlier) return outage;
      if (earlier.onlyTo === undefined || earlier.onlyTo === onlyTo) return earlier;
      return { ...earlier, cause, fault, reason, advice, onlyTo: undefined };
    });
  }

  end(task: string): void {
    this.#notes.change(task, () => undefined);
  }
}
