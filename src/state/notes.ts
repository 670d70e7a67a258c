// The state that runs and commands share. Drivers store it as notes: small texts named `KIND:KEY`, which they do not
// interpret. Times are Unix milliseconds.
//
// Several apps can use one server, each with a main queue of its own. A note belongs to one app, and is stored as
// `for MAIN-QUEUE KIND:KEY`, unless it is about a queue or a job: those must reach whoever works on that queue.
import type { Driver } from "../model/driver.js";
import type { RateLimit } from "../model/policy.js";
import type { Hold } from "../model/task.js";

/** A hold, as users see it. */
export interface HoldNote extends Pick<Hold, "reason" | "advice" | "cause"> {
  /** As the user spelled it. */
  task: string;
  /** Whether all of the task's jobs wait, those in one `queue`, or only jobs that lack a setting of their own. */
  scope: "task" | "queue" | "job";
  queue?: string;
  since: number;
  /** The end of the rest. No run tries a held job before this, while the task's settings stay the same. */
  until?: number;
}

/**
 * No job of the task has got through since `since`. Unlike a hold it keeps no job waiting, and no command lifts it:
 * it is only what health reports. With the scope `queue` and no queue, it is about refusals in any queue.
 */
export interface OutageNote extends HoldNote {
  /** Beyond those of a task's hold: a refusal of the account, a relay that does not answer, or any other refusals. */
  fault?: Hold["fault"] | "account" | "silent" | "refusals";
  /** Set while all that was refused was for these recipients, given as a hash. That is no outage yet. */
  onlyTo?: string;
}

export interface StoredHold extends OutageNote {
  settingsDigest?: string;
  /** The rounds of tries that have failed since the hold began. */
  probes?: number;
  /** The length of the rest, if the far end asked for one. */
  retryAfter?: number;
}

/** What runs have seen of one task's refusals. */
export interface RefusalsNote {
  refusedAt?: number;
  /** Only the first job to be accepted after `refusedAt` is recorded, so that the others cost no write. */
  acceptedAt?: number;
  /** By reply code: when a job that had drawn it was accepted after all. */
  recoveredAt?: Record<number, number>;
  /** By queue: the refusals since a job was last accepted or a rest began, and how many were a job's first. */
  counts?: [queue: string, tries: number, newJobs: number][];
}

/** When jobs started, and how many: oldest first. */
export type RateNote = [at: number, jobs: number][];

/** Jobs in this queue have found no rate slot. On a broker, nothing else tells `status` of them. */
export interface NoSlotNote {
  /** As `taskKey` gives it. */
  task: string;
  queue: string;
  /** The note counts only while this limit is in force. A note of 0.3.0 has none, and so never counts. */
  limit?: RateLimit;
  /** Since when the longest-waiting of them has been due, and when that job's turn comes. */
  since: number;
  slotAt: number;
  /** When the turn of the last of them comes. */
  until: number;
}

export interface RunningAttempt {
  readonly id: string;
  readonly taskName: string;
  readonly queue: string;
  readonly attempt: number;
  readonly pid: number;
  readonly startedAt: number;
}

/** The jobs that one run has been working on for a while. The run renews the note before `until`. */
export interface RunningNote {
  host: string;
  pid: number;
  until: number;
  attempts: RunningAttempt[];
}

/** What each kind of note holds. A task's key is its `taskKey`. */
export interface NoteKinds {
  /** By queue. `by` is the main queue of the app that asked, and `withAll` is set if it paused every queue. */
  pause: { since: number; by?: string; withAll?: boolean };
  /** By queue. */
  lastRun: { at: number };
  /** By queue: a run met a job that only Laravel can run, and that cost the job an attempt. */
  leftToLaravel: { task: string; at: number };

  /** By task, or `TASK in QUEUE`. */
  hold: StoredHold;
  /** By task. */
  outage: OutageNote;
  refusals: RefusalsNote;
  rate: RateNote;
  /** By task: a job in this queue waits for the next rate slot, so jobs in less urgent queues leave that slot alone. */
  reservation: { queue: string; until: number };
  /** By `TASK in QUEUES`: this run waits for the next rate slot, so other runs need not. */
  waiter: { run: string; until: number };
  /** By `TASK in QUEUE`. */
  noSlot: NoSlotNote;

  /** By job: this step of a chain is done, and not yet finished. */
  stepDone: { at: number };
  /** By job. The reason holds the time, so no two are alike. A job that was added after `at` only has the same id. */
  kill: { reason: string; at: number };
  /** By `stopKey`: the mailing's jobs that were added by `at` are stopped. With `ids`, all but those have been deleted. */
  stop: { at: number; ids?: string[] };
  /** By schedule. */
  schedulePause: { since: number };
  /** Under `EVERY_QUEUE`: the names of the lists that anyone has left. */
  lists: string[];
  /** By run. */
  running: RunningNote;
  /** Under `EVERY_QUEUE`: failures that 0.2.0 took back, which the history leaves out. Nothing writes this. */
  withdrawn: { id: string; at: number }[];
}

/** The notes that all apps share. Under `EVERY_QUEUE` they mean every queue of one app, and so are that app's. */
const SHARED = /^(move$|(pause|lastRun|leftToLaravel|stepDone|kill|stop|running):(?!\*$))/;
/** 0.2.0 kept one of each for the whole server. An app reads that one until it has its own. */
const INHERITED = /^(hold|rate|withdrawn):/;

type NoteStore = Pick<Driver, "readNotes" | "swapNote">;

const mainQueues = new WeakMap<NoteStore, string>();

/** Says whose notes are read through this driver. A store for which this is never called holds those of one app. */
export function setMainQueue(driver: NoteStore, queue: string): void {
  mainQueues.set(driver, queue);
}

