// Numbers, times and a mail server's replies, in words for someone who has never seen a terminal.
import { lengthOfTime, MINUTE, SECOND } from "../../util/duration.js";
import { plural } from "../../util/text.js";

const EXACT_STYLE = { dateStyle: "medium", timeStyle: "long" } as const;
const EXACT = new Intl.DateTimeFormat("en-GB", EXACT_STYLE);
const LATEST_DATE = 8.64e15;

/** The first pattern that fits a reply explains it. The numbers are the enhanced status codes of RFC 3463. */
const REFUSALS: readonly (readonly [RegExp, string])[] = [
  [/^may have been delivered/, "the mail server never confirmed that it had the mail"],
  [/\b5\.1\.[16]\b|no such user|user unknown|unknown user/i, "there is no mailbox with this address"],
  [/\b[45]\.1\.(2|10)\b/, "the part after the @ does not take mail"],
  [/\b5\.1\.3\b/, "the address is not written correctly"],
  [/\b[45]\.2\.2\b|mailbox (is )?full/i, "the mailbox is full"],
  [/\b5\.2\.1\b/, "the mailbox is closed"],
  [/\b5\.(2\.3|3\.4)\b|too large/, "the mail is too large"],
  [/\b5\.7\.\d+\b/, "the mail server’s rules do not allow it"],
  [/ deferred /, "the mail server asked us to try later"],
  [/ refused /, "the mail server refused it"],
];

export function plainCause(reason: string | undefined): string | undefined {
  return REFUSALS.find(([pattern]) => pattern.test(reason ?? ""))?.[1];
}

export function count(number: number): string {
  return String(number).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function relativeTime(at: number): string {
  const ahead = at - Date.now();
  if (Math.abs(ahead) < MINUTE) return ahead > SECOND ? "in a moment" : "just now";
  return ahead > 0 ? `in ${lengthOfTime(ahead)}` : `${lengthOfTime(-ahead)} ago`;
}

/** In this time zone or else the server's, which it names. */
export function exactTime(at: number, timeZone?: string): string {
  if (!(Math.abs(at) <= LATEST_DATE)) return "an unknown time";
  return timeZone ? new Date(at).toLocaleString("en-GB", { ...EXACT_STYLE, timeZone }) : EXACT.format(at);
}

export function fileSize(bytes: number): string {
  if (bytes < 1000) return plural(bytes, "byte");
  return bytes < 1e6 ? `${Math.round(bytes / 1000)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** The library's messages are written to follow "jobq: ". A first word that may be a name keeps its case. */
export function sentence(text: string): string {
  return text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()) + (/[.!?]$/.test(text) ? "" : ".");
}

export function percent(share: number): string {
  return `${share.toFixed(2)}%`;
}
