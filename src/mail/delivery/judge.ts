// Says what one result means for one recipient. A fault of the relay or the account is a hold, which uses no attempt.
// Where a refusal could be either side's fault, the mail is blamed, and the worker is told what it means if it repeats.
import { messageOf } from "../../model/errors.js";
import { megabytes } from "../../model/limits.js";
import type { Failed, Hold, Retry } from "../../model/task.js";
import { MINUTE, SECOND } from "../../util/duration.js";
import { shortHash } from "../../util/hash.js";
import { domainOf, type Mailbox, mailboxKey, needsUtf8 } from "../message/address.js";
import { type MailSettings, missingSender, relayName } from "../settings.js";
import { LoginError } from "../smtp/account.js";
import type { RecipientResult } from "../smtp/client.js";
import { causeOf, type Disconnection, type Refusal, replyIn } from "../smtp/connection.js";
import { TokenError } from "../smtp/oauth.js";
import { categoryOf, gistOf, isHangUp, isPermanent } from "../smtp/replies.js";
import {
  type Explanation,
  explainAccountFault,
  explainNoConnection,
  loginAdvice,
  REPEATED_ADVICE,
  senderAdvice,
} from "./advice.js";
import type { MailTrait } from "./traits.js";

export type Judgement = Hold | Retry | Failed;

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
  readonly subject?: string;
}

/** Providers lock an account that keeps failing to log in. */
const AFTER_REFUSED_LOGIN = 15 * MINUTE;
/** The reply codes that stand in for faults which come with no SMTP reply. */
const TEMPORARY = "451";
const HANG_UP = "421";
/** A working relay may call addresses dead in words that jobq does not know. The others in a list must not wait for that. */
const NEXT_ADDRESSES_TRIED = 8;
const NO_UTF8 = "it lacks SMTPUTF8, so it takes only ASCII before the @";

/** What the relay has seen of a mail at each stage. */
const TRAITS_SEEN: Record<Refusal["stage"], MailTrait[]> = {
  sender: ["sender"],
  recipient: ["sender", "domain", "queue"],
  message: ["sender", "domain", "queue", "subject"],
};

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
        ? senderSettingHold({ reason, advice: senderAdvice(context.settings) })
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
  if (error instanceof TokenError && !error.refused) return holdAfter(TEMPORARY, explanation, context);
  if (error instanceof TokenError || (error instanceof LoginError && isPermanent(error.message))) {
    return { kind: "hold", cause: "unavailable", ...explanation, firstWait: AFTER_REFUSED_LOGIN };
  }
  // A connection that nobody answers costs the relay nothing, so every run tries.
  if (reply === undefined) return { kind: "hold", cause: "unavailable", ...explanation };
  return holdAfter(reply, explanation, context, !(error instanceof LoginError));
}

/** Only mail that relies on SMTP_FROM waits; mail with a sender of its own still goes. */
export function noSenderHold(settings: Pick<MailSettings, "envFile">): Hold {
  const { message, advice = "" } = missingSender(settings);
  return { ...senderSettingHold({ reason: message, advice }), cause: "settings" };
}

function judgeRefusal(refusal: Refusal, to: Mailbox, context: ReplyContext): Judgement {
  const { stage, reply } = refusal;
  const { settings } = context;
  const words = context.quote(reply);
  const relay = relayName(settings);
  // The relay gave up on this one message, as if the connection had broken.
  if (stage === "message" && /^421 .*time(d )?out/i.test(reply)) {
    return { kind: "retry", reason: `${relay} deferred the message (${words})` };
  }
  const sender = stage === "message" ? context.author : context.sender;
  const category = categoryOf(refusal, sender.smtpAddress);
  const mayBeDeadAddress = stage === "recipient" && isPermanent(reply) && context.hasDelivered;
  const holdAlike = (explanation: Explanation, traits = TRAITS_SEEN[stage]): Hold => ({
    ...holdAfter(reply, explanation, context),
    // After a hang-up every try costs a login, so only mail in another queue is worth one.
    refusal: {
      signature: shortHash(`${stage} ${gistOf(reply, stage === "message" ? context.subject : "")}`),
      traits: isHangUp(reply) ? ["queue"] : traits,
      quickProbes: mayBeDeadAddress ? NEXT_ADDRESSES_TRIED : 0,
    },
  });

  const accountFault = explainAccountFault(category, words, settings);
  // A relay may hang up, or demand a login, for some recipients or messages alone.
  const mayBeProvoked = stage !== "sender" && (category === "service" || category === "login");
  if (accountFault) return mayBeProvoked ? holdAlike(accountFault) : holdAfter(reply, accountFault, context);
  if (category === "relaying") {
    const advice = `The relay must trust this host or its login. ${loginAdvice(settings)}`;
    return holdAlike({ reason: `${relay} will not relay to ${domainOf(to)} (${words})`, advice });
  }

  const what =
    category === "sender" ? `the sender ${sender.address}` : stage === "recipient" ? to.address : "the message";
  const reason = `${relay} ${isPermanent(reply) ? "refused" : "deferred"} ${what} (${words})`;
  const blamed = { kind: isPermanent(reply) ? "failed" : "retry", reason } as const;
  if (category === "recipient" || category === "size") return blamed;
  if (category !== "sender") return { ...blamed, ifRepeated: holdAlike({ reason, advice: REPEATED_ADVICE }) };
  const isSetting = isDefaultSender(sender, settings);
  const hold = holdAlike({ reason, advice: isSetting ? senderAdvice(settings) : REPEATED_ADVICE }, ["sender"]);
  return isSetting ? hold : { ...blamed, ifRepeated: hold };
}

function judgeDisconnection({ cause, bodySent }: Disconnection, context: ReplyContext): Retry {
  const relay = relayName(context.settings);
  const words = context.quote(cause);
  if (bodySent) {
    const reason = `may have been delivered: ${relay} was sent the whole message and did not reply (${words})`;
    return { kind: "retry", reason };
  }
  const reason = `the connection to ${relay} broke before the message was sent (${words})`;
  const hold = holdAfter(HANG_UP, { reason, advice: "A later run tries again." }, context);
  return { kind: "retry", reason, ifRepeated: { ...hold, refusal: { signature: "broken", traits: ["queue"] } } };
}

/**
 * A hold that a reply has caused. The run stays for the first probes in case it is a passing throttle: longer after a
 * reply that says it is temporary, and twice as long if the relay has been taking mail.
 */
function holdAfter(
  reply: string,
  explanation: Explanation,
  { hasDelivered }: RelayContext,
  hungUp = isHangUp(reply),
): Hold {
  const usualStay = (isPermanent(reply) ? 2 : 4) * SECOND;
  const stay = hasDelivered ? 2 * usualStay : hungUp ? 0 : usualStay;
  return { kind: "hold", cause: "unavailable", ...explanation, firstWait: SECOND, stay, hungUp };
}

function senderSettingHold(explanation: Explanation): Hold {
  const refusal = { signature: "sender", traits: ["sender"] };
  return { kind: "hold", cause: "unavailable", ...explanation, firstWait: SECOND, refusal };
}

function isDefaultSender(mailbox: Mailbox, { from, bounceTo }: MailSettings): boolean {
  return [from, bounceTo].some((setting) => setting && mailboxKey(setting) === mailboxKey(mailbox));
}
