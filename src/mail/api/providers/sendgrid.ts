import { MEGABYTE } from "../../../model/limits.js";
import { acceptedWith, emailAndName, listOrNothing, postJson, requireToAndSubject } from "../json.js";
import type { Api, ApiRequest, Provider } from "../provider.js";

export const sendgrid: Provider = {
  name: "sendgrid",
  required: ["SMTP_API_KEY"],
  configure({ key }): Api {
    return {
      url: "https://api.sendgrid.com",
      maxBytes: 30 * MEGABYTE,
      maxRecipients: 1000,
      login: () => ({ authorization: `Bearer ${key}` }),
      async request({ fields }): Promise<ApiRequest> {
        const mail = requireToAndSubject(await fields());
        const replyTo = listOrNothing(mail.replyTo, emailAndName) ?? [];
        const versions = Object.entries({ "text/plain": mail.text, "text/html": mail.html });
        return postJson("/v3/mail/send", {
          from: emailAndName(mail.from),
          personalizations: [
            {
              to: listOrNothing(mail.to, emailAndName),
              cc: listOrNothing(mail.cc, emailAndName),
              bcc: listOrNothing(mail.bcc, emailAndName),
            },
          ],
          ...(replyTo.length > 1 ? { reply_to_list: replyTo } : { reply_to: replyTo[0] }),
          subject: mail.subject,
          content: versions.flatMap(([type, value]) => (value ? { type, value } : [])),
          headers: mail.headers,
          attachments: listOrNothing(mail.files, ({ name, base64, type, cid }) => ({
            filename: name,
            content: base64,
            type,
            disposition: cid ? "inline" : "attachment",
            content_id: cid,
          })),
        });
      },
      receipt: (answer) => acceptedWith("x-message-id", answer),
      rateResetHeader: "x-ratelimit-reset",
      probe: { path: "/v3/scopes" },
    };
  },
};
