// A message cannot be changed, so a job is updated by sending a copy and then deleting the message. A message is only
// ever deleted after its job is safe elsewhere: a crash in between repeats a job, and never loses one.

import { isSerializedPhp } from "../../codec/laravel.js";
import { decodeBytes } from "../../codec/payload.js";
import { CLOCK_TOLERANCE, hasMisdatedBackoff } from "../../model/clock.js";
import type { Claim, Drained, Settlement } from "../../model/driver.js";
import type { Receipt } from "../../model/history.js";
import { dueAt, type JobRecord, MAX_HOLD_WAIT_MS, withLostAttempt } from "../../model/job.js";
import { DAY } from "../../util/duration.js";
import { groupBy } from "../../util/group.js";
import type { Broker, BrokerMessage, Outgoing } from "./broker.js";
import type { BrokerLedger } from "./ledger.js";
import { type BrokerSender, freedKey, keptKey } from "./sender.js";

export interface MessageLease {
  readonly message: BrokerMessage;
  /** How far settling has come, so that a second try after an error repeats nothing. */
  stage: "held" | "stored" | "recorded" | "deleted" | "over";
}

type MessageSettlement = Settlement<MessageLease>;

/** The jobs that the broker itself holds. */
export class Messages {
  readonly #broker: Broker;
  readonly #ledger: BrokerLedger;
  readonly #sender: BrokerSender;

  constructor(broker: Broker, ledger: BrokerLedger, sender: BrokerSender) {
    this.#broker = broker;
    this.#ledger = ledger;
    this.#sender = sender;
  }

