import { randomUUID } from "node:crypto";
import { setTimeout as pause } from "node:timers/promises";
import type * as sdk from "@aws-sdk/client-sqs";
import type { CompleteDriver } from "../../model/complete-driver.js";
import type { ConnectionConfig, Driver, Risk } from "../../model/driver.js";
import { MEGABYTE } from "../../model/limits.js";
import { DAY, formatDuration, HOUR, SECOND } from "../../util/duration.js";
import { byQueue, inBatches } from "../../util/group.js";
import type { Broker, BrokerMessage, MessageCount, Outgoing } from "../broker/broker.js";
import { brokerDriver } from "../broker/driver.js";
import { isFifo, MAX_SQS_DELAY_MS, SQS } from "./capabilities.js";
import { SqsService } from "./service.js";

interface Received extends BrokerMessage {
  readonly raw: sdk.Message;
  /** When the lease ends, by `performance.now`. SQS may go on accepting a receipt handle after it has given the message to another. */
  heldUntil: number;
}

interface BatchReply {
  Failed?: sdk.BatchResultErrorEntry[];
}

const BATCH_MESSAGES = 10;
/** What every version of the service takes in one batch. A larger message goes alone. */
const BATCH_BYTES = MEGABYTE / 4;
const BATCH_RETRY_WAITS_MS = [50, 200, 800];
/** SQS refuses to hide a message until more than 12 hours after it was received. */
const MAX_VISIBILITY_MS = 11 * HOUR;
const LOST_LEASE = /ReceiptHandleIsInvalid|MessageNotInflight|InvalidParameterValue/;
const MAX_RETENTION_MS = 14 * DAY;
/** With fewer, a killed worker or move can be enough to send a job to the dead-letter queue. */
const MIN_RECEIVES = 3;

/** The driver closes `ledgerDriver`. It connects when it is first used. */
export function connectSqs(config: ConnectionConfig, ledgerDriver: CompleteDriver): Promise<Driver> {
  return brokerDriver(config, ledgerDriver, () => new SqsQueues(new SqsService(config), config.retryAfter));
}

class SqsQueues implements Broker<Received> {
  readonly name = "SQS";
  readonly capabilities = SQS;
  readonly sizeAdvice = "raise the queue's MaximumMessageSize, up to 1 MiB";
  readonly #service: SqsService;
  readonly #leaseSeconds: number;

  constructor(service: SqsService, lease: number) {
    this.#service = service;
    this.#leaseSeconds = seconds(lease, MAX_VISIBILITY_MS);
  }

  async sizeLimit(queue: string): Promise<number> {
    const [limit] = await this.#attributes(queue, ["MaximumMessageSize"]);
    return Number(limit) || MEGABYTE;
  }

  async identify(queue: string): Promise<string> {
    // Emulators give the same ARN to queues of the same name.
    return (await this.#attributes(queue, ["QueueArn", "CreatedTimestamp"])).join(" ");
  }

  sizeOf(body: string): number {
    return Buffer.byteLength(escapeRefused(body));
  }

  async send<Tag>(queue: string, all: (Outgoing<Received> & Tag)[], onSent?: (sent: Tag) => void): Promise<void> {
    const entries = all.map((message, index) => entryFor(queue, message, String(index)));
    const sizeOf = ({ MessageBody = "" }): number => Buffer.byteLength(MessageBody);
    for (const batch of inBatches(entries, BATCH_MESSAGES, BATCH_BYTES, sizeOf)) {
      const send = (Entries: typeof batch): Promise<BatchReply> =>
        this.#service.call(queue, (sqs, QueueUrl, options) => sqs.sendMessageBatch({ QueueUrl, Entries }, options));
      await this.#sendBatch(queue, batch, send, ({ Id }) => onSent?.(all[Number(Id)] as Tag));
    }
  }

  async receive(queue: string, limit: number, thorough: boolean): Promise<Received[]> {
    const heldUntil = this.#leaseEnd();
    const request = {
      MaxNumberOfMessages: Math.min(limit, BATCH_MESSAGES),
      VisibilityTimeout: this.#leaseSeconds + (thorough ? 1 : 0),
      // Without a wait, SQS asks only some of its servers. The lease is that much longer, as it is timed from now.
      WaitTimeSeconds: thorough ? 1 : 0,
      // Older clients know only the first of these two names, and silently drop the second.
      AttributeNames: ["All" as const],
      MessageSystemAttributeNames: ["All" as const],
      MessageAttributeNames: ["All"],
    };
    const { Messages = [] } = await this.#service.call(queue, (sqs, QueueUrl, options) =>
      sqs.receiveMessage({ QueueUrl, ...request }, options),
    );
    return Messages.map((raw) => ({
      id: raw.MessageId ?? randomUUID(),
      queue,
      body: Buffer.from(restoreRefused(raw.Body ?? "")),
      sentAt: Number(raw.Attributes?.SentTimestamp ?? Date.now()),
      deliveries: Number(raw.Attributes?.ApproximateReceiveCount ?? 1),
      firstDeliveredAt: isFifo(queue) ? Number(raw.Attributes?.ApproximateFirstReceiveTimestamp) : undefined,
      raw,
      heldUntil: heldUntil + (thorough ? SECOND : 0),
    }));
  }

