import type { Refusal } from "../smtp/connection.js";

/** What a refusal is about. Without one, it is about the message or the recipient. */
export type Subject =
  | "recipient"
  | "sender"
  | "relaying"
  /** Of the host if it has not logged in, and otherwise of the recipient. */
  | "access"
  | "connections"
  | "quota"
  | "encryption"
  | "login"
  | "helo"
  | "host"
  | "service"
  | "batch";

/**
 * Reply codes alone do not say whose fault it is: a full quota and an unknown user are both 550. The first match wins.
 * The providers' rows follow their documentation and their users' reports.
 */
const KNOWN_REPLIES: readonly (readonly [Subject, RegExp])[] = [
  // Microsoft 365. It comes first because it shares the code 5.2.252 with a quota.
  ["sender", /SendAsDenied|^5\d\d 5\.7\.60\b/i],
  // SendResult: the recipient, often a group, takes mail only from insiders. No login would help.
  ["recipient", /RESOLVER\.RST\.|^5\d\d 5\.7\.13[3-6]\b/i],
  ["connections", /^432 4\.3\.2\b/], // Microsoft 365
  ["quota", /^5\d\d 5\.4\.5\b|daily .{0,30}(limit|quota) exceeded/i], // Gmail
  ["quota", /Submission\S{0,30}QuotaExceeded|^5\d\d 5\.2\.25[1-5]\b|bad outbound sender/i], // Microsoft 365
  ["quota", /^5\d\d 5\.7\.(23[23]|705)\b|submission rate .{0,30}exceeded/i], // Microsoft 365
  ["quota", /exceeded the max .{0,30}per hour|too much mail from|maximum credits exceeded/i], // Exim, Postfix, SendGrid
  ["quota", /^454 .*throttling|sending (is )?(paused|suspended)/i], // Amazon SES
  ["service", /^421/],
  ["encryption", /must issue a STARTTLS|STARTTLS is required|^538/i],
  ["login", /^53[045]/],
  ["relaying", /relay(ing)? (access )?(is )?(denied|prohibited|not (permitted|allowed))/i], // Postfix, Exim, Sendmail
  ["relaying", /(unable to|not (permitted|allowed) to|do not|don't) relay|allowed rcpthosts/i], // SendResult, qmail
  ["relaying", /client host rejected: access denied|invalid credentials for relay/i], // Postfix, Google's relay
  ["access", /^5\d\d 5\.7\.1 .*recipient address rejected: access denied/i], // Postfix
  ["login", /auth(entication)? (is )?required|not authenticated|turn on SMTP auth|^5\d\d 5\.7\.57\b/i],
  ["helo", /helo command rejected/i], // Postfix
  ["host", /client host (rejected|\S+ blocked)|^5\d\d 5\.7\.708\b/i], // Postfix, Microsoft 365
  ["sender", /sender (address )?(is )?(rejected|refused|denied|not allowed|verify failed)|^\d+ [45]\.1\.[78]\b/i],
  ["sender", /(sender|from)( address| domain)? (is )?(not verified|unverified)|verified sender|unverified sender/i],
  ["sender", /domain (is )?not verified/i],
  ["batch", /too many recipients|^452 4\.5\.3\b/i],
];

/** Amazon SES. In its sandbox it says the same of recipients, so the list decides. */
const UNVERIFIED = /address is not verified(?:.*failed the check[^:]*:(.*))?/i;
/** Amazon SES. Its policy may lack the sender, or in the sandbox a recipient. */
const UNAUTHORIZED = /not authorized to perform .?ses:(?:.*identity\/(\S+@[\w.-]+))?/i;
/** A relay that verifies an address quotes that address's own server, whose words are not about this account. */
const HEARSAY = /(\bsaid:|callout verification failed).*/i;

export function subjectOf({ stage, reply }: Refusal, sender: string): Subject | undefined {
  const line = oneLine(reply).replace(HEARSAY, "");
  // The relay gave up on this one message, as if the connection had broken.
  if (stage === "message" && /^421 .*time(d )?out/i.test(line)) return undefined;
  const words = line.replace(/\S+@\S+/g, "");
  const known = KNOWN_REPLIES.find(([, pattern]) => pattern.test(words));
  if (known) return known[0];
  const [unauthorized, identity = sender] = UNAUTHORIZED.exec(line) ?? [];
  if (unauthorized) return identity.toLowerCase() === sender.toLowerCase() ? "sender" : "relaying";
  const unverified = UNVERIFIED.exec(line);
  if (unverified) {
    const identities = unverified[1]?.toLowerCase().split(/[\s,<>]+/);
    return !identities || identities.includes(sender.toLowerCase()) ? "sender" : undefined;
  }
  return stage === "sender" && isPermanent(reply) && !/^552|^5\d\d 5\.3\.4\b/.test(line) ? "sender" : undefined;
}

export function isPermanent(reply: string): boolean {
  return reply.startsWith("5");
}

const LONGEST_REPLY = 2000;

/** Joins the lines of a reply, without the codes that each of them repeats. */
export function oneLine(reply: string): string {
  return reply
    .slice(0, LONGEST_REPLY)
    .replace(/^(\d{3})-/, "$1 ")
    .replace(/\r?\n\d{3}[ -](\d\.\d+\.\d+ )?/g, " ")
    .replace(/\s+/g, " ")
    .trim();
}
