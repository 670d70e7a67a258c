// Reads the bounce mailbox every 10 minutes, in whichever run comes first. No job waits for the reading: a long run
// reads beside its worker, and a short run reads after it has finished its jobs and released its queues.
import { isBackup } from "../../config/backup.js";
import type { Settings } from "../../config/settings.js";
import type { RunContext } from "../../jobs/run/context.js";
import { Notes } from "../../state/notes.js";
import { MINUTE, SECOND } from "../../util/duration.js";
import { isRecent } from "../../util/time.js";
import { Repeater, type Service } from "../../worker/service.js";
import { hasMailbox, mailboxProgress } from "./mailbox-progress.js";

/** A little under 10 minutes, so that a cron line for every 10 minutes never comes just too early. */
const READ_INTERVAL_MS = 10 * MINUTE - 10 * SECOND;
const TICK_MS = 2 * SECOND;

export class MailboxPoller implements Service {
  readonly #run: RunContext;
  readonly #repeater: Repeater;
  /** The last try that this run knows of, which spares it reading the store at every tick. */
  #last: { at: number; settings: Settings } | undefined;

  constructor(run: RunContext) {
    this.#run = run;
    // A reading that fails is recorded in the store, where the health finds it.
    this.#repeater = new Repeater(run.clock, TICK_MS, () => this.#readIfDue());
  }

  start(): void {
    this.#repeater.start();
  }

  /** Reads the mailbox if that is due, unless the run was told to stop. */
  stop(): Promise<void> {
    this.#repeater.pause();
    return this.#repeater.runNow();
  }

  async #readIfDue(): Promise<void> {
    const { driver, clock, signal } = this.#run;
    const connection = this.#run.connection();
    const { settings, capabilities } = connection;
    if (!hasMailbox(settings) || signal.aborted || !capabilities.storesJobs) return;
    if ((this.#last?.settings === settings && isRecent(this.#last.at, READ_INTERVAL_MS)) || isBackup(settings.home))
      return;
    const note = mailboxProgress(await Notes.read(driver), settings);
    const isDue = !isRecent(note.value?.triedAt ?? 0, READ_INTERVAL_MS);
    const isOurTurn = isDue && (await note.swap({ ...note.value, triedAt: clock.now() }));
    this.#last = { at: note.value?.triedAt ?? 0, settings };
    if (isOurTurn) await (await import("./mailbox.js")).readMailbox(connection, {}, settings, signal);
  }
}
