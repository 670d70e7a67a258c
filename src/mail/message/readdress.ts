import { InputError } from "../../model/errors.js";
import { isFinished, readEnvelopeAddresses } from "../finished/mail.js";
import { formatMailbox, type Mailbox, mailboxKey, readMailboxes } from "./address.js";
import type { MailFields } from "./data.js";

const RECIPIENT_FIELDS = ["email", "cc", "bcc"] as const;

/** The fields of a mail that change when each wrong address gives way to its correction. Display names are kept. */
export function readdressed(data: string, corrections: Readonly<Record<string, string>>): MailFields {
  const fields = Object(JSON.parse(data));
  const read = isFinished(fields) ? readEnvelopeAddresses : readMailboxes;
  const changed: MailFields = {};
  for (const [wrong, right] of Object.entries(corrections)) {
    const [target] = read(wrong, "the address to correct");
    const isWrong = (mailbox: Mailbox): boolean => target !== undefined && mailboxKey(mailbox) === mailboxKey(target);
    const corrected = (old: Mailbox): Mailbox[] =>
      read(right, "the corrected address").map((mailbox) => ({ ...mailbox, name: mailbox.name || old.name }));
    const lists = RECIPIENT_FIELDS.map((name) => [name, read(changed[name] ?? fields[name], `"${name}"`)] as const);
    const affected = lists.filter(([, mailboxes]) => mailboxes.some(isWrong));
    if (affected.length === 0) throw new InputError(`${wrong} is not a recipient of this mail`, "Nothing was changed.");
    for (const [name, mailboxes] of affected)
      changed[name] = mailboxes
        .flatMap((mailbox) => (isWrong(mailbox) ? corrected(mailbox) : mailbox))
        .map(formatMailbox);
  }
  return changed;
}
