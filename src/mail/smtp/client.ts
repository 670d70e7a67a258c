import { isAscii } from "../../codec/address/mailbox.js";
import { isBulkQueue } from "../../model/job.js";
import type { Attempt } from "../../model/task.js";
import { messageOf } from "../../util/errors.js";
import { TokenError } from "../transport/oauth.js";
import { categoryOf, isHangUp, isTooManyRecipients } from "../transport/replies.js";
import type { Envelope, Message, RecipientResult, Transport } from "../transport/transport.js";
import { LoginError, SmtpAccount } from "./account.js";
import type { SendResult, SmtpConnection, SmtpFailure } from "./connection.js";
import { SmtpPool } from "./pool.js";

/** A message with more recipients than this may have been refused for their number, whatever the reply says. */
const USUAL_GROUP = 50;

/** One message on its way to all its recipients. */
interface Transfer {
  readonly from: string;
  readonly message: Message;
  /** Every connection goes to the same relay, so one rendering serves every group of recipients. */
  bytes?: Buffer;
  readonly results: Map<string, RecipientResult>;
  /** Those who have no result yet. */
  open: readonly string[];
  groupSize: number;
}

/** Carries messages to one relay, over connections that it keeps until it is closed. */
export class SmtpTransport extends SmtpAccount implements Transport {
  readonly #pool = new SmtpPool(
    (signal) => this.connect(signal),
    (error) => !(error instanceof LoginError || error instanceof TokenError),
  );
  #hasDelivered = false;

  /** Uses as many transactions and connections as the relay's limits demand. */
  async send({ from, to }: Envelope, message: Message, { job, signal }: Attempt): Promise<Transfer["results"]> {
    const transfer: Transfer = { from, message, results: new Map(), open: to, groupSize: to.length };
    while (transfer.open.length > 0) {
      let connection: SmtpConnection;
      try {
        connection = await this.#pool.borrow(signal, !isBulkQueue(job.queue));
      } catch (error) {
        conclude(transfer, transfer.open, this.#withoutConnection(error));
        break;
      }
      let isReusable = true;
      try {
        isReusable = await this.#transact(connection, transfer, signal);
      } finally {
        if (isReusable) this.#pool.giveBack(connection);
        else await this.#pool.retire(connection);
      }
    }
    return transfer.results;
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  #withoutConnection(error: unknown): RecipientResult {
    if (this.#pool.size > 0) return { stage: "noFreeConnection", cause: messageOf(error) };
    const result = this.explain(error);
    // A relay that has been taking mail is probably only throttling.
    return result.kind === "refused" && this.#hasDelivered ? { ...result, kind: "temporary" } : result;
  }

  /** Sends the message once. False means that the connection was at fault, and the message must go on another. */
  async #transact(connection: SmtpConnection, transfer: Transfer, signal: AbortSignal): Promise<boolean> {
    const bytes = await this.#renderFor(connection, transfer);
    if (!bytes) return true;
    const hadSeveral = this.#pool.hasSeveral;
    const group = transfer.open.slice(0, transfer.groupSize);
    const sent = await connection.send(transfer.from, group, bytes, signal);
    if (sent.stale) return false;
    if ((hadSeveral || this.#pool.hasSeveral) && saysTooManyConnections(sent, transfer.from)) {
      this.#pool.shrink();
      return false;
    }
    this.#hasDelivered ||= sent.receipt !== undefined;
    record(transfer, group, sent);
    return true;
  }

  /** Undefined if this relay can take the message for nobody. */
  async #renderFor(relay: SmtpConnection, transfer: Transfer): Promise<Buffer | undefined> {
    if (!relay.utf8) {
      const isSenders = transfer.message.needsUtf8 || !isAscii(transfer.from);
      const unreachable = transfer.open.filter((address) => isSenders || !isAscii(address));
      conclude(transfer, unreachable, { stage: "needsUtf8", whose: isSenders ? "sender" : "recipient" });
      if (transfer.open.length === 0) return undefined;
    }
    transfer.bytes ??= await this.sign(await transfer.message.render(relay));
    const { bytes } = transfer;
    if (bytes.length <= relay.maxMessageBytes) return bytes;
    conclude(transfer, transfer.open, { stage: "tooLarge", bytes: bytes.length, limit: relay.maxMessageBytes });
    return undefined;
  }
}

/** Records one transaction. Whoever was left out only because of a limit of the relay stays open for the next. */
function record(transfer: Transfer, group: readonly string[], { failures, receipt }: SendResult): void {
  const ofMessage = [...failures.values()].find(({ stage }) => stage === "message" || stage === "sender");
  const blamesRecipient = ofMessage?.stage === "message" && categoryOf(ofMessage, transfer.from) === "recipient";
  const smaller = ofMessage && smallerGroup(ofMessage, group.length, blamesRecipient);
  const isOverLimit = (failure: SmtpFailure): boolean =>
    failure.stage === "recipient" && receipt !== undefined && isTooManyRecipients(failure);
  const overLimit = [...failures.values()].filter(isOverLimit).length;
  if (smaller || overLimit > 0) transfer.groupSize = smaller ?? group.length - overLimit;
  const cutOff = cutOffAfterRefusals(failures);
  for (const address of group) {
    const failure = failures.get(address);
    const goesAgain = failure && (isOverLimit(failure) || cutOff.has(failure) || (smaller && failure === ofMessage));
    if (!goesAgain) transfer.results.set(address, failure ?? { stage: "accepted", reply: receipt ?? "" });
  }
  transfer.open = transfer.open.filter((address) => !transfer.results.has(address));
  // The groups that were not asked yet would only draw the same refusal.
  if (ofMessage && !smaller && !blamesRecipient && !cutOff.has(ofMessage)) conclude(transfer, transfer.open, ofMessage);
}

function conclude(transfer: Transfer, addresses: readonly string[], result: RecipientResult): void {
  for (const address of addresses) transfer.results.set(address, result);
  transfer.open = transfer.open.filter((address) => !transfer.results.has(address));
}

/** Some relays count or check the recipients only once they have the message. Undefined if fewer would not help. */
function smallerGroup(failure: SmtpFailure, size: number, blamesRecipient: boolean): number | undefined {
  if (failure.stage !== "message" || isHangUp(failure.reply)) return undefined;
  if (blamesRecipient) return size > 1 ? 1 : undefined;
  if (size > USUAL_GROUP) return USUAL_GROUP;
  return size > 1 && isTooManyRecipients(failure) ? Math.ceil(size / 2) : undefined;
}

/** Some relays let a connection in, and object to it only when it brings a message. */
function saysTooManyConnections({ failures, receipt }: SendResult, from: string): boolean {
  const isAboutConnection = (failure: SmtpFailure): boolean =>
    failure.stage !== "broken" && ["connections", "service"].includes(categoryOf(failure, from) ?? "");
  return receipt === undefined && [...failures.values()].every(isAboutConnection);
}

/**
 * Relays hang up on a client after too many refused recipients. Those whom that cut off go on a new connection, without
 * the refused, so each round is shorter than the last.
 */
function cutOffAfterRefusals(failures: SendResult["failures"]): Set<SmtpFailure> {
  const all = [...failures.values()];
  const hungUp = (failure: SmtpFailure): boolean => failure.stage !== "broken" && isHangUp(failure.reply);
  const cutOff = all.filter((failure) => (failure.stage === "broken" ? !failure.bodySent : hungUp(failure)));
  const wereRefusals = all.some((failure) => failure.stage === "recipient" && !hungUp(failure));
  return new Set(wereRefusals && all.some(hungUp) ? cutOff : []);
}
