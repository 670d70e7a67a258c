// Counts the jobq listeners that a message has passed, by their Received headers (RFC 5321, 4.4 and 6.3). This finds
// the loops that smtp/loop.ts cannot ask about, such as one through another mail server.
// The listener accepts a mail that has looped, and the run fails it, because a server that was refused would bounce the
// mail into the same loop.
import { bytesOf, type Entity, type Field, field, joinEntity, splitEntity } from "./entity.js";

/**
 * Only jobq's own headers are counted, so this limit can be far below the RFC's 100, and is reached before any
 * server's.
 */
const LOOP_HOPS = 5;
/** The header names no host, client or recipient, because everyone who gets the mail can read it. */
const TRACE = "by localhost (jobq listen) with ESMTP";

export const LOOP_REASON = `mail loop: this mail has passed through "jobq listen" ${LOOP_HOPS} times, so it was not sent on`;

/** Takes and gives byte text. A header on top leaves a DKIM signature whole. */
export function withHop(message: string): string {
  const { fields, body } = splitEntity(message);
  const received = field("Received", `${TRACE}; ${new Date().toUTCString().replace("GMT", "+0000")}`);
  return joinEntity({ fields: [received, ...fields], body });
}

export function hasLooped({ fields }: Entity): boolean {
  return fields.filter(isHop).length >= LOOP_HOPS;
}

export function withoutHops({ fields, body }: Entity): Entity {
  return { fields: fields.filter((own) => !isHop(own)), body };
}

function isHop(own: Field): boolean {
  return own.name === "received" && bytesOf(own).replace(/\s+/g, " ").startsWith(TRACE);
}
