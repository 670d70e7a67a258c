// Has the bounce mailbox read every 10 minutes, by whichever run comes to it first. No job waits for that: a run that
// goes on reads beside its worker, and a short one only when its jobs are done and it has let go of its queues.
import { isBackup } from "../../config/backup.js";
import type { Settings } from "../../config/settings.js";
import type { Connection } from "../../jobs/connection/connection.js";
import { Notes } from "../../state/notes.js";
import { MINUTE, SECOND } from "../../util/duration.js";
import { isRecent } from "../../util/time.js";
import { hasMailbox, mailboxNote } from "./note.js";

/** A little under 10 minutes, so that a cron line for every 10 minutes never comes just too early. */
const READ_INTERVAL_MS = 10 * MINUTE - 10 * SECOND;
const TICK_MS = 2 * SECOND;

export class MailboxPoller {
  readonly #connection: Connection;
  readonly #settings: () => Settings;
  readonly #signal: AbortSignal;
  #timer: NodeJS.Timeout | undefined;
  #reading: Promise<void> | undefined;
  /** The last try that this run knows of, which spares it reading the notes at every tick. */
  #last: { at: number; settings: Settings } | undefined;

  constructor(connection: Connection, settings: () => Settings, signal: AbortSignal) {
    this.#connection = connection;
    this.#settings = settings;
    this.#signal = signal;
  }

  start(): void {
    this.#timer = setInterval(() => this.#poll(), TICK_MS).unref();
  }

  /** Reads the mailbox if that is due, unless the run was told to stop. */
  async finish(): Promise<void> {
    clearInterval(this.#timer);
    await this.#poll();
  }

  /** A failure is in the note, where health finds it, or else is the queue's own, which the worker meets too. */
  #poll(): Promise<void> {
    this.#reading ??= this.#readIfDue()
      .catch(() => undefined)
      .finally(() => (this.#reading = undefined));
    return this.#reading;
  }

  async #readIfDue(): Promise<void> {
    const settings = this.#settings();
    if (!hasMailbox(settings) || this.#signal.aborted || !this.#connection.capabilities.storesJobs) return;
    if ((this.#last?.settings === settings && isRecent(this.#last.at, READ_INTERVAL_MS)) || isBackup(settings.home))
      return;
    const note = mailboxNote(await Notes.read(await this.#connection.driver()), settings);
    const isDue = !isRecent(note.value?.triedAt ?? 0, READ_INTERVAL_MS);
    const isOurTurn = isDue && (await note.swap({ ...note.value, triedAt: Date.now() }));
    this.#last = { at: note.value?.triedAt ?? 0, settings };
    if (isOurTurn) await (await import("./mailbox.js")).readMailbox(this.#connection, {}, settings, this.#signal);
  }
}
