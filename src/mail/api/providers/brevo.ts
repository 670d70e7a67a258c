import { MEGABYTE } from "../../../model/limits.js";
import { CannotCarry } from "../cannot-carry.js";
import { emailAndName, listOrNothing, postJson, requireToAndSubject, textOf } from "../json.js";
import type { Api, ApiRequest, Provider } from "../provider.js";

export const brevo: Provider = {
  name: "brevo",
  required: ["SMTP_API_KEY"],
  configure({ key }): Api {
    return {
      url: "https://api.brevo.com",
      maxBytes: 20 * MEGABYTE,
      maxRecipients: 99,
      login: () => ({ "api-key": key }),
      async request({ fields, idempotencyKey }): Promise<ApiRequest> {
        const mail = requireToAndSubject(await fields());
        if (mail.files.some(({ cid }) => cid)) throw new CannotCarry("an inline image");
        if (mail.replyTo.length > 1) throw new CannotCarry("several Reply-To addresses");
        const content = {
          sender: emailAndName(mail.from),
          to: listOrNothing(mail.to, emailAndName),
          cc: listOrNothing(mail.cc, emailAndName),
          bcc: listOrNothing(mail.bcc, emailAndName),
          replyTo: listOrNothing(mail.replyTo, emailAndName)?.[0],
          subject: mail.subject,
          textContent: mail.text,
          htmlContent: mail.html,
          headers: mail.headers,
          attachment: listOrNothing(mail.files, ({ name, base64 }) => ({ name, content: base64 })),
        };
        const headers = { ...mail.headers, idempotencyKey: idempotencyKey(content) };
        return postJson("/v3/smtp/email", { ...content, headers });
      },
      receipt: ({ json }) => textOf(json.messageId),
      alreadyAccepted: /^HTTP 400 duplicate_parameter.*idempoten/i,
      rateResetHeader: "x-sib-ratelimit-reset",
      probe: { path: "/v3/account" },
    };
  },
};
