// What can be read from a reply itself. No list of wordings is complete, so whose fault a refusal is does not depend on
// this one: a known wording only chooses the advice, and spares the relay the further mails that would show the same.
import type { Refusal } from "./connection.js";

/** What a refusal is about. Without a category, it could be about anything. */
export type ReplyCategory =
  | "recipient"
  | "size"
  | "sender"
  | "relaying"
  | "connections"
  | "quota"
  | "encryption"
  | "login"
  | "helo"
  | "host"
  | "service";

/** The first match wins. The providers' rows follow their documentation and their users' reports. */
const KNOWN_REPLIES: readonly (readonly [ReplyCategory, RegExp, onlyAt?: Refusal["stage"]])[] = [
  // Microsoft 365. It comes first because it shares the code 5.2.252 with a quota.
  ["sender", /SendAsDenied|^5\d\d 5\.7\.60\b/i],
  // RFC 3463 and RFC 7505: no such mailbox or domain, and a mailbox that is disabled or full.
  ["recipient", /^[45]\d\d [45]\.(1\.([1-46]|10)|2\.[12])\b(?!.*\b(sender|sending)\b)/i, "recipient"],
  ["recipient", /^5\d\d 5\.1\.1\b/, "message"],
  // Exchange: the recipient is unknown, or is a group that takes mail only from insiders. No login would help.
  ["recipient", /RESOLVER\.RST\.|^5\d\d 5\.7\.13[3-6]\b|^550 5\.4\.1 Recipient address rejected/i, "recipient"],
  ["size", /^5\d\d 5\.(3\.4|2\.3)\b|^5\d\d .*message (is )?(size|too (big|large))/i],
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
  ["relaying", /(unable to|not (permitted|allowed) to|do not|don't) relay|allowed rcpthosts/i], // Exchange, qmail
  ["relaying", /client host rejected: access denied|invalid credentials for relay/i], // Postfix, Google's relay
  ["login", /auth(entication)? (is )?required|not authenticated|turn on SMTP auth|^5\d\d 5\.7\.57\b/i],
  ["helo", /helo command rejected/i], // Postfix
  ["host", /client host (rejected|\S+ blocked)|^5\d\d 5\.7\.708\b/i], // Postfix, Microsoft 365
  ["sender", /sender (address )?(is )?(rejected|refused|denied|not allowed|verify failed)|^\d+ [45]\.1\.[78]\b/i],
  ["sender", /(sender|from)( address| domain)? (is )?(not verified|unverified)|verified sender|unverified sender/i],
  ["sender", /domain (is )?not verified/i],
  // From relays that give no enhanced code.
  ["recipient", /(no such|unknown) (user|recipient|mailbox)|(user|recipient) unknown/i, "recipient"],
  ["recipient", /mailbox (is )?(full|not found)|unrouteable address|gr[ae]ylist/i, "recipient"],
];

/** Amazon SES. In its sandbox it says the same of recipients, so the list decides. */
const UNVERIFIED = /address is not verified(?:.*failed the check[^:]*:(.*))?/i;
/** Amazon SES. Its policy may lack the sender, or in the sandbox a recipient. */
const UNAUTHORIZED = /not authorized to perform .?ses:(?:.*identity\/(\S+@[\w.-]+))?/i;
/** A relay that verifies an address quotes that address's own server, whose words are not about this account. */
const QUOTED_SERVER = /(\bsaid:|callout verification failed).*/i;

export function categoryOf({ stage, reply }: Refusal, sender: string): ReplyCategory | undefined {
  const line = oneLine(reply).replace(QUOTED_SERVER, "");
  const words = line.replace(/\S+@\S+/g, "");
  const known = KNOWN_REPLIES.find(([, pattern, onlyAt = stage]) => onlyAt === stage && pattern.test(words));
  if (known) return known[0];
  const [unauthorized, identity = sender] = UNAUTHORIZED.exec(line) ?? [];
  if (unauthorized) return identity.toLowerCase() === sender.toLowerCase() ? "sender" : "relaying";
  const unverified = UNVERIFIED.exec(line);
  if (unverified) {
    const identities = unverified[1]?.toLowerCase().split(/[\s,<>]+/);
    return !identities || identities.includes(sender.toLowerCase()) ? "sender" : "recipient";
  }
  return stage === "sender" && isPermanent(reply) && !reply.startsWith("552") ? "sender" : undefined;
}

export function isPermanent(reply: string): boolean {
  return reply.startsWith("5");
}

/** With a 421, the relay closes the connection. */
export function isHangUp(reply: string): boolean {
  return reply.startsWith("421");
}

/** RFC 5321, 4.5.3.1.10: at RCPT that is a 452, or a 552 from an old relay. Later, only the words can tell. */
export function isTooManyRecipients({ stage, reply }: Refusal): boolean {
  if (stage === "recipient" && /^[45]52\b(?! [45]\.2\.2)/.test(reply)) return true;
  return /^\d+ [45]\.5\.3\b|too many recipients|recipients? (count|limit)|number of recipients/i.test(reply);
}

/** A phrase in quotes or brackets, which is where a relay repeats what it was sent. */
const QUOTATION = /["“„«「][^"“”»」]*["“”»」]|(?<!\p{L})['‘].*?['’](?!\p{L})|<[^>]*>|\[[^\]]*\]|\([^)]*\)/gu;
/** An address, a host name, a figure, or what could be an id: a word that is long, or has a capital inside it. */
const VARIABLE_WORD = /[@\p{N}]|\w[./=]\w|[\w-]{8}|\w[A-Z]/u;

/**
 * What is left of a reply without the parts that can differ from mail to mail. In doubt a word is left out: if two
 * refusals are wrongly taken for the same, mail only waits, while if they are wrongly told apart, it fails.
 */
export function gistOf(reply: string, subject = ""): string {
  const [, codes = "", text = ""] = /^(\d{3}(?: \d\.\d+\.\d+)?)?(.*)$/.exec(oneLine(reply)) ?? [];
  const words = withoutSubject(text, subject)
    .replace(QUOTATION, " ")
    .split(/[\s,:;]+/);
  const constant = words.filter((word) => !VARIABLE_WORD.test(word)).flatMap((word) => word.match(/\p{L}+/gu) ?? []);
  return [codes, ...constant].join(" ").toLowerCase();
}

/** Only the whole subject counts, and only as whole words: its single words may be the relay's own. */
function withoutSubject(text: string, subject: string): string {
  const at = text.lastIndexOf(subject);
  const [before, after] = [text.slice(0, at), text.slice(at + subject.length)];
  return at === -1 || /\p{L}$/u.test(before) || /^\p{L}/u.test(after) ? text : `${before} ${after}`;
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
