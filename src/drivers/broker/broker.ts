// A broker only moves messages. Everything else that a driver must do is built on this, and on a ledger in another driver.

import type { Capabilities } from "../../model/capabilities.js";
import type { QueueCount, Risk } from "../../model/driver.js";

export interface Broker<Message extends BrokerMessage = BrokerMessage> {
  /** The broker's name in error messages. */
  readonly name: string;
  /** The driver's capabilities, if they differ from those that all brokers have. */
  readonly capabilities?: Partial<Capabilities>;
  /** What a user can do to have larger jobs accepted. */
  readonly sizeAdvice: string;

  /** The largest body, in bytes. Asks the server, so it rejects if the queue cannot be used now. */
  sizeLimit(queue: string): Promise<number>;

  /** The bytes that this body takes on the server. */
  sizeOf(body: string): number;

  /** Sends in order. It can fail halfway, so `onSent` gets each accepted message, with the caller's own fields. */
  send<Tag>(queue: string, messages: (Outgoing<Message> & Tag)[], onSent?: (sent: Tag) => void): Promise<void>;

  /** Leases up to `limit` messages. Only a `thorough` call has to find a message if there is one. */
  receive(queue: string, limit: number, thorough: boolean): Promise<Message[]>;

  /** Renews leases. Returns, for each, whether it is still held. */
  renew(messages: readonly Message[]): Promise<boolean[]>;

  delete(messages: readonly Message[]): Promise<void>;

  /** Puts a message back in its place, and leaves this delivery out of later counts. */
  release?(message: Message): Promise<void>;

  /** For a queue that cannot delay what is sent: hides the message for up to `wait` instead. False for any other. */
  hide?(message: Message, wait: number): Promise<boolean>;

  /** Shows the next message that is not due yet, unless it was shown before. It stays where it is until deleted. */
  peekDelayed?(queue: string): Promise<Message[]>;

  /** The server's own name for the queue. */
  identify(queue: string): Promise<string>;

  count(queue: string): Promise<MessageCount>;

  /** The settings by which the server can lose the messages of this queue. */
  findRisks(queue: string): Promise<Risk[]>;

  close(): Promise<void>;
}

export type MessageCount = Omit<QueueCount, "queue" | "failed">;

export interface BrokerMessage {
  /** Stands in for the job's id when the payload has none. */
  readonly id: string;
  readonly queue: string;
  readonly body: Buffer;
  readonly sentAt: number;
  /** How often the message was delivered, this time included. Any earlier delivery ended without being settled. */
  readonly deliveries: number;
  readonly firstDeliveredAt?: number;
  /** Set only by `peekDelayed`. */
  readonly dueAt?: number;
}

export interface Outgoing<Message extends BrokerMessage = BrokerMessage> {
  readonly body: string;
  /** In milliseconds. A broker may deliver sooner than a long one, and is then asked again. */
  readonly wait: number;
  /** The job names a PHP class, so Laravel may run it, and Laravel's worker never renews a lease. */
  readonly mayRunInPhp?: boolean;
  /** The message of which this is a copy, and whose priority or group it keeps. */
  readonly replaces?: Message;
  /** Set when the copy is to take the very place of that message, as far as the broker can. */
  readonly inPlace?: boolean;
}
