// A job's record in words: what became of each recipient, and what people did to the job.
import type { Delivery, DeliveryState } from "../../model/history.js";
import type { TimelineEvent } from "../../model/job.js";
import { isoTime } from "../../util/time.js";
import { type LabelledValue, labelOnce, localTime } from "./format.js";

const LABELS: Record<DeliveryState, string> = {
  sent: "Delivered to",
  bounced: "Bounced",
  complained: "Complained",
  refused: "Refused",
  waiting: "Waiting",
  skipped: "Skipped",
  stopped: "Stopped",
  corrected: "Corrected",
};

/** A line for each recipient, grouped by state. */
export function deliveryFields(all: readonly Delivery[] = []): LabelledValue[] {
  const line = (delivery: Delivery): string => {
    const { address, at, copy, alias } = delivery;
    const role = [copy, alias && `for ${alias}`].filter(Boolean).join(", ");
    const fate = [at && localTime(at), replyOf(delivery, all)].filter(Boolean).join("  ");
    return `${address}${role && ` (${role})`}${fate && `: ${fate}`}`;
  };
  return Object.entries(LABELS).flatMap(([state, label]) =>
    labelOnce(label, all.filter((delivery) => delivery.state === state).map(line)),
  );
}

/** For a corrected address, it says what became of those that took its place. */
export function replyOf({ correctedTo, reply = "", at = 0 }: Delivery, all: readonly Delivery[] = []): string {
  if (!correctedTo) return reply;
  const withFate = (address: string): string => {
    const own = all.find((other) => other.address.toLowerCase() === address.toLowerCase());
    const hadIt = own?.state === "sent" && (own.at ?? 0) < at;
    return own ? `${address} (${hadIt ? "already had it" : own.state})` : address;
  };
  return correctedTo.length > 0 ? `to ${correctedTo.map(withFate).join(", ")}` : "taken off the mail";
}

export function eventLine({ at, event, corrections = [], of }: TimelineEvent): string {
  const changes = corrections.map(({ address, to }) =>
    to.length > 0 ? `${address} corrected to ${to.join(", ")}` : `${address} taken off`,
  );
  const detail = of === undefined ? changes.join("; ") : `a new copy of ${of}`;
  return `${localTime(at)}  ${event}${detail && `: ${detail}`}`;
}

export function withIsoTime<Item extends { at?: number }>(item: Item): Omit<Item, "at"> & { at?: string } {
  return { ...item, at: item.at === undefined ? undefined : isoTime(item.at) };
}
