// What runs remember of the bounce mailbox. Health reads it too.
import type { Settings } from "../../config/settings.js";
import type { Note, NoteKind } from "../../model/note.js";
import type { Notes } from "../../state/notes.js";
import { shortHash } from "../../util/hash.js";

/** How far a mailbox has been read. A UID means something only under the same UIDVALIDITY. */
export interface Cursor {
  readonly uidValidity: string;
  readonly lastUid: number;
}

export interface MailboxProgress {
  /** When a run last began to read. */
  readonly triedAt?: number;
  readonly cursor?: Cursor;
  /** Set while the mailbox cannot be read. */
  readonly failure?: { readonly since: number; readonly reason: string; readonly advice?: string };
}

const MAILBOX: NoteKind<MailboxProgress> = { prefix: "mailbox:" };

export function hasMailbox({ variables }: Settings): boolean {
  return Boolean(variables.BOUNCE_IMAP_URL);
}

/** Each mailbox has its own record, so a newly configured mailbox is read at once, and from its beginning. */
export function mailboxProgress(notes: Notes, { variables }: Settings): Note<MailboxProgress> {
  return notes.of(MAILBOX).one(shortHash(variables.BOUNCE_IMAP_URL ?? ""));
}
