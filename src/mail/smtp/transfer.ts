import { categoryOf, isHangUp, isTooManyRecipients } from "../transport/replies.js";
import type { Message, RecipientResult } from "../transport/transport.js";
import type { SendResult, SmtpFailure } from "./connection.js";

/** A message with more recipients than this may have been refused for their number, whatever the reply says. */
const USUAL_GROUP = 50;

/** One message on its way to all its recipients. */
export interface Transfer {
  readonly from: string;
  readonly message: Message;
  /** Every connection goes to the same relay, so one rendering serves every group of recipients. */
  bytes?: Buffer;
  readonly results: Map<string, RecipientResult>;
  /** The recipients who have no result yet. */
  open: readonly string[];
  groupSize: number;
}

/**
 * Records one transaction's results. A recipient whom only a limit of the relay kept out stays open for the next one.
 */
export function recordTransaction(
  transfer: Transfer,
  group: readonly string[],
  { failures, receipt }: SendResult,
): void {
  const messageFailure = [...failures.values()].find(({ stage }) => stage === "message" || stage === "sender");
  const blamesRecipient =
    messageFailure?.stage === "message" && categoryOf(messageFailure, transfer.from) === "recipient";
  const smaller = messageFailure && smallerGroup(messageFailure, group.length, blamesRecipient);
  const isOverLimit = (failure: SmtpFailure): boolean =>
    failure.stage === "recipient" && receipt !== undefined && isTooManyRecipients(failure);
  const overLimit = [...failures.values()].filter(isOverLimit).length;
  if (smaller || overLimit > 0) transfer.groupSize = smaller ?? group.length - overLimit;
  const cutOff = cutOffAfterRefusals(failures);
  for (const address of group) {
    const failure = failures.get(address);
    const goesAgain =
      failure && (isOverLimit(failure) || cutOff.has(failure) || (smaller && failure === messageFailure));
    if (!goesAgain) transfer.results.set(address, failure ?? { stage: "accepted", reply: receipt ?? "" });
  }
  transfer.open = transfer.open.filter((address) => !transfer.results.has(address));
  // The remaining recipients would get the same refusal, so they are not tried.
  if (messageFailure && !smaller && !blamesRecipient && !cutOff.has(messageFailure))
    conclude(transfer, transfer.open, messageFailure);
}

export function conclude(transfer: Transfer, addresses: readonly string[], result: RecipientResult): void {
  for (const address of addresses) transfer.results.set(address, result);
  transfer.open = transfer.open.filter((address) => !transfer.results.has(address));
}

/**
 * Some relays count or check the recipients only after they have the message. Gives the number of recipients to try
 * next, or undefined if a smaller group would not help.
 */
function smallerGroup(failure: SmtpFailure, size: number, blamesRecipient: boolean): number | undefined {
  if (failure.stage !== "message" || isHangUp(failure.reply)) return undefined;
  if (blamesRecipient) return size > 1 ? 1 : undefined;
  if (size > USUAL_GROUP) return USUAL_GROUP;
  return size > 1 && isTooManyRecipients(failure) ? Math.ceil(size / 2) : undefined;
}

/**
 * Relays hang up on a client after too many refused recipients. The recipients who were cut off are tried on a new
 * connection. The refused ones are left out, so each round is shorter than the last.
 */
function cutOffAfterRefusals(failures: SendResult["failures"]): Set<SmtpFailure> {
  const all = [...failures.values()];
  const hungUp = (failure: SmtpFailure): boolean => failure.stage !== "broken" && isHangUp(failure.reply);
  const cutOff = all.filter((failure) => (failure.stage === "broken" ? !failure.bodySent : hungUp(failure)));
  const wereRefusals = all.some((failure) => failure.stage === "recipient" && !hungUp(failure));
  return new Set(wereRefusals && all.some(hungUp) ? cutOff : []);
}
