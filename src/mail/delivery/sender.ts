import { isJobqError, UnavailableError } from "../../model/errors.js";
import type { Attempt, Outcome } from "../../model/task.js";
import { settingsHold } from "../../model/task.js";
import { identityOf } from "../message/identity.js";
import { readMail, recipientsIn, recipientsOf } from "../message/mail.js";
import { type MailSettings, type MailSource, missingSender, readMailSettings, relayName } from "../settings.js";
import { SmtpAccount } from "../smtp/account.js";
import { SmtpClient } from "../smtp/client.js";
import { judgeNoConnection } from "./judge.js";
import { RecipientResults } from "./recipient-results.js";
import { Suspects } from "./suspects.js";

const TLS_WORDS = { implicit: "over TLS", starttls: "with STARTTLS", none: "without encryption" };

/** The half of the mail task that needs nodemailer. */
export class Sender {
  readonly #source: MailSource;
  #courier: SmtpClient | undefined;
  #suspects = new Suspects();

  constructor(source: MailSource) {
    this.#source = source;
  }

  async send(attempt: Attempt): Promise<Outcome> {
    const { job, signal } = attempt;
    const unsent = (outcome: Outcome): Outcome => ({ ...outcome, delivery: { recipients: recipientsIn(job.data) } });
    try {
      const mail = readMail(job.data);
      this.#courier ??= this.#newCourier();
      const { settings } = this.#courier.account;
      const from = mail.from ?? settings.from;
      if (!from) return unsent(settingsHold(missingSender(settings), "job"));
      const tally = new RecipientResults(job, recipientsOf(mail), identityOf(job, mail, from));
      const passedOver = this.#suspects.passOver(job, tally);
      if (passedOver) return unsent(passedOver);
      await this.#courier.deliver({ mail, from, tally, signal });
      return this.#suspects.conclude(tally);
    } catch (error) {
      if (isJobqError(error, "BAD_INPUT")) return unsent({ kind: "failed", reason: error.message });
      if (isJobqError(error, "SETTINGS")) return unsent(settingsHold(error));
      throw error;
    }
  }

  /** Connects and logs in, and sends nothing. */
  async diagnose(): Promise<string> {
    const courier = this.#newCourier();
    const { settings } = courier.account;
    if (!settings.from) throw missingSender(settings);
    try {
      await (await courier.account.connect()).quit();
    } catch (error) {
      const { reason, advice } = judgeNoConnection(error, courier.circumstances());
      throw new UnavailableError(reason, advice);
    }
    return describe(settings);
  }

  async close(): Promise<void> {
    const courier = this.#courier;
    this.#courier = undefined;
    this.#suspects = new Suspects();
    await courier?.close();
  }

  #newCourier(): SmtpClient {
    return new SmtpClient(new SmtpAccount(readMailSettings(this.#source)));
  }
}

function describe(settings: MailSettings): string {
  const { tls, login, from, dkim } = settings;
  const findings = [
    `connected to ${relayName(settings)} ${TLS_WORDS[tls]}`,
    login && `logged in as ${login.user}`,
    from && `sending as ${from.address}`,
    dkim && `signing for ${dkim.domain}`,
  ];
  return findings.filter(Boolean).join(", ");
}
