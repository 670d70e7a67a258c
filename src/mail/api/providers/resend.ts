import { formatMailbox } from "../../../codec/address/mailbox.js";
import { MEGABYTE } from "../../../model/limits.js";
import { listOrNothing, postJson, requireToAndSubject, textOf } from "../json.js";
import type { Api, ApiRequest, Provider } from "../provider.js";

export const resend: Provider = {
  name: "resend",
  required: ["SMTP_API_KEY"],
  configure({ key }): Api {
    return {
      url: "https://api.resend.com",
      maxBytes: 40 * MEGABYTE,
      maxRecipients: 50,
      login: () => ({ authorization: `Bearer ${key}` }),
      async request({ fields, idempotencyKey }): Promise<ApiRequest> {
        const mail = requireToAndSubject(await fields());
        const content = {
          from: formatMailbox(mail.from),
          to: listOrNothing(mail.to, formatMailbox),
          cc: listOrNothing(mail.cc, formatMailbox),
          bcc: listOrNothing(mail.bcc, formatMailbox),
          reply_to: listOrNothing(mail.replyTo, formatMailbox),
          subject: mail.subject,
          text: mail.text,
          html: mail.html,
          headers: mail.headers,
          attachments: listOrNothing(mail.files, ({ name, base64, type, cid }) => ({
            filename: name,
            content: base64,
            content_type: type,
            content_id: cid,
          })),
        };
        return postJson("/emails", content, { "idempotency-key": idempotencyKey(content) });
      },
      receipt: ({ json }) => textOf(json.id),
      wrongKey: /invalid_api_key|API key is invalid/,
      probe: { path: "/domains", goodKey: /restricted to only send/ },
    };
  },
};
