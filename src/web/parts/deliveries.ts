// What became of a mail for one recipient, in words.
import { type Delivery, type DeliveryState, type Successor, successorsOf } from "../../index.js";
import type { Label, Tone } from "./html.js";
import { plainCause } from "./words.js";

export const DELIVERY_LABELS: Record<DeliveryState, Label> = {
  sent: { text: "Sent", tone: "good" },
  refused: { text: "Refused", tone: "bad" },
  bounced: { text: "Bounced", tone: "bad" },
  complained: { text: "Complained", tone: "warn" },
  stopped: { text: "Stopped", tone: "warn" },
  skipped: { text: "Skipped", tone: "plain" },
  waiting: { text: "Waiting", tone: "plain" },
  corrected: { text: "Corrected", tone: "plain" },
};

/** Each is the rest of a sentence that begins with the address. */
const FATES: Record<DeliveryState, string> = {
  sent: "was sent the mail",
  refused: "did not get the mail",
  bounced: "was sent the mail, but it came back",
  complained: "was sent the mail, and marked it as spam",
  stopped: "did not get the mail, because it was removed first",
  skipped: "was not sent the mail, because the address is blocked",
  waiting: "does not have the mail yet",
  corrected: "was taken off the mail",
};

/** Such as "(bcc, for root)". Empty for someone who is simply in To. */
export function roleOf({ copy, alias }: Delivery): string {
  const role = [copy, alias && `for ${alias}`].filter(Boolean).join(", ");
  return role && `(${role})`;
}

export function withRole(delivery: Delivery): string {
  return `${delivery.address} ${roleOf(delivery)}`.trim();
}

/** `text` is the rest of a sentence that begins with the address. `all` are the deliveries of the same mail. */
export function fateOf(delivery: Delivery, all: readonly Delivery[]): { tone: Tone; text: string } {
  const { state, reply, code } = delivery;
  const { tone } = DELIVERY_LABELS[state];
  const successors = successorsOf(delivery, all);
  if (successors.length > 0) return { tone, text: `was corrected to ${successors.map(withFate).join(", and to ")}.` };
  if (state === "sent") return { tone, text: `${FATES.sent}: the mail server accepted it.` };
  if (state !== "refused" && state !== "waiting" && state !== "bounced") return { tone, text: `${FATES[state]}.` };
  const cause = plainCause(code);
  const because = cause ? `, because ${cause}.` : ".";
  if (code === "unconfirmed") return { tone: "warn", text: `may or may not have the mail${because}` };
  return { tone: state === "waiting" ? (reply ? "warn" : "busy") : tone, text: FATES[state] + because };
}

function withFate({ address, state, hadIt }: Successor): string {
  return state ? `${address}, who ${hadIt ? "already has it" : FATES[state]}` : address;
}
