import type { JobRecord } from "../../model/job.js";
import type { Outcome } from "../../model/task.js";
import { plural } from "../../util/text.js";
import { type Mailbox, mailboxKey } from "../message/address.js";
import type { MessageIdentity } from "../message/identity.js";
import type { Verdict } from "./judge.js";
import { type Progress, readProgress } from "./progress.js";

const REASONS_SHOWN = 3;

/** Where each recipient of one job stands, over all its attempts. Whoever has the mail never gets it again. */
export class RecipientResults {
  readonly identity: MessageIdentity;
  /** When the last attempt was held by a reply that this mail may have caused, if it was. */
  readonly suspectedAt: number | undefined;
  readonly #attempt: number;
  readonly #recipients: readonly Mailbox[];
  readonly #delivered: Set<string>;
  readonly #verdicts = new Map<string, Verdict>();
  /** The relay's last words, fit for a log. */
  reply: string | undefined;
  /** Whether anyone got the mail in this attempt. */
  wentOut = false;

  constructor(job: JobRecord, recipients: readonly Mailbox[], firstIdentity: MessageIdentity) {
    const progress = readProgress(job);
    this.identity = progress ? { messageId: progress.messageId, date: progress.date } : firstIdentity;
    this.suspectedAt = progress?.suspectedAt;
    this.#attempt = job.attempts;
    this.#recipients = recipients;
    this.#delivered = new Set(progress?.delivered);
    if (!progress || job.attempts < progress.nextAttempt) return;
    const refusals = new Map(progress.refused.map(({ address, reason }) => [address, reason]));
    for (const recipient of recipients) {
      const reason = refusals.get(mailboxKey(recipient));
      if (reason !== undefined) this.rule(recipient, { kind: "failed", reason });
    }
  }

  /** Those who neither have the mail nor have a verdict yet. */
  get open(): Mailbox[] {
    return this.#recipients.filter((to) => !this.#delivered.has(mailboxKey(to)) && !this.#verdicts.has(mailboxKey(to)));
  }

  get wasSuspect(): boolean {
    return this.suspectedAt !== undefined;
  }

  /** Whether this attempt is held by such a reply. */
  get isSuspect(): boolean {
    const [decisive] = this.#ranked();
    return decisive?.kind === "hold" && decisive.suspect === true;
  }

  deliver(recipient: Mailbox): void {
    this.wentOut = true;
    this.#delivered.add(mailboxKey(recipient));
  }

  rule(recipient: Mailbox, verdict: Verdict): void {
    this.#verdicts.set(mailboxKey(recipient), verdict);
  }

  ruleOpen(verdict: Verdict): void {
    for (const recipient of this.open) this.rule(recipient, verdict);
  }

  outcome(): Outcome {
    const recipients = this.#recipients.map(({ address }) => address);
    const delivery = { recipients, messageId: this.identity.messageId, reply: this.reply };
    const verdicts = this.#ranked();
    const [decisive] = verdicts;
    if (!decisive) return { kind: "done", delivery };
    const served = this.#recipients.filter((to) => this.#delivered.has(mailboxKey(to))).map(({ address }) => address);
    const told = served.length > 0 ? { ...delivery, delivered: served } : delivery;
    const report = { reason: this.#explain(verdicts), delivery: told, progress: this.#progress(decisive) };
    return decisive.kind === "hold" ? { ...decisive, ...report, partlyDone: this.wentOut } : { ...decisive, ...report };
  }

  #ranked(): Verdict[] {
    return [...this.#verdicts.values()].sort((a, b) => rank(a) - rank(b));
  }

  #explain(verdicts: readonly Verdict[]): string {
    const reasons = [...new Set(verdicts.map(({ reason }) => reason))];
    const parts = reasons.slice(0, REASONS_SHOWN);
    if (reasons.length > REASONS_SHOWN) parts.push(`and ${reasons.length - REASONS_SHOWN} more`);
    const served = this.#recipients.length - verdicts.length;
    if (served > 0) parts.push(`delivered to ${served} of ${plural(this.#recipients.length, "recipient")}`);
    return parts.join("; ");
  }

  #progress({ kind }: Verdict): Progress | undefined {
    const refused = [...this.#verdicts].flatMap(([address, verdict]) =>
      verdict.kind === "failed" ? [{ address, reason: verdict.reason }] : [],
    );
    const suspectedAt = this.isSuspect ? Date.now() : undefined;
    // A plain hold changes nothing, which spares the store a write for each waiting job.
    if (kind === "hold" && !suspectedAt && this.#delivered.size === 0 && refused.length === 0) return undefined;
    const nextAttempt = this.#attempt + (kind === "hold" ? 0 : 1);
    return { format: 1, ...this.identity, delivered: [...this.#delivered], refused, nextAttempt, suspectedAt };
  }
}

/** The lowest decides the outcome. A job fails only once nobody is left to wait for. */
function rank(verdict: Verdict): number {
  if (verdict.kind === "hold") return verdict.scope === "task" ? 0 : 2;
  return verdict.kind === "retry" ? 1 : 3;
}
