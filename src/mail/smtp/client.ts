import { messageOf } from "../../model/errors.js";
import { megabytes } from "../../model/limits.js";
import {
  type Circumstances,
  judgeFailure,
  judgeNoConnection,
  judgeUnsendable,
  unreachable,
  type Verdict,
} from "../delivery/judge.js";
import { RecentHolds } from "../delivery/recent-holds.js";
import type { RecipientResults } from "../delivery/recipient-results.js";
import { redact } from "../delivery/redact.js";
import { type Subject, subjectOf } from "../delivery/replies.js";
import { type Mailbox, needsUtf8 } from "../message/address.js";
import { compose } from "../message/compose.js";
import type { Mail } from "../message/mail.js";
import { relayName } from "../settings.js";
import { LoginError, type SmtpAccount } from "./account.js";
import type { SendResult, SmtpConnection, SmtpFailure } from "./connection.js";
import { TokenError } from "./oauth.js";
import { Pool } from "./pool.js";

/** One attempt at one job. */
export interface Delivery {
  readonly mail: Mail;
  /** The envelope sender. The From header is `mail.from`. */
  readonly from: Mailbox;
  readonly tally: RecipientResults;
  readonly signal: AbortSignal;
}

/** How much of the encoded message a reply is compared with. The text parts come first. */
const QUOTABLE_BYTES = 64 * 1024;

/** Carries mail to one relay, over connections that it keeps until it is closed. */
export class SmtpClient {
  readonly account: SmtpAccount;
  readonly #pool: Pool;
  readonly #recentHolds = new RecentHolds();

