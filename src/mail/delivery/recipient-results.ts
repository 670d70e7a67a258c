import type { JobRecord } from "../../model/job.js";
import type { Hold, Outcome } from "../../model/task.js";
import { plural } from "../../util/text.js";
import { type Mailbox, mailboxKey } from "../message/address.js";
import type { MessageIdentity } from "../message/identity.js";
import type { Judgement } from "./judge.js";
import type { OutgoingMail } from "./outgoing.js";
import { type Progress, readProgress } from "./progress.js";

const REASONS_SHOWN = 3;

type Judgements = ReadonlyMap<string, Judgement>;

/** Where each recipient of one job stands, over all its attempts. Whoever has the mail never gets it again. */
export class RecipientResults {
  readonly identity: MessageIdentity;
  /** The relay's last words, fit for a log. */
  reply: string | undefined;
  readonly #attempt: number;
  readonly #recipients: readonly Mailbox[];
  readonly #aliased: readonly string[];
  readonly #delivered: Set<string>;
  readonly #judgements = new Map<string, Judgement>();
  #wentOut = false;

  constructor(job: JobRecord, { recipients, identity: firstIdentity, held, aliased }: OutgoingMail) {
    const progress = readProgress(job);
    this.identity = progress ? { messageId: progress.messageId, date: progress.date } : firstIdentity;
    this.#attempt = job.attempts;
    this.#recipients = recipients;
    this.#aliased = aliased;
    this.#delivered = new Set(progress?.delivered);
    const refused = progress && job.attempts >= progress.nextAttempt ? progress.refused : [];
    const refusals = new Map(refused.map(({ address, reason }) => [address, reason]));
    for (const recipient of recipients) {
      const reason = refusals.get(mailboxKey(recipient));
      if (reason !== undefined) this.notDelivered(recipient, { kind: "failed", reason });
    }
    for (const [local, hold] of held) if (this.open.includes(local)) this.notDelivered(local, hold);
  }

  /** Those who neither have the mail nor were refused for good. */
  get open(): Mailbox[] {
    return this.#recipients.filter(
      (to) => !this.#delivered.has(mailboxKey(to)) && !this.#judgements.has(mailboxKey(to)),
    );
  }

  delivered(recipient: Mailbox): void {
    this.#wentOut = true;
    this.#delivered.add(mailboxKey(recipient));
  }

  notDelivered(recipient: Mailbox, judgement: Judgement): void {
    this.#judgements.set(mailboxKey(recipient), judgement);
  }

  outcome(): Outcome {
    const [decisive] = ranked(this.#judgements);
    if (!decisive) return { kind: "done", delivery: this.#delivery() };
    const outcome = this.#forWholeJob(decisive, this.#judgements);
    const hold = [...this.#judgements.values()].map(suspectedHold).find((suspected) => suspected !== undefined);
    if (!hold || outcome.kind === "hold") return outcome;
    const ifRepeated = new Map([...this.#judgements].map(([key, own]) => [key, suspectedHold(own) ?? own]));
    return { ...outcome, ifRepeated: this.#forWholeJob(hold, ifRepeated) };
  }

  /** The decisive judgement, with the reasons and the progress of all recipients. */
  #forWholeJob<Kind extends Judgement>(decisive: Kind, judgements: Judgements): Kind {
    const served = this.#recipients.filter((to) => this.#delivered.has(mailboxKey(to))).map(({ address }) => address);
    return {
      ...decisive,
      reason: this.#explain(ranked(judgements)),
      delivery: served.length > 0 ? { ...this.#delivery(), delivered: served } : this.#delivery(),
      progress: this.#progress(judgements, decisive),
      partlyDone: this.#wentOut,
    };
  }

  #delivery(): Outcome["delivery"] {
    // The history is searched by the name that was written, as well as by the address that its alias gave.
    const recipients = [...this.#recipients.map(({ address }) => address), ...this.#aliased];
    return { recipients, messageId: this.identity.messageId, reply: this.reply };
  }

  #explain(judgements: readonly Judgement[]): string {
    const reasons = [...new Set(judgements.map(({ reason }) => reason))];
    const parts = reasons.slice(0, REASONS_SHOWN);
    if (reasons.length > REASONS_SHOWN) parts.push(`and ${reasons.length - REASONS_SHOWN} more`);
    const served = this.#recipients.length - judgements.length;
    if (served > 0) parts.push(`delivered to ${served} of ${plural(this.#recipients.length, "recipient")}`);
    return parts.join("; ");
  }

  #progress(judgements: Judgements, decisive: Judgement): Progress | undefined {
    const refused = [...judgements].flatMap(([address, { kind, reason }]) =>
      kind === "failed" ? [{ address, reason }] : [],
    );
    const isHeld = decisive.kind === "hold";
    // A plain hold changes nothing, which spares the store a write.
    if (isHeld && this.#delivered.size === 0 && refused.length === 0) return undefined;
    const nextAttempt = this.#attempt + (isHeld ? 0 : 1);
    return { format: 1, ...this.identity, delivered: [...this.#delivered], refused, nextAttempt };
  }
}

function suspectedHold(judgement: Judgement): Hold | undefined {
  return judgement.kind === "hold" ? undefined : judgement.ifRepeated;
}

/** The first decides the outcome. A job fails only once nobody is left to wait for. */
function ranked(judgements: Judgements): Judgement[] {
  const rank = (judgement: Judgement): number => {
    if (judgement.kind === "hold") return judgement.refusal ? 2 : 0;
    return judgement.kind === "retry" ? 1 : 3;
  };
  return [...judgements.values()].sort((a, b) => rank(a) - rank(b));
}