  async renew(messages: readonly Received[]): Promise<boolean[]> {
    const heldUntil = this.#leaseEnd();
    const current = messages.filter((message) => message.heldUntil > performance.now());
    const renewed = await this.#setVisibility(current, this.#leaseSeconds);
    for (const message of renewed) message.heldUntil = heldUntil;
    return messages.map((message) => renewed.has(message));
  }

  async delete(messages: readonly Received[]): Promise<void> {
    await this.#changeEach(messages, (queue, Entries) =>
      this.#service.call(queue, (sqs, QueueUrl, options) => sqs.deleteMessageBatch({ QueueUrl, Entries }, options)),
    );
  }

  async hide(message: Received, wait: number): Promise<boolean> {
    if (!isFifo(message.queue)) return false;
    await this.#setVisibility([message], seconds(wait, MAX_VISIBILITY_MS));
    return true;
  }

  async count(queue: string): Promise<MessageCount> {
    const [pending, delayed, running] = await this.#attributes(queue, [
      "ApproximateNumberOfMessages",
      "ApproximateNumberOfMessagesDelayed",
      "ApproximateNumberOfMessagesNotVisible",
    ]);
    return { pending: Number(pending), delayed: Number(delayed), running: Number(running), approximate: true };
  }

  async findRisks(queue: string): Promise<Risk[]> {
    const [retention = "", redrive = ""] = await this.#attributes(queue, ["MessageRetentionPeriod", "RedrivePolicy"]);
    return risksOf(queue, retention, redrive);
  }

  async close(): Promise<void> {
    this.#service.close();
  }

  #leaseEnd(): number {
    return performance.now() + this.#leaseSeconds * SECOND;
  }

  async #attributes(queue: string, AttributeNames: sdk.QueueAttributeName[]): Promise<string[]> {
    const { Attributes } = await this.#service.call(queue, (sqs, QueueUrl, options) =>
      sqs.getQueueAttributes({ QueueUrl, AttributeNames }, options),
    );
    return AttributeNames.map((name) => Attributes?.[name] ?? "");
  }

  #setVisibility(messages: readonly Received[], VisibilityTimeout: number): Promise<Set<Received>> {
    return this.#changeEach(messages, (queue, handles) => {
      const Entries = handles.map((handle) => ({ ...handle, VisibilityTimeout }));
      return this.#service.call(queue, (sqs, QueueUrl, options) =>
        sqs.changeMessageVisibilityBatch({ QueueUrl, Entries }, options),
      );
    });
  }

  /** Returns the messages that were still held. */
  async #changeEach(
    messages: readonly Received[],
    request: (queue: string, entries: sdk.DeleteMessageBatchRequestEntry[]) => Promise<BatchReply>,
  ): Promise<Set<Received>> {
    const changed = new Set<Received>();
    for (const [queue, group] of byQueue(messages)) {
      const entries = group.map(({ raw }, index) => ({ Id: String(index), ReceiptHandle: raw.ReceiptHandle }));
      const onDone = ({ Id }: { Id?: string }): unknown => changed.add(group[Number(Id)] as Received);
      for (const batch of inBatches(entries, BATCH_MESSAGES)) {
        await this.#sendBatch(queue, batch, (rest) => request(queue, rest), onDone, LOST_LEASE);
      }
    }
    return changed;
  }

  /** A batch can fail in part. Entries that the service failed are tried again; those that it refused are not. */
  async #sendBatch<Entry extends { Id?: string }>(
    queue: string,
    batch: Entry[],
    request: (entries: Entry[]) => Promise<BatchReply>,
    onDone: (entry: Entry) => void,
    harmless?: RegExp,
  ): Promise<void> {
    for (let rest = batch, tries = 0; ; tries++) {
      const { Failed = [] } = await request(rest);
      for (const entry of rest) if (!Failed.some(({ Id }) => Id === entry.Id)) onDone(entry);
      const faults = Failed.filter(({ Code = "" }) => !harmless?.test(Code));
      if (faults.length === 0) return;
      const final = tries === BATCH_RETRY_WAITS_MS.length ? faults[0] : faults.find(({ SenderFault }) => SenderFault);
      if (final) throw this.#service.refusal(final.Code ?? "no reason given", queue);
      rest = rest.filter((entry) => faults.some(({ Id }) => Id === entry.Id));
      await pause(BATCH_RETRY_WAITS_MS[tries]);
    }
  }
}

