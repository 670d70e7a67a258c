// The words for faults of the account or the relay: what happened, and what the user can do.
import type { Hold } from "../../model/task.js";
import { type MailSettings, relayName } from "../settings.js";
import { LoginError } from "../smtp/account.js";
import { replyIn } from "../smtp/connection.js";
import { TokenError } from "../smtp/oauth.js";
import { categoryOf, isPermanent, type ReplyCategory } from "../smtp/replies.js";

export type Explanation = Pick<Hold, "reason" | "advice">;

export const REPEATED_ADVICE =
  "The relay refuses one mail after another. Ask its provider about the account and its limits.";

/** Undefined for a category that is not plainly the account's or the relay's fault. `words` are fit for a log. */
export function explainAccountFault(
  category: ReplyCategory | undefined,
  words: string,
  settings: MailSettings,
): Explanation | undefined {
  const relayThat = (what: string, advice: string): Explanation => ({
    reason: `${relayName(settings)} ${what} (${words})`,
    advice,
  });
  switch (category) {
    case "connections":
    case "quota":
      return relayThat("is limiting this account", "A rateLimit in config.json keeps mail under the limit.");
    case "service":
      return relayThat("is not taking mail", "A later run tries again.");
    case "encryption":
      return relayThat("demands encryption", `Set SMTP_TLS=starttls in ${settings.envFile}`);
    case "login":
      return relayThat("demands a login", loginAdvice(settings));
    case "helo":
      return relayThat("refuses this host's name", heloAdvice(settings));
    case "host":
      return relayThat("blocks this host", "Ask the relay's operator, or the list that it names, to lift the block.");
    default:
      return undefined;
  }
}

export function explainNoConnection(error: unknown, words: string, settings: MailSettings): Explanation {
  const { envFile } = settings;
  const relay = relayName(settings);
  const isReply = error instanceof LoginError || replyIn(error) !== undefined;
  const category = isReply ? categoryOf({ stage: "message", reply: words }, "") : undefined;
  const named = category !== "login" && category !== "service" && explainAccountFault(category, words, settings);
  if (named) return named;
  if (error instanceof LoginError) {
    return isPermanent(words)
      ? { reason: `${relay} refused the login (${words})`, advice: loginAdvice(settings) }
      : { reason: `${relay} cannot check the login just now (${words})`, advice: "A later run tries again." };
  }
  if (error instanceof TokenError) {
    return error.refused
      ? { reason: `the OAuth token server refused the login (${words})`, advice: loginAdvice(settings) }
      : {
          reason: `the OAuth token server is unavailable (${words})`,
          advice: `Check SMTP_OAUTH_TOKEN_URL in ${envFile}`,
        };
  }
  if (isReply && /\b(EHLO|HELO)\b/i.test(`${Object(error).command} ${words}`)) {
    const advice = `The relay may object to this host's name. ${heloAdvice(settings)}`;
    return { reason: `${relay} refused this host's greeting (${words})`, advice };
  }
  const relaySettings = `SMTP_HOST, SMTP_PORT and SMTP_TLS in ${envFile}`;
  if (Object(error).code === "ETLS" || /certificate|TLS/.test(words)) {
    const advice = `Check ${relaySettings}. A private certificate authority goes in SMTP_CA_FILE.`;
    return { reason: `cannot make a secure connection to ${relay} (${words})`, advice };
  }
  const advice = `A later run tries again. If this lasts, check ${relaySettings}`;
  return { reason: `cannot connect to ${relay} (${words})`, advice };
}

export function loginAdvice({ login, envFile }: MailSettings): string {
  const secret = login && "tokenUrl" in login ? "the SMTP_OAUTH_ settings" : "SMTP_PASS";
  return `${login ? "Check" : "Set"} SMTP_USER and ${secret} in ${envFile}`;
}

export function senderAdvice({ envFile, bounceTo }: MailSettings): string {
  const settings = bounceTo ? "SMTP_FROM or SMTP_BOUNCE_TO" : "SMTP_FROM";
  return `Check with the provider that the account may send as that address, or change ${settings} in ${envFile}`;
}

function heloAdvice({ envFile }: MailSettings): string {
  return `Set SMTP_HELO to this host's full name in ${envFile}`;
}