/** Gives the note that is to be stored in place of this one. Undefined stands for no note. */
type Change<Value> = (note: Value | undefined) => Value | undefined;

export interface Note<Value> {
  readonly value: Value | undefined;
  /** For a change that rests on slow work. False, with `value` read afresh, if another process changed the note first. */
  swap(next: Value | undefined): Promise<boolean>;
  update(change: Change<Value>): Promise<void>;
}

/**
 * A typed view of a driver's notes, as of the last `refresh`. A change is a function, because it is made again on the
 * newer note whenever another process got there first.
 */
export class Notes {
  /** Undefined where the store is one app's alone. */
  readonly mainQueue: string | undefined;
  readonly #driver: NoteStore;
  readonly #ownPrefix: string;
  readonly #unsaved = new Map<string, Change<unknown>[]>();
  /** By the names under which they are stored. */
  #texts = new Map<string, string>();
  /** Every job asks for some kinds, so the answers are kept until the notes change. */
  readonly #byKind = new Map<string, ReadonlyMap<string, unknown>>();

  constructor(driver: NoteStore) {
    this.#driver = driver;
    this.mainQueue = mainQueues.get(driver);
    this.#ownPrefix = this.mainQueue === undefined ? "" : `for ${this.mainQueue} `;
  }

  static read(driver: NoteStore): Promise<Notes> {
    return new Notes(driver).refresh();
  }

  get hasUnsavedChanges(): boolean {
    return this.#unsaved.size > 0;
  }

  async refresh(): Promise<this> {
    this.#texts = await this.#driver.readNotes();
    this.#byKind.clear();
    return this;
  }

  get<Kind extends keyof NoteKinds>(kind: Kind, key: string): NoteKinds[Kind] | undefined {
    return this.all(kind).get(key);
  }

  /** Every note of a kind, by its key. */
  all<Kind extends keyof NoteKinds>(kind: Kind): ReadonlyMap<string, NoteKinds[Kind]> {
    if (!this.#byKind.has(kind)) {
      const notes = this.keys(`${kind}:`).map((key) => [key, this.#valueOf(`${kind}:${key}`)] as const);
      this.#byKind.set(kind, new Map(notes.filter(([, value]) => value !== undefined)));
    }
    return this.#byKind.get(kind) as ReadonlyMap<string, NoteKinds[Kind]>;
  }

  /** Changes a note in this view at once, and in the store at the next `save`. */
  change<Kind extends keyof NoteKinds>(kind: Kind, key: string, change: Change<NoteKinds[Kind]>): void {
    const name = `${kind}:${key}`;
    this.#unsaved.set(name, [...(this.#unsaved.get(name) ?? []), change as Change<unknown>]);
    this.#byKind.delete(kind);
  }

  async save(): Promise<void> {
    for (const name of [...this.#unsaved.keys()]) while (!(await this.#swap(name, this.#valueOf(name))));
  }

  /** Changes a note in the store now. */
  update<Kind extends keyof NoteKinds>(kind: Kind, key: string, change: Change<NoteKinds[Kind]>): Promise<void> {
    return this.named<NoteKinds[Kind]>(`${kind}:${key}`).update(change);
  }

  /** What follows this prefix in the names of this app's notes, and of the shared ones. Some may have no value. */
  keys(prefix: string): string[] {
    const own = this.#ownPrefix;
    const stored = [...this.#texts.keys()].map((name) => (name.startsWith(own) ? name.slice(own.length) : name));
    const names = new Set([...stored, ...this.#unsaved.keys()]);
    return [...names].filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
  }

  /** One note by its whole name, for a module that has notes of its own. */
  named<Value>(name: string): Note<Value> {
    return noteOf(
      () => this.#valueOf(name) as Value | undefined,
      (next) => this.#swap(name, next),
    );
  }

  /** A note as 0.2.0 named it, for the whole server. Where the store is one app's alone, this is the same as `named`. */
  serverWide<Value>(name: string): Note<Value> {
    return noteOf(
      () => parsed(this.#texts.get(name)) as Value | undefined,
      (next) => this.#swapStored(name, next),
    );
  }

  async #swap(name: string, next: unknown): Promise<boolean> {
    const storedName = this.#storedName(name);
    const included = this.#unsaved.get(name)?.length ?? 0;
    const wouldUncover = next === undefined && storedName !== name && this.#inherited(name) !== undefined;
    if (wouldUncover && !(await this.#swapStored(name, undefined))) return false;
    if (!(await this.#swapStored(storedName, next))) return false;
    const later = this.#unsaved.get(name)?.slice(included) ?? [];
    if (later.length > 0) this.#unsaved.set(name, later);
    else this.#unsaved.delete(name);
    this.#byKind.delete(name.slice(0, name.indexOf(":")));
    return true;
  }

  async #swapStored(storedName: string, next: unknown): Promise<boolean> {
    const text: string | undefined = JSON.stringify(next);
    if (!(await this.#driver.swapNote(storedName, this.#texts.get(storedName), text))) {
      await this.refresh();
      return false;
    }
    if (text === undefined) this.#texts.delete(storedName);
    else this.#texts.set(storedName, text);
    return true;
  }

  #valueOf(name: string): unknown {
    const stored = parsed(this.#texts.get(this.#storedName(name)) ?? this.#inherited(name));
    return (this.#unsaved.get(name) ?? []).reduce((value, change) => change(value), stored);
  }

  #storedName(name: string): string {
    return SHARED.test(name) ? name : this.#ownPrefix + name;
  }

  #inherited(name: string): string | undefined {
    return INHERITED.test(name) ? this.#texts.get(name) : undefined;
  }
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

function parsed(text: string | undefined): unknown {
  return text === undefined ? undefined : JSON.parse(text);
}
