import type { JobRecord } from "../../model/job.js";
import { shortHash } from "../../util/hash.js";
import { recipientsIn } from "../message/mail.js";

export type MailTrait = "sender" | "domain" | "queue" | "subject";

/**
 * What a relay could hold against a mail. The queue and the subject stand for its content. The subject loses its digits,
 * so that "Invoice 7" and "Invoice 8" count as the same, and so that its hash gives away no one-time code.
 */
export function traitsOf({ data, queue }: JobRecord): Record<MailTrait, string> {
  const { from, bounceTo, subject } = Object(JSON.parse(data));
  const domains = recipientsIn(data).map((address) => address.slice(address.lastIndexOf("@")).toLowerCase());
  return {
    sender: shortHash(JSON.stringify([from, bounceTo])),
    domain: shortHash([...new Set(domains)].sort().join()),
    queue,
    subject: shortHash(JSON.stringify([subject]).replace(/\d/g, "")),
  };
}
