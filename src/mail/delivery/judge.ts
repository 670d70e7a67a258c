// Says what one result means for one recipient, by the table of docs/mail-refusals.md.
import { isJobqError, messageOf } from "../../model/errors.js";
import { megabytes } from "../../model/limits.js";
import {
  type Refusal as Counted,
  type Deferred,
  type Hold,
  type NeedsSetting,
  type Outcome,
  type Retry,
  settingsHold,
} from "../../model/task.js";
import { MINUTE, SECOND } from "../../util/duration.js";
import { domainOf, type Mailbox, mailboxKey, needsUtf8 } from "../message/address.js";
import { type MailSettings, missingSender, relayName } from "../settings.js";
import { LoginError } from "../smtp/account.js";
import type { RecipientResult } from "../smtp/client.js";
import { causeOf, type Disconnection, type Refusal, replyIn } from "../smtp/connection.js";
import { TokenError } from "../smtp/oauth.js";
import { categoryOf, isPermanent } from "../smtp/replies.js";
import {
  type Explanation,
  explainAccountFault,
  explainNoConnection,
  loginAdvice,
  REPEATED_ADVICE,
  senderAdvice,
} from "./advice.js";

export type Judgement = Exclude<Outcome, { kind: "done" }>;

export interface RelayContext {
  readonly settings: MailSettings;
  /** Whether the relay has accepted any mail in this run. */
  readonly hasDelivered: boolean;
  /** Makes a server's words fit for a log. */
  quote(words: string): string;
}

export interface ReplyContext extends RelayContext {
  /** The envelope sender. */
  readonly sender: Mailbox;
  /** The address in the From header. */
  readonly author: Mailbox;
  /** The attempt timed out or was killed, so it was jobq that hung up. */
  readonly wasAborted: boolean;
}

/** Providers lock an account that keeps failing to log in. */
const REST_AFTER_LOGIN_MS = 15 * MINUTE;
/** The code with which a relay says that it is hanging up. */
const HANG_UP = 421;
const NO_UTF8 = "it lacks SMTPUTF8, so it takes only ASCII before the @";

export function judge(
  result: Exclude<RecipientResult, { stage: "accepted" }>,
  to: Mailbox,
  context: ReplyContext,
): Judgement {
  const relay = relayName(context.settings);
  switch (result.stage) {
    case "connecting":
      if (!result.othersAreOpen) return judgeNoConnection(result.error, context);
      return { kind: "retry", reason: `no connection to the relay came free (${messageOf(result.error)})` };
    case "needsUtf8": {
      const mailbox = result.whose === "recipient" ? to : ([context.sender, context.author].find(needsUtf8) ?? to);
      const reason = `${relay} cannot carry the address ${mailbox.address} (${NO_UTF8})`;
      const isSetting = result.whose === "sender" && isDefaultSender(mailbox, context.settings);
      return isSetting
        ? { kind: "needsSetting", reason, advice: senderAdvice(context.settings) }
        : { kind: "failed", reason };
    }
    case "tooLarge": {
      const sizes = `${megabytes(result.bytes)} once encoded, and ${relay} takes ${megabytes(result.limit)}`;
      return { kind: "failed", reason: `the message is too large: it is ${sizes}` };
    }
    case "broken":
      return judgeDisconnection(result, context);
    default:
      return judgeRefusal(result, to, context);
  }
}

export function judgeNoConnection(error: unknown, context: RelayContext): Hold {
  const reply = error instanceof LoginError ? error.message : replyIn(error);
  const explanation = explainNoConnection(error, context.quote(reply ?? causeOf(error)), context.settings);
  const hold = { kind: "hold", cause: "unavailable", ...explanation } as const;
  if (error instanceof TokenError && !error.refused) return { ...hold, firstRest: SECOND, mayPassSoon: true };
  if (error instanceof TokenError || error instanceof LoginError) return { ...hold, firstRest: REST_AFTER_LOGIN_MS };
  // A connection that nobody answers costs the relay nothing, so every run tries.
  return reply === undefined ? hold : { ...hold, firstRest: SECOND, mayPassSoon: context.hasDelivered };
}

/** For an attempt that ends before the relay is asked: bad data fails the mail, and a bad setting holds it. */
export function judgeError(error: unknown): Judgement {
  if (isJobqError(error, "BAD_INPUT")) return { kind: "failed", reason: error.message };
  if (isJobqError(error, "SETTINGS")) return settingsHold(error);
  throw error;
}

/** Only mail that relies on SMTP_FROM waits; mail with a sender of its own still goes. */
export function needsSender(settings: Pick<MailSettings, "envFile">): NeedsSetting {
  const { message, advice = "" } = missingSender(settings);
  return { kind: "needsSetting", reason: message, advice };
}

function judgeRefusal(refusal: Refusal, to: Mailbox, context: ReplyContext): Judgement {
  const { stage, reply } = refusal;
  const { settings } = context;
  const words = context.quote(reply);
  const relay = relayName(settings);
  const code = Number.parseInt(reply, 10) || HANG_UP;
  const sender = stage === "message" ? context.author : context.sender;
  const category = categoryOf(refusal, sender.smtpAddress);

  const accountFault = explainAccountFault(category, words, settings);
  if (accountFault) return deferred(code, "account", accountFault);
  if (category === "relaying") {
    const advice = `The relay must trust this host or its login. ${loginAdvice(settings)}`;
    return deferred(code, "unknown", { reason: `${relay} will not relay to ${domainOf(to)} (${words})`, advice });
  }
  const what =
    category === "sender" ? `the sender ${sender.address}` : stage === "recipient" ? to.address : "the message";
  const reason = `${relay} ${isPermanent(reply) ? "refused" : "deferred"} ${what} (${words})`;
  const advice = category === "sender" && isDefaultSender(sender, settings) ? senderAdvice(settings) : REPEATED_ADVICE;
  if (category !== "recipient" && category !== "size") return deferred(code, "unknown", { reason, advice });
  if (isPermanent(reply)) return { kind: "failed", reason };
  return { kind: "retry", reason, refusal: { about: "recipient", reason, advice } };
}

function judgeDisconnection({ cause, bodySent }: Disconnection, context: ReplyContext): Retry | Deferred {
  const relay = relayName(context.settings);
  const words = context.quote(cause);
  if (bodySent) {
    const reason = `may have been delivered: ${relay} was sent the whole message and did not reply (${words})`;
    return { kind: "retry", reason };
  }
  const reason = `the connection to ${relay} broke before the message was sent (${words})`;
  if (context.wasAborted) return { kind: "retry", reason };
  return deferred(HANG_UP, "unknown", { reason, advice: "A later run tries again." });
}

function deferred(code: number, about: Counted["about"], explanation: Explanation): Deferred {
  return { kind: "deferred", code, reason: explanation.reason, refusal: { about, ...explanation } };
}

function isDefaultSender(mailbox: Mailbox, { from, bounceTo }: MailSettings): boolean {
  return [from, bounceTo].some((setting) => setting && mailboxKey(setting) === mailboxKey(mailbox));
}
