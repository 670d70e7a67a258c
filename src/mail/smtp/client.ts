import { isAscii } from "../../codec/address/mailbox.js";
import { isBulkQueue } from "../../model/queues.js";
import type { Attempt } from "../../model/task.js";
import { messageOf } from "../../util/errors.js";
import { TokenError } from "../transport/oauth.js";
import { categoryOf } from "../transport/replies.js";
import type { Envelope, Message, RecipientResult, Transport } from "../transport/transport.js";
import { LoginError, SmtpAccount } from "./account.js";
import type { SendResult, SmtpConnection, SmtpFailure } from "./connection.js";
import { SmtpPool } from "./pool.js";
import { conclude, recordTransaction, type Transfer } from "./transfer.js";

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
    recordTransaction(transfer, group, sent);
    return true;
  }

  /** The message as this relay takes it. Undefined if the relay cannot take it for any remaining recipient. */
  async #renderFor(relay: SmtpConnection, transfer: Transfer): Promise<Buffer | undefined> {
    if (!relay.utf8) {
      const senderNeedsUtf8 = transfer.message.needsUtf8 || !isAscii(transfer.from);
      const unreachable = transfer.open.filter((address) => senderNeedsUtf8 || !isAscii(address));
      conclude(transfer, unreachable, { stage: "needsUtf8", whose: senderNeedsUtf8 ? "sender" : "recipient" });
      if (transfer.open.length === 0) return undefined;
    }
    transfer.bytes ??= await this.sign(await transfer.message.render(relay));
    const { bytes } = transfer;
    if (bytes.length <= relay.maxMessageBytes) return bytes;
    conclude(transfer, transfer.open, { stage: "tooLarge", bytes: bytes.length, limit: relay.maxMessageBytes });
    return undefined;
  }
}

/** Some relays let a connection in, and object to it only when it brings a message. */
function saysTooManyConnections({ failures, receipt }: SendResult, from: string): boolean {
  const isAboutConnection = (failure: SmtpFailure): boolean =>
    failure.stage !== "broken" && ["connections", "service"].includes(categoryOf(failure, from) ?? "");
  return receipt === undefined && [...failures.values()].every(isAboutConnection);
}
