// Reads what is new in the bounce mailbox, and keeps the note of how far that went and of whether it worked.
import { isBackup } from "../../config/backup.js";
import type { Settings } from "../../config/settings.js";
import type { Connection } from "../../jobs/connection/connection.js";
import { Notes } from "../../state/notes.js";
import { isJobqError, messageOf, UsageError } from "../../util/errors.js";
import { type BounceOptions, BounceReader, type BounceResult } from "./bounces.js";
import { withMailbox } from "./imap.js";
import { mailboxProgress } from "./mailbox-progress.js";

export async function readMailbox(
  connection: Connection,
  options: BounceOptions,
  settings: Settings = connection.settings,
  signal?: AbortSignal,
): Promise<BounceResult[]> {
  if (isBackup(settings.home))
    throw new UsageError("this home is a backup, and reads no mailbox", 'To put it to use, run "jobq resume".');
  const note = mailboxProgress(await Notes.read(await connection.driver()), settings);
  const results: BounceResult[] = [];
  const update: typeof note.update = async (change) => (options.dryRun ? undefined : note.update(change));
  try {
    const reader = await BounceReader.open(connection, options);
    await withMailbox(
      settings,
      async (mailbox) => {
        for await (const { messages, cursor } of mailbox.after(note.value?.cursor)) {
          results.push(...(await reader.read(messages)));
          await update((known) => ({ ...known, cursor }));
        }
      },
      signal,
    );
  } catch (error) {
    const why = { reason: messageOf(error), advice: isJobqError(error) ? error.advice : undefined };
    if (!signal?.aborted)
      await update((known) => ({ ...known, failure: { ...why, since: known?.failure?.since ?? Date.now() } }));
    throw error;
  }
  if (note.value?.failure) await update((known) => ({ ...known, failure: undefined }));
  return results;
}
