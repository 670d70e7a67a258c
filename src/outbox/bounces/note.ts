// What runs remember of the bounce mailbox. Health reads it too.
import type { Settings } from "../../config/settings.js";
import type { Note } from "../../model/note.js";
import type { Notes } from "../../state/notes.js";
import { shortHash } from "../../util/hash.js";

/** How far a mailbox has been read. A UID means something only under the same UIDVALIDITY. */
export interface Cursor {
  readonly uidValidity: string;
  readonly lastUid: number;
}

export interface MailboxNote {
  /** When a run last began to read. */
  readonly triedAt?: number;
  readonly cursor?: Cursor;
  /** Set while the mailbox cannot be read. */
  readonly failure?: { readonly since: number; readonly reason: string; readonly advice?: string };
}

export function hasMailbox({ variables }: Settings): boolean {
  return Boolean(variables.BOUNCE_IMAP_URL);
}

/** Each mailbox has its own record, so a newly configured mailbox is read at once, and from its beginning. */
export function mailboxNote(notes: Notes, { variables }: Settings): Note<MailboxNote> {
  return notes.named(`mailbox:${shortHash(variables.BOUNCE_IMAP_URL ?? "")}`);
}
