import { upgradeSlotShortage } from "../codec/old-data/notes.js";
import type { NoteKind, NotesOfKind } from "../model/note.js";
import type { RateLimit } from "../model/policy.js";
import type { Notes } from "./notes.js";

export interface SlotShortage {
  /** As `routeKey` gives it. */
  task: string;
  queue: string;
  /** The shortage counts only while this limit is in force. */
  limit: RateLimit;
  /** Since when the longest-waiting job has been due, and when that job's turn comes. */
  since: number;
  slotAt: number;
  /** When the turn of the last waiting job comes. */
  until: number;
}

const NO_SLOT: NoteKind<SlotShortage> = { prefix: "noSlot:", upgrade: upgradeSlotShortage };

/**
 * The queues in which a task's jobs have found no rate slot. On a broker, nothing else tells `status` of those jobs.
 * Changes are stored when the notes are saved.
 */
export class SlotShortages {
  readonly #notes: NotesOfKind<SlotShortage>;

  constructor(notes: Notes) {
    this.#notes = notes.of(NO_SLOT);
  }

  get all(): SlotShortage[] {
    return [...this.#notes.all().values()];
  }

  /** Records one job that was turned away, and whose turn comes at `slotAt`. */
  add(job: Omit<SlotShortage, "until">, now: number): void {
    this.#notes.change(shortageKey(job), (stored) => {
      const earlier = stored && isUnderLimit(stored, job.limit) ? stored : undefined;
      const longestWaiting = earlier && earlier.slotAt > now && earlier.since < job.since ? earlier : job;
      return { ...longestWaiting, until: Math.max(earlier?.until ?? 0, job.slotAt) };
    });
  }

  end(shortage: SlotShortage, now: number): void {
    this.#notes.change(shortageKey(shortage), (stored) => stored && { ...stored, slotAt: now, until: now });
  }
}

/** Whether the times of the shortage were worked out from this limit. */
export function isUnderLimit(shortage: SlotShortage, limit: RateLimit | undefined): boolean {
  return shortage.limit.jobs === limit?.jobs && shortage.limit.window === limit.window;
}

function shortageKey({ task, queue }: Pick<SlotShortage, "task" | "queue">): string {
  return `${task} in ${queue}`;
}