function entryFor(queue: string, message: Outgoing<Received>, Id: string): sdk.SendMessageBatchRequestEntry {
  const { body, wait, replaces, inPlace } = message;
  const entry = inPlace
    ? { Id, MessageBody: replaces?.raw.Body, MessageAttributes: replaces?.raw.MessageAttributes }
    : { Id, MessageBody: escapeRefused(body) };
  const group = replaces?.raw.Attributes?.MessageGroupId;
  // On a standard queue a group is a tenant, among which SQS shares the workers fairly.
  if (!isFifo(queue))
    return { ...entry, MessageGroupId: group, DelaySeconds: seconds(wait, MAX_SQS_DELAY_MS) || undefined };
  // A delayed job will be hidden until it is due, and a hidden message holds up its whole group.
  const MessageGroupId = wait > 0 ? randomUUID() : (group ?? "default");
  return { ...entry, MessageGroupId, MessageDeduplicationId: randomUUID() };
}

function seconds(milliseconds: number, longest: number): number {
  return Math.ceil(Math.min(milliseconds, longest) / SECOND);
}

// SQS refuses U+FFFE, U+FFFF and lone surrogates, and some servers that imitate it refuse emoji too. In a payload these
// occur only inside strings, where an escape means the same to every reader. The escapes are written in a mix of
// letter cases that no JSON encoder uses, so that jobq can tell its own and give the data back as it was typed.
const REFUSED = /[\ud800-\udfff\ufffe\uffff]/g;
const OWN_ESCAPES = /\\\\|\\ud[89AB][\dA-F]{2}\\ud[C-F][\dA-F]{2}|\\ufFF[EF]/g;

export function escapeRefused(payload: string): string {
  return payload.replace(REFUSED, (unit) => {
    const hex = unit.charCodeAt(0).toString(16);
    return `\\u${hex[0]}${hex.slice(1).toUpperCase()}`;
  });
}

export function restoreRefused(body: string): string {
  return body.replace(OWN_ESCAPES, (found) => (found === "\\\\" ? found : JSON.parse(`"${found}"`)));
}

/** How a queue can give up a job that has not run, given its MessageRetentionPeriod and RedrivePolicy. */
function risksOf(queue: string, retention: string, redrive: string): Risk[] {
  const risks: Risk[] = [];
  const kept = Number(retention) * SECOND;
  if (kept > 0 && kept < MAX_RETENTION_MS) {
    risks.push({
      state: "warning",
      detail: `SQS deletes a job that has waited ${formatDuration(kept)} in "${queue}", which is that queue's retention period`,
      cure: `Raise it to 14 days: aws sqs set-queue-attributes --queue-url URL --attributes MessageRetentionPeriod=${MAX_RETENTION_MS / SECOND}`,
    });
  }
  const receives = Number(redrive && JSON.parse(redrive).maxReceiveCount);
  if (receives > 0 && receives < MIN_RECEIVES) {
    risks.push({
      state: "warning",
      detail: `"${queue}" has a maxReceiveCount of ${receives}, so a killed worker's job can end in the dead-letter queue`,
      cure: `Raise maxReceiveCount in the queue's RedrivePolicy to ${MIN_RECEIVES} or more.`,
    });
  }
  return risks;
}