  constructor(account: SmtpAccount) {
    this.account = account;
    this.#pool = new Pool(
      (signal) => account.connect(signal),
      (error) => !(error instanceof LoginError || error instanceof TokenError),
    );
  }

  /** Leaves every recipient in the tally either served or with a verdict. */
  async deliver(delivery: Delivery): Promise<void> {
    const { from, tally, signal } = delivery;
    for (const recipient of tally.open) {
      const hold = this.#recentHolds.find(from, recipient);
      if (hold) tally.rule(recipient, hold);
    }
    while (tally.open.length > 0) {
      let connection: SmtpConnection;
      try {
        connection = await this.#pool.borrow(signal);
      } catch (error) {
        return tally.ruleOpen(this.#judgeWait(error));
      }
      let keep = true;
      try {
        keep = await this.#transact(connection, delivery);
      } finally {
        if (keep) this.#pool.giveBack(connection);
        else await this.#pool.retire(connection);
      }
    }
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  circumstances(bodies: readonly string[] = [], messageId = ""): Circumstances {
    const { account } = this;
    // One reply may stand for a thousand recipients.
    const quoted = new Map<string, string>();
    const quote = (words: string): string => {
      const safe = quoted.get(words) ?? redact(words, [...account.secrets, ...bodies], messageId.slice(1, -1));
      quoted.set(words, safe);
      return safe;
    };
    return { settings: account.settings, quote };
  }

  #judgeWait(error: unknown): Verdict {
    const hold = judgeNoConnection(error, this.circumstances());
    // With connections open the relay is working, and this job only ran out of time in the line for one.
    if (this.#pool.size === 0) return hold;
    return { ...hold, scope: "job", reason: `no connection to the relay came free (${messageOf(error)})` };
  }

  /** Sends the message once. False means that the connection was at fault, and the message must go on another. */
  async #transact(connection: SmtpConnection, delivery: Delivery): Promise<boolean> {
    const { from, tally, signal } = delivery;
    const message = await this.#prepare(connection, delivery);
    if (!message) return true;
    const hadCompany = this.#pool.size > 1;
    const addresses = tally.open.map(({ smtpAddress }) => smtpAddress);
    const exchange = await connection.send(from.smtpAddress, addresses, message, signal);
    if (exchange.stale) return false;
    if ((hadCompany || this.#pool.size > 1) && saysTooManyConnections(exchange, from)) {
      this.#pool.shrink();
      return false;
    }
    this.#record(exchange, delivery, message);
    return true;
  }

  /** The message for this relay, or nothing if it can take it for nobody. */
  async #prepare(
    { utf8, largestMessage }: SmtpConnection,
    { mail, from, tally }: Delivery,
  ): Promise<Buffer | undefined> {
    const { settings, sign } = this.account;
    if (!utf8) {
      for (const sender of [from, mail.from ?? from].filter(needsUtf8))
        tally.ruleOpen(judgeUnsendable(sender, settings));
      for (const recipient of tally.open.filter(needsUtf8)) tally.rule(recipient, unreachable(recipient, settings));
      if (tally.open.length === 0) return undefined;
    }
    const unsigned = await compose(mail, mail.from ?? from, tally.identity, utf8);
    const message = sign ? await sign(unsigned) : unsigned;
    if (message.length <= largestMessage) return message;
    const sizes = `${megabytes(message.length)} once encoded, and ${relayName(settings)} takes ${megabytes(largestMessage)}`;
    tally.ruleOpen({ kind: "failed", reason: `the message is too large: it is ${sizes}` });
    return undefined;
  }

  #record({ failures, receipt }: SendResult, { mail, from, tally }: Delivery, message: Buffer): void {
    const encodedBody = message.toString("latin1", message.indexOf("\r\n\r\n"), QUOTABLE_BYTES);
    const beforeBody = this.circumstances();
    const afterBody = this.circumstances([mail.message ?? "", mail.text ?? "", encodedBody], tally.identity.messageId);
    const cutOff = cutOffAfterRefusals(failures, from);
    for (const recipient of tally.open) {
      const failure = failures.get(recipient.smtpAddress);
      if (!failure) {
        tally.deliver(recipient);
        this.#recentHolds.noteDelivery(from, recipient);
        continue;
      }
      if (cutOff.has(failure)) continue;
      const subject = subjectIn(failure, from);
      // The relay takes only so many recipients at a time. The rest stay open, and go in the next message.
      if (subject === "batch" && receipt !== undefined) continue;
      // Until it has seen the body the relay cannot be quoting it, and the address that it names should stay legible.
      const circumstances = failure.stage === "sender" || failure.stage === "recipient" ? beforeBody : afterBody;
      const verdict = judgeFailure(failure, from, recipient, circumstances);
      tally.rule(recipient, verdict);
      if (failure.stage !== "broken") tally.reply = circumstances.quote(failure.reply);
      // Mail that was refused before comes first on every run, so counting it would keep the rest from being asked.
      if (verdict.kind === "hold" && verdict.scope === "job" && subject !== "access" && !tally.wasSuspect) {
        this.#recentHolds.note(verdict, tally.identity.messageId, from, subject === "sender" ? undefined : recipient);
      }
    }
    if (receipt !== undefined) tally.reply = afterBody.quote(receipt);
  }
}

/** Some relays let a connection in, and object to it only when it brings a message. */
function saysTooManyConnections({ failures, receipt }: SendResult, from: Mailbox): boolean {
  if (receipt !== undefined) return false;
  return [...failures.values()].every((failure) => ["connections", "service"].includes(subjectIn(failure, from) ?? ""));
}

/**
 * Relays hang up on a client after too many refused recipients. Those whom that cut off go on a new connection, without
 * the refused, so each round is shorter than the last.
 */
function cutOffAfterRefusals(failures: SendResult["failures"], from: Mailbox): Set<SmtpFailure> {
  const all = [...failures.values()];
  const isHangUp = (failure: SmtpFailure): boolean => subjectIn(failure, from) === "service";
  const cutOff = all.filter((failure) => (failure.stage === "broken" ? !failure.bodySent : isHangUp(failure)));
  const wereRefusals = all.some((failure) => failure.stage === "recipient" && !isHangUp(failure));
  return new Set(wereRefusals && all.some(isHangUp) ? cutOff : []);
}

function subjectIn(failure: SmtpFailure, from: Mailbox): Subject | undefined {
  return failure.stage === "broken" ? undefined : subjectOf(failure, from.smtpAddress);
}
