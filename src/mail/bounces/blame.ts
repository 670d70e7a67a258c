// Which of a mail's recipients a report is about, and whether it says that their address is dead. In doubt, it does not.
// No mail server has a parser of its own. A report is tied to a mail by its Message-ID, and its words are judged as a
// relay's are. So there is one list of wordings, and a stranger's report blocks nobody.

import { addressKey } from "../../codec/address/keys.js";
import type { ReasonCode } from "../../model/reason.js";
import { recipientFaultOf } from "../transport/recipient-faults.js";
import { codeOfReport } from "../transport/replies.js";
import { oneLine } from "../transport/reply-text.js";
import type { Incoming, RecipientStatus } from "./incoming.js";

export interface Blame {
  /** As `addressKey` gives it. */
  readonly recipient: string;
  /** The server's words. */
  readonly reply: string;
  readonly code: ReasonCode;
  /** The address does not exist, or has been switched off. */
  readonly isDead: boolean;
}

const ADDRESS = /[^\s<>()[\]"',;:@*][^\s<>()[\]",;:@]{0,63}@[\p{L}\p{N}.-]{0,253}[\p{L}\p{N}]/gu;
const HELP_DESK = /^(postmaster|mailer-daemon)@/;
/** Where a server's refusal begins in a text. A number in an IP address or a date is not a code. */
const REPLY_CODE = /(?<=^|[\s:'"(])[45]\d\d(?=[ :-])/;
const TEMPORARY = /^4\d\d|(?<![\d.])4\.\d\.\d+(?!\.?\d)|temporar|try (again )?later/i;
const BLANK_LINE = /\n[ \t]*\n/;
const COMPLAINT = "marked as spam by the recipient";

/** `recipients` are the keys of everyone whom the mail was for, and `author` is the address in its From. */
export function blamesIn(report: Incoming, recipients: readonly string[], author = ""): Blame[] {
  const { kind, text, statuses } = report;
  const named = addressesIn(text);
  const isSole = recipients.length === 1;
  return recipients.flatMap((recipient) => {
    // Most providers hide who has complained.
    if (kind === "complaint")
      return isSole || named.includes(recipient)
        ? { recipient, reply: COMPLAINT, code: "other" as const, isDead: false }
        : [];
    const passage = passageAbout(recipient, text, recipients);
    if (statuses.length > 0) {
      const own = statuses.find((one) => one.action === "failed" && addressesIn(one.addresses).includes(recipient));
      return own ? blameInStatus(recipient, own, passage) : [];
    }
    if (passage) return blameInText(recipient, passage);
    const namesNobody = named.every((address) => HELP_DESK.test(address) || address === addressKey(author));
    return isSole && namesNobody ? blameInText(recipient, text) : [];
  });
}

/** Sendmail gives the status 5.1.1 to any refusal of a recipient, so the status decides only where there are no words. */
function blameInStatus(recipient: string, { addresses, status, diagnostic }: RecipientStatus, passage: string): Blame {
  const reply = oneLine(diagnostic || `${status} ${passage}`);
  return {
    recipient,
    reply,
    code: codeOfReport(reply),
    isDead: !status.startsWith("4") && saysDead(reply, addressesIn(addresses)),
  };
}

/** The paragraph that leads up to the refusal is judged too, since it may say that the server was answering about the sender. */
function blameInText(recipient: string, passage: string): Blame {
  const start = Math.max(0, passage.search(REPLY_CODE));
  const reply = oneLine(start > 0 ? (passage.slice(start).split(BLANK_LINE)[0] ?? "") : passage);
  const lead = passage.slice(0, start).trimEnd().split(BLANK_LINE).at(-1);
  return { recipient, reply, code: codeOfReport(reply), isDead: saysDead(reply, [recipient], lead) };
}

/** A reply that names only other addresses is about the sender, or about one of those whom an alias leads to. */
function saysDead(reply: string, addresses: readonly string[], context = ""): boolean {
  const named = addressesIn(reply);
  if (TEMPORARY.test(reply) || (named.length > 0 && !named.some((address) => addresses.includes(address))))
    return false;
  const fault = recipientFaultOf(`${reply} (${oneLine(context)})`);
  return fault === "dead" || fault === "disabled";
}

/** The lines from each that names this recipient alone, up to the next that names another. */
function passageAbout(recipient: string, text: string, recipients: readonly string[]): string {
  let isOwn = false;
  const lines = text.split("\n").filter((line) => {
    const named = addressesIn(line).filter((address) => recipients.includes(address));
    if (named.length > 0) isOwn = named.every((address) => address === recipient);
    return isOwn;
  });
  return lines.join("\n");
}

function addressesIn(text: string): string[] {
  return text.includes("@") ? (text.match(ADDRESS) ?? []).map(addressKey) : [];
}
