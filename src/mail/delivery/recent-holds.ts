import type { Hold } from "../../model/task.js";
import { SECOND } from "../../util/duration.js";
import { domainOf, type Mailbox } from "../message/address.js";
import type { MailHold } from "./judge.js";

/** A few mails in a row, since a relay may refuse one address and take its neighbour. */
const CONVINCING = 5;
const LIFETIME = 30 * SECOND;
/** A gap this long between two mails ends a pass through the queue. A watching run's next probe must reach the relay. */
export const END_OF_PASS = 1.5 * SECOND;

interface Streak {
  readonly hold: Hold;
  readonly mails: Set<string>;
  readonly notedAt: number;
  usedAt: number;
}

/**
 * Remembers that the relay refuses a sender, or mail from it to a domain, so that a long queue of such mail is held
 * without asking the relay about each.
 */
export class RecentHolds {
  readonly #streaks = new Map<string, Streak>();

  find(from: Mailbox, to: Mailbox): Hold | undefined {
    const now = performance.now();
    for (const key of [keyOf(from), keyOf(from, to)]) {
      const streak = this.#streaks.get(key);
      if (!streak || streak.mails.size < CONVINCING) continue;
      if (now > streak.notedAt + LIFETIME || now > streak.usedAt + END_OF_PASS) continue;
      streak.usedAt = now;
      return streak.hold;
    }
    return undefined;
  }

  /** Without `to`, it is the sender that was refused. A mail that is held unasked is no suspect. */
  note({ suspect: _, ...hold }: MailHold, messageId: string, from: Mailbox, to?: Mailbox): void {
    const key = keyOf(from, to);
    const mails = this.#streaks.get(key)?.mails ?? new Set<string>();
    if (mails.size < CONVINCING) mails.add(messageId);
    this.#streaks.set(key, { hold, mails, notedAt: performance.now(), usedAt: performance.now() });
  }

  noteDelivery(from: Mailbox, to: Mailbox): void {
    this.#streaks.delete(keyOf(from));
    this.#streaks.delete(keyOf(from, to));
  }
}

function keyOf(from: Mailbox, to?: Mailbox): string {
  return to ? `${from.smtpAddress} ${domainOf(to)}` : from.smtpAddress;
}