  /** Claims those of the messages that are to run now, and puts the others back in the queue. */
  async claimDue(messages: readonly BrokerMessage[]): Promise<Claim<MessageLease>[]> {
    const claims: Claim<MessageLease>[] = [];
    const resent: MessageSettlement[] = [];
    for (const message of messages) {
      const claim = claimOf(message);
      const unclaimed = { ...claim.job, attempts: claim.job.attempts - 1 };
      const job = lostAttemptsOf(message, unclaimed) > 0 ? withLostAttempt(unclaimed, Date.now()) : unclaimed;
      const wait = waitLeft(job, Date.now());
      // The copy of a redelivered message carries the attempts that were lost, and goes behind the jobs already due.
      const needsCopy = message.deliveries > 1;
      if (job.failedAt !== undefined || isSerializedPhp(job) || (!needsCopy && wait <= 0)) claims.push(claim);
      else if (needsCopy || !(await this.#broker.hide?.(message, wait))) resent.push({ claim, action: "retry", job });
    }
    await this.settle(resent);
    return claims;
  }

  async drain(queue: string, limit: number): Promise<Drained<MessageLease>[]> {
    let messages = await this.#broker.receive(queue, limit, false);
    if (messages.length === 0) messages = await this.#broker.receive(queue, limit, true);
    if (messages.length === 0) messages = (await this.#broker.peekDelayed?.(queue)) ?? [];
    return messages.map((message) => {
      // An earlier delivery may have been to a move that was killed, which does not count as an attempt at the job.
      const job = jobOf(message);
      const availableAt = dueAt(job) === 0 ? message.dueAt : job.availableAt;
      return {
        job: { ...job, availableAt },
        lease: { message, stage: "held" },
        spot: message.id,
        blocksUntil: message.dueAt,
      };
    });
  }

  async extend(leases: readonly MessageLease[]): Promise<boolean[]> {
    const open = leases.filter(({ stage }) => stage !== "deleted" && stage !== "over");
    const renewed = await this.#broker.renew(open.map(({ message }) => message));
    const held = new Set(open.filter((_, index) => renewed[index]));
    return leases.map((lease) => held.has(lease));
  }

  async settle(settlements: readonly MessageSettlement[]): Promise<boolean[]> {
    const leases = settlements.map(({ claim }) => claim.lease);
    const held = await this.extend(leases);
    const at = (stage: MessageLease["stage"]): MessageSettlement[] =>
      settlements.filter(({ claim }, index) => held[index] && claim.lease.stage === stage);
    await this.#store(at("held"));
    // A job that was stored is settled even if its lease has gone since, so its receipt is due either way.
    const stored = settlements.filter(({ claim }) => claim.lease.stage === "stored");
    await this.#ledger.record(stored.flatMap(receiptsFor));
    advance(stored, "recorded");
    await this.#broker.delete(at("recorded").map(({ claim }) => claim.lease.message));
    const results = leases.map(({ stage }) => stage === "recorded" || stage === "deleted");
    advance(settlements, "over");
    return results;
  }

  /** Puts each job where it belongs from now on. */
  async #store(settlements: readonly MessageSettlement[]): Promise<void> {
    for (const [queue, group] of groupBy(settlements, ({ claim }) => claim.lease.message.queue)) {
      const copies: (Outgoing & { lease: MessageLease })[] = [];
      let limit: number | undefined;
      for (const { action, job, claim } of group) {
        const { lease } = claim;
        const replaces = lease.message;
        // Laravel counts every delivery as an attempt, so its jobs get a fresh message instead.
        const canStay = !isSerializedPhp(job) || lease.message.dueAt !== undefined;
        if (action === "return" && this.#broker.release && canStay) {
          await this.#broker.release(lease.message);
          lease.stage = "deleted";
        } else if (action === "return" && isSerializedPhp(job) && (await this.#broker.hide?.(lease.message, 0))) {
          // In a FIFO queue a copy would go behind the rest of its group, and the app relies on that order.
          lease.stage = "deleted";
        } else if (action === "return") {
          copies.push({ body: replaces.body.toString(), wait: 0, inPlace: true, replaces, lease });
        } else if (action === "finish") {
          lease.stage = "stored";
        } else {
          if (action !== "fail") limit ??= await this.#broker.sizeLimit(queue);
          const copy = action === "fail" ? undefined : this.#sender.messageFor(job, limit ?? 0);
          if (copy) copies.push({ ...copy, replaces, lease });
          else {
            await this.#ledger.adopt(job);
            lease.stage = "stored";
          }
        }
      }
      await this.#broker.send(queue, copies, ({ lease }) => (lease.stage = "stored"));
    }
  }
}

/**
 * A broker counts a delay from when it was sent, so a `retryAt` from a fast clock is no reason to hide the job again.
 * Nor is a wait for a hold or a rate limit that is longer than any real one. If it was real, the job is put back again.
 */
function waitLeft(job: JobRecord, now: number): number {
  const { postponed, attempts } = job;
  const wasPutBack = postponed !== undefined || attempts === 0;
  const longest = postponed?.cause === "hold" || postponed?.cause === "rateLimit" ? MAX_HOLD_WAIT_MS : DAY;
  const isMisdated = hasMisdatedBackoff(job, now) || (wasPutBack && dueAt(job) > now + longest + CLOCK_TOLERANCE);
  return (isMisdated ? (job.availableAt ?? 0) : dueAt(job)) - now;
}

function jobOf(message: BrokerMessage): JobRecord {
  return decodeBytes(message.body, { id: message.id, queue: message.queue, createdAt: message.sentAt });
}

function claimOf(message: BrokerMessage): Claim<MessageLease> {
  const job = jobOf(message);
  const attempts = job.attempts + lostAttemptsOf(message, job) + 1;
  return { job: { ...job, attempts }, lease: { message, stage: "held" } };
}

/** Deliveries that began before the job was due only hid it again. */
function lostAttemptsOf({ firstDeliveredAt, deliveries }: BrokerMessage, job: JobRecord): number {
  return firstDeliveredAt !== undefined && firstDeliveredAt < dueAt(job) ? 0 : deliveries - 1;
}

function receiptsFor({ action, job, receipt }: MessageSettlement): Receipt[] {
  const isResent = action === "retry" || action === "hold";
  const key = receipt?.key ?? (action === "finish" ? freedKey(job) : isResent ? keptKey(job) : undefined);
  return receipt?.history || key ? [{ history: receipt?.history, key }] : [];
}

function advance(settlements: readonly MessageSettlement[], stage: MessageLease["stage"]): void {
  for (const { claim } of settlements) claim.lease.stage = stage;
}
