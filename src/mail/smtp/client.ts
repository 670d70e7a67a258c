import { messageOf } from "../../model/errors.js";
import { megabytes } from "../../model/limits.js";
import {
  type Circumstances,
  judgeNoConnection,
  judgeSetback,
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
import { type Account, LoginError } from "./account.js";
import type { Connection, Exchange, Setback } from "./connection.js";
import { TokenError } from "./oauth.js";
import { Pool } from "./pool.js";

/** One attempt at one job. */
export interface Delivery {
  readonly mail: Mail;
  readonly from: Mailbox;
  readonly tally: RecipientResults;
  readonly signal: AbortSignal;
}

/** How much of the encoded message a reply is compared with. The text parts come first. */
const QUOTABLE_BYTES = 64 * 1024;

/** Carries mail to one relay, over connections that it keeps until it is closed. */
export class SmtpClient {
  readonly account: Account;
  readonly #pool: Pool;
  readonly #recentHolds = new RecentHolds();

  constructor(account: Account) {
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
      let connection: Connection;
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
  async #transact(connection: Connection, delivery: Delivery): Promise<boolean> {
    const { from, tally, signal } = delivery;
    const message = await this.#prepare(connection, delivery);
    if (!message) return true;
    const hadCompany = this.#pool.size > 1;
    const routes = tally.open.map(({ route }) => route);
    const exchange = await connection.send(from.route, routes, message, signal);
    if (exchange.stale) return false;
    if ((hadCompany || this.#pool.size > 1) && saysTooManyConnections(exchange, from)) {
      this.#pool.shrink();
      return false;
    }
    this.#record(exchange, delivery, message);
    return true;
  }

  /** The message for this relay, or nothing if it can take it for nobody. */
  async #prepare({ utf8, largestMessage }: Connection, { mail, from, tally }: Delivery): Promise<Buffer | undefined> {
    const { settings, sign } = this.account;
    if (!utf8) {
      if (needsUtf8(from)) tally.ruleOpen(judgeUnsendable(from, settings));
      for (const recipient of tally.open.filter(needsUtf8)) tally.rule(recipient, unreachable(recipient, settings));
      if (tally.open.length === 0) return undefined;
    }
    const unsigned = await compose(mail, from, tally.stamp, utf8);
    const message = sign ? await sign(unsigned) : unsigned;
    if (message.length <= largestMessage) return message;
    const sizes = `${megabytes(message.length)} once encoded, and ${relayName(settings)} takes ${megabytes(largestMessage)}`;
    tally.ruleOpen({ kind: "failed", reason: `the message is too large: it is ${sizes}` });
    return undefined;
  }

  #record({ setbacks, receipt }: Exchange, { mail, from, tally }: Delivery, message: Buffer): void {
    const encodedBody = message.toString("latin1", message.indexOf("\r\n\r\n"), QUOTABLE_BYTES);
    const beforeBody = this.circumstances();
    const afterBody = this.circumstances([mail.message ?? "", mail.text ?? "", encodedBody], tally.stamp.messageId);
    const cutOff = cutOffAfterRefusals(setbacks, from);
    for (const recipient of tally.open) {
      const setback = setbacks.get(recipient.route);
      if (!setback) {
        tally.deliver(recipient);
        this.#recentHolds.noteDelivery(from, recipient);
        continue;
      }
      if (cutOff.has(setback)) continue;
      const subject = subjectIn(setback, from);
      // The relay takes only so many recipients at a time. The rest stay open, and go in the next message.
      if (subject === "batch" && receipt !== undefined) continue;
      // Until it has seen the body the relay cannot be quoting it, and the address that it names should stay legible.
      const circumstances = setback.stage === "sender" || setback.stage === "recipient" ? beforeBody : afterBody;
      const verdict = judgeSetback(setback, from, recipient, circumstances);
      tally.rule(recipient, verdict);
      if (setback.stage !== "broken") tally.reply = circumstances.quote(setback.reply);
      // Mail that was refused before comes first on every run, so counting it would keep the rest from being asked.
      if (verdict.kind === "hold" && verdict.scope === "job" && subject !== "access" && !tally.wasSuspect) {
        this.#recentHolds.note(verdict, tally.stamp.messageId, from, subject === "sender" ? undefined : recipient);
      }
    }
    if (receipt !== undefined) tally.reply = afterBody.quote(receipt);
  }
}

/** Some relays let a connection in, and object to it only when it brings a message. */
function saysTooManyConnections({ setbacks, receipt }: Exchange, from: Mailbox): boolean {
  if (receipt !== undefined) return false;
  return [...setbacks.values()].every((setback) => ["connections", "service"].includes(subjectIn(setback, from) ?? ""));
}

/**
 * Relays hang up on a client after too many refused recipients. Those whom that cut off go on a new connection, without
 * the refused, so each round is shorter than the last.
 */
function cutOffAfterRefusals(setbacks: Exchange["setbacks"], from: Mailbox): Set<Setback> {
  const all = [...setbacks.values()];
  const isHangUp = (setback: Setback): boolean => subjectIn(setback, from) === "service";
  const cutOff = all.filter((setback) => (setback.stage === "broken" ? !setback.bodySent : isHangUp(setback)));
  const wereRefusals = all.some((setback) => setback.stage === "recipient" && !isHangUp(setback));
  return new Set(wereRefusals && all.some(isHangUp) ? cutOff : []);
}

function subjectIn(setback: Setback, from: Mailbox): Subject | undefined {
  return setback.stage === "broken" ? undefined : subjectOf(setback, from.route);
}
