// The question is always whose fault it is. A fault of the relay or the account is a hold, which uses no attempt.
// A fault of one message or one recipient is a retry or a failure, and never stands in the way of other mail.

import type { Failed, Hold, Retry } from "../../model/task.js";
import { MINUTE } from "../../util/duration.js";
import { domainOf, type Mailbox, mailboxKey } from "../message/address.js";
import { type MailSettings, relayName } from "../settings.js";
import { LoginError } from "../smtp/account.js";
import { causeOf, type Disconnection, replyIn, type SmtpFailure } from "../smtp/connection.js";
import { TokenError } from "../smtp/oauth.js";
import { isPermanent, type Subject, subjectOf } from "./replies.js";

export interface MailHold extends Hold {
  /** The relay had seen this mail's recipients or body, so the mail itself may be the cause. */
  readonly suspect?: boolean;
}

export type Verdict = MailHold | Retry | Failed;

export interface Circumstances {
  readonly settings: MailSettings;
  /** Makes a server's words fit for a log. */
  quote(words: string): string;
}

/** Providers lock an account that keeps failing to log in, or keeps pushing at its quota. */
const COOL_OFF = 15 * MINUTE;

/** What a failure means for one recipient. */
export function judgeFailure(
  failure: SmtpFailure,
  from: Mailbox,
  to: Mailbox,
  { settings, quote }: Circumstances,
): Verdict {
  const relay = relayName(settings);
  if (failure.stage === "broken") return judgeBreak(failure, relay, quote);
  const words = quote(failure.reply);
  const ownFault = (what: string): Verdict =>
    isPermanent(failure.reply)
      ? { kind: "failed", reason: `${relay} refused ${what} (${words})` }
      : { kind: "retry", reason: `${relay} deferred ${what} (${words})` };

  const subject = subjectOf(failure, from.smtpAddress);
  if (subject === "sender") {
    return isDefaultSender(from, settings) ? senderHold(words, from, settings) : ownFault(`the sender ${from.address}`);
  }
  const isDenied = subject === "relaying" || (subject === "access" && !settings.login);
  const held = isDenied
    ? jobHold(`${relay} will not relay to ${domainOf(to)} (${words})`, relayingAdvice(settings))
    : holdForAll(subject, words, settings);
  if (!held) return ownFault(failure.stage === "recipient" ? to.address : "the message");
  const isLimit = subject === "quota" || subject === "connections";
  return { ...held, suspect: isDenied || (failure.stage !== "sender" && !isLimit) };
}

function holdForAll(subject: Subject | undefined, words: string, settings: MailSettings): Hold | undefined {
  const { envFile } = settings;
  const relay = relayName(settings);
  const coolOff = (what: string, advice: string): Hold => hold(`${relay} ${what} (${words})`, advice, COOL_OFF);
  switch (subject) {
    case "connections":
    case "quota":
      return coolOff("is limiting this account", "A rateLimit in config.json keeps mail under the limit.");
    case "service":
      return hold(`${relay} is not taking mail (${words})`, "The next run tries again.");
    case "encryption":
      return coolOff("demands encryption", `Set SMTP_TLS=starttls in ${envFile}`);
    case "login":
      return coolOff("demands a login", loginAdvice(settings));
    case "helo":
      return coolOff("refuses this host's name", `Set SMTP_HELO to this host's full name in ${envFile}`);
    case "host":
      return coolOff("blocks this host", "Ask the relay's operator, or the list that it names, to lift the block.");
    default:
      return undefined;
  }
}

/** What it means that no connection could be had. */
export function judgeNoConnection(error: unknown, { settings, quote }: Circumstances): Hold {
  const relay = relayName(settings);
  const words = quote(replyIn(error) ?? causeOf(error));
  const isReply = error instanceof LoginError || replyIn(error) !== undefined;
  const subject = isReply ? subjectOf({ stage: "message", reply: words }, "") : undefined;
  const named = subject !== "login" && subject !== "service" && holdForAll(subject, words, settings);
  if (named) return named;
  if (error instanceof LoginError)
    return hold(`${relay} refused the login (${words})`, loginAdvice(settings), COOL_OFF);
  if (error instanceof TokenError) {
    return error.refused
      ? hold(`the OAuth token server refused the login (${words})`, loginAdvice(settings), COOL_OFF)
      : hold(`the OAuth token server is unavailable (${words})`, `Check SMTP_OAUTH_TOKEN_URL in ${settings.envFile}`);
  }
  const tlsFailed = Object(error).code === "ETLS" || /certificate|TLS/.test(words);
  return tlsFailed
    ? hold(
        `cannot make a secure connection to ${relay} (${words})`,
        `Check SMTP_HOST, SMTP_PORT and SMTP_TLS in ${settings.envFile}. A private certificate authority goes in SMTP_CA_FILE.`,
      )
    : hold(
        `cannot connect to ${relay} (${words})`,
        `The next run tries again. If this lasts, check SMTP_HOST, SMTP_PORT and SMTP_TLS in ${settings.envFile}`,
      );
}

/** What it means that the relay cannot carry the sender's address. */
export function judgeUnsendable(from: Mailbox, settings: MailSettings): Verdict {
  return isDefaultSender(from, settings) ? senderHold(NO_UTF8, from, settings) : unreachable(from, settings);
}

const NO_UTF8 = "it lacks SMTPUTF8, so it takes only ASCII before the @";

export function unreachable({ address }: Mailbox, settings: MailSettings): Failed {
  return { kind: "failed", reason: `${relayName(settings)} cannot carry the address ${address} (${NO_UTF8})` };
}

function judgeBreak({ cause, bodySent }: Disconnection, relay: string, quote: Circumstances["quote"]): Retry {
  const what = bodySent
    ? `may have been delivered: ${relay} was sent the whole message and did not reply`
    : `the connection to ${relay} broke before the message was sent`;
  return { kind: "retry", reason: `${what} (${quote(cause)})` };
}

function isDefaultSender(from: Mailbox, settings: MailSettings): boolean {
  return [settings.from, settings.bounceTo].some((usual) => usual && mailboxKey(from) === mailboxKey(usual));
}

function senderHold(words: string, from: Mailbox, settings: MailSettings): Hold {
  return jobHold(
    `${relayName(settings)} refused the sender ${from.address} (${words})`,
    `Verify that address with the provider, or change ${from === settings.bounceTo ? "SMTP_BOUNCE_TO" : "SMTP_FROM"} in ${settings.envFile}`,
  );
}

function loginAdvice({ login, envFile }: MailSettings): string {
  const secret = login && "tokenUrl" in login ? "the SMTP_OAUTH_ settings" : "SMTP_PASS";
  return `${login ? "Check" : "Set"} SMTP_USER and ${secret} in ${envFile}`;
}

function relayingAdvice(settings: MailSettings): string {
  return `The relay must trust this host or its login. ${loginAdvice(settings)}`;
}

function hold(reason: string, advice: string, coolOff?: number): Hold {
  return { kind: "hold", cause: "unavailable", scope: "task", reason, advice, coolOff };
}

function jobHold(reason: string, advice: string): Hold {
  return { ...hold(reason, advice), scope: "job" };
}
