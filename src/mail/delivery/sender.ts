import { isJobqError, UnavailableError } from "../../model/errors.js";
import type { Attempt, Outcome } from "../../model/task.js";
import { settingsHold } from "../../model/task.js";
import { identityOf } from "../message/identity.js";
import { readMail, recipientsIn, recipientsOf } from "../message/mail.js";
import { type MailSource, missingSender, readMailSettings } from "../settings.js";
import { SmtpAccount } from "../smtp/account.js";
import { SmtpClient } from "../smtp/client.js";
import { judgeNoConnection } from "./judge.js";
import { RecipientResults } from "./recipient-results.js";
import { Suspects } from "./suspects.js";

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
      await this.#courier.deliver({
        mail: { ...mail, from },
        from: mail.bounceTo ?? settings.bounceTo ?? from,
        tally,
        signal,
      });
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
      return await courier.account.check();
    } catch (error) {
      const { reason, advice } = judgeNoConnection(error, courier.circumstances());
      throw new UnavailableError(reason, advice);
    }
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
