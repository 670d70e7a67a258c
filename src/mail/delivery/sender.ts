import { UnavailableError } from "../../model/errors.js";
import { isBulkQueue } from "../../model/job.js";
import type { Attempt, Outcome } from "../../model/task.js";
import type { Aliases } from "../finished/aliases.js";
import { needsUtf8 } from "../message/address.js";
import { readMail } from "../message/mail.js";
import { type MailSource, missingSender, readMailSettings } from "../settings.js";
import { SmtpAccount } from "../smtp/account.js";
import { type OutgoingMessage, SmtpClient } from "../smtp/client.js";
import { judge, judgeError, judgeNoConnection, needsSender } from "./judge.js";
import { type OutgoingMail, outgoingMail } from "./outgoing.js";
import { RecipientResults } from "./recipient-results.js";
import { redactor } from "./redact.js";

/** How much of the encoded message a reply is compared with. The text parts come first. */
const QUOTABLE_BYTES = 64 * 1024;

interface Relay {
  readonly account: SmtpAccount;
  readonly client: SmtpClient;
}

/** Makes one attempt at a mail job: renders the message, has it carried, and judges what the relay said. */
export class Sender {
  readonly #source: MailSource;
  readonly #aliases: Aliases;
  #relay: Relay | undefined;

  constructor(source: MailSource, aliases: Aliases) {
    this.#aliases = aliases;
    this.#source = source;
  }

  async send(attempt: Attempt): Promise<Outcome> {
    try {
      const mail = readMail(attempt.job.data);
      if (!this.#relay) {
        const account = this.#newAccount();
        this.#relay = { account, client: new SmtpClient(account) };
      }
      const { settings } = this.#relay.account;
      const outgoing = outgoingMail(attempt.job, mail, settings, this.#aliases);
      return outgoing ? await deliver(outgoing, attempt, this.#relay) : needsSender(settings);
    } catch (error) {
      return judgeError(error);
    }
  }

  /** Connects and logs in, and sends nothing. */
  async diagnose(): Promise<string> {
    const account = this.#newAccount();
    const { settings } = account;
    if (!settings.from) throw missingSender(settings);
    try {
      return await account.check();
    } catch (error) {
      const context = { settings, hasDelivered: false, quote: redactor(account.secrets) };
      const { reason, advice } = judgeNoConnection(error, context);
      throw new UnavailableError(reason, advice);
    }
  }

  async close(): Promise<void> {
    const relay = this.#relay;
    this.#relay = undefined;
    await relay?.client.close();
  }

  #newAccount(): SmtpAccount {
    return new SmtpAccount(readMailSettings(this.#source));
  }
}

async function deliver(mail: OutgoingMail, { job, signal }: Attempt, { account, client }: Relay): Promise<Outcome> {
  const { settings, sign } = account;
  const results = new RecipientResults(job, mail);
  const { identity, open } = results;
  const { sender, author } = mail;
  let bytes: Buffer | undefined;
  const message: OutgoingMessage = {
    needsUtf8: needsUtf8(author),
    async render(relay) {
      // Every connection goes to the same relay, so one rendering serves every group of recipients.
      if (bytes) return bytes;
      const unsigned = await mail.render(identity, relay);
      bytes = sign ? await sign(unsigned) : unsigned;
      return bytes;
    },
  };
  const envelope = { from: sender.smtpAddress, to: open.map(({ smtpAddress }) => smtpAddress) };
  const replies = await client.send(envelope, message, { signal, isUrgent: !isBulkQueue(job.queue) });

  const { secrets } = account;
  const encodedBody = bytes?.toString("latin1", bytes.indexOf("\r\n\r\n"), QUOTABLE_BYTES) ?? "";
  const beforeBody = redactor(secrets);
  const afterBody = redactor([...secrets, ...mail.texts, encodedBody], identity.messageId.slice(1, -1));
  let receipt: string | undefined;
  for (const recipient of open) {
    const result = replies.get(recipient.smtpAddress);
    if (result?.stage === "accepted") {
      results.delivered(recipient);
      receipt = result.reply;
    } else if (result) {
      // Until it has seen the body the relay cannot be quoting it, and the address that it names should stay legible.
      const quote = result.stage === "message" || result.stage === "broken" ? afterBody : beforeBody;
      const context = {
        settings,
        sender,
        author,
        wasAborted: signal.aborted,
        hasDelivered: client.hasDelivered,
        quote,
      };
      results.notDelivered(recipient, judge(result, recipient, context));
      if ("reply" in result) results.reply = quote(result.reply);
    }
  }
  if (receipt !== undefined) results.reply = afterBody(receipt);
  return results.outcome();
}
