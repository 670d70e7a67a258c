import { printable, shorten } from "../../util/text.js";
import { oneLine } from "./reply-text.js";

const MAX_QUOTE_LENGTH = 400;
/** Text that shares this many characters in a row with a secret is quoting it. */
const MATCH_LENGTH = 12;
const REPLY_CODES = /^\d{3}( \d\.\d+\.\d+)?/;

/**
 * Makes a server's words fit for a log. Servers quote what they refuse, whole or in part, so whatever is also in
 * `secrets` (passwords, tokens, the message's body) is hidden. Each of `known` is shown whole, whatever it shares with them.
 */
export function redactor(secrets: readonly string[], known: readonly string[] = []): (words: string) => string {
  // One reply may stand for a thousand recipients.
  const redacted = new Map<string, string>();
  return (words) => {
    const safe = redacted.get(words) ?? redact(words, secrets, known);
    redacted.set(words, safe);
    return safe;
  };
}

function redact(words: string, secrets: readonly string[], known: readonly string[]): string {
  const line = shorten(oneLine(words), MAX_QUOTE_LENGTH);
  const codes = REPLY_CODES.exec(line)?.[0] ?? "";
  const text = line.slice(codes.length);
  const hidden = new Uint8Array(text.length);
  const isSecret = (part: string): boolean => secrets.some((secret) => secret.includes(part));

  for (let at = 0; at + MATCH_LENGTH <= text.length; at++) {
    if (isSecret(text.slice(at, at + MATCH_LENGTH))) hidden.fill(1, at, at + MATCH_LENGTH);
  }
  // Such as a one-time code, which is shorter than MATCH_LENGTH.
  for (const { 0: word, index } of text.matchAll(/[a-z\d]{4,}/gi)) {
    if (/\d/.test(word) && isSecret(word)) hidden.fill(1, index, index + word.length);
  }
  for (const secret of secrets) {
    if (secret.length < MATCH_LENGTH) for (const at of placesOf(secret, text)) hidden.fill(1, at, at + secret.length);
  }
  for (const open of known) for (const at of placesOf(open, text)) hidden.fill(0, at, at + open.length);

  let shown = codes;
  for (let at = 0; at < text.length; at++) {
    if (!hidden[at]) shown += text[at];
    else if (!hidden[at - 1]) shown += "[hidden]";
  }
  return printable(shown);
}

/** Only where it stands alone: to hide the "pass" of "password" would tell what the secret is. */
function placesOf(secret: string, text: string): number[] {
  const places: number[] = [];
  for (let at = secret ? text.indexOf(secret) : -1; at !== -1; at = text.indexOf(secret, at + 1)) {
    if (!/[a-z]/i.test(text.charAt(at - 1) + text.charAt(at + secret.length))) places.push(at);
  }
  return places;
}
