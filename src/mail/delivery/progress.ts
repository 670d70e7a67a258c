// What a mail job remembers between attempts.
import * as v from "valibot";
import type { DeliveryInfo } from "../../model/history.js";
import type { JobRecord } from "../../model/job.js";
import { InputError } from "../../util/errors.js";
import { mailboxesIn } from "../data.js";
import { mailboxKey } from "../message/address.js";

const Progress = v.object({
  format: v.literal(1),
  messageId: v.string(),
  date: v.string(),
  delivered: v.array(v.string()),
  refused: v.array(v.object({ address: v.string(), reason: v.string() })),
  /** A job on an earlier attempt than this has been through `jobq retry`, which asks the refused again. */
  nextAttempt: v.number(),
});
export type Progress = v.InferOutput<typeof Progress>;

export function readProgress({ progress }: JobRecord): Progress | undefined {
  if (progress === undefined || progress === null) return undefined;
  if (v.is(Progress, progress)) return progress;
  throw new InputError('the job\'s "progress" cannot be read, so it is not known who has the mail already');
}

/** Whom a mail is for and how far it has come. Addresses are as the user wrote them, after those that aliases gave. */
export function describeMail({ progress, data }: JobRecord): DeliveryInfo {
  const written = new Map(mailboxesIn(data).map((to) => [mailboxKey(to), to.address]));
  if (!v.is(Progress, progress)) return { recipients: [...written.values()] };
  const tried = [...progress.delivered, ...progress.refused.map(({ address }) => address)];
  const delivered = progress.delivered.map((key) => written.get(key) ?? key);
  return {
    recipients: [...tried.filter((key) => !written.has(key)), ...written.values()],
    delivered: delivered.length > 0 ? delivered : undefined,
    messageId: progress.messageId,
  };
}

/** Who has a stored mail so far, and who was refused for good. */
export interface RecipientStatus {
  readonly delivered: readonly string[];
  readonly refused: Progress["refused"];
}

/** Undefined for a job that has no mail's progress. */
export function recipientStatus({ progress, data }: JobRecord): RecipientStatus | undefined {
  if (!v.is(Progress, progress)) return undefined;
  const written = new Map(mailboxesIn(data).map((to) => [mailboxKey(to), to.address]));
  const asWritten = (key: string): string => written.get(key) ?? key;
  return {
    delivered: progress.delivered.map(asWritten),
    refused: progress.refused.map(({ address, reason }) => ({ address: asWritten(address), reason })),
  };
}
