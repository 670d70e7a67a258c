import type { JobRecord } from "../../model/job.js";
import { shortHash } from "../../util/hash.js";
import { isLocalRecipient } from "../finished/address-list.js";
import { mailboxesIn, senderIn, subjectIn } from "../message/mail.js";

export type MailTrait = "sender" | "domain" | "queue" | "subject" | "local";

/**
 * What a relay could hold against a mail. The queue and the subject stand for its content. The subject loses its digits,
 * so that "Invoice 7" and "Invoice 8" count as the same, and so that its hash gives away no one-time code.
 */
export function traitsOf({ data, queue }: JobRecord): Record<MailTrait, string> {
  const { from = senderIn(data)?.address, bounceTo, subject = subjectIn(data) } = Object(JSON.parse(data));
  const recipients = mailboxesIn(data);
  // A local name has no domain, and stands for itself.
  const domains = recipients.map(({ address }) => address.replace(/^.*(?=@)/, "").toLowerCase());
  return {
    sender: shortHash(JSON.stringify([from, bounceTo])),
    domain: shortHash([...new Set(domains)].sort().join()),
    queue,
    subject: shortHash(JSON.stringify([subject]).replace(/\d/g, "")),
    local: String(recipients.some(isLocalRecipient)),
  };
}
