// Reports as mail servers write them. `id` is a Message-ID, with its angle brackets.
const DAEMON = "Return-Path: <>\nFrom: Mail Delivery System <MAILER-DAEMON@mx.example.net>";

export const UNKNOWN = "550 5.1.1 User unknown";

/** Its body has words that would block the address, if they were taken for the server's. */
export const quoted = (id: string, to = "ada@example.com") =>
  `Received: from app by mx.example.net\nMessage-ID: ${id}\nTo: ${to}\nSubject: Hello\n\nYour old account does not exist. No such user!\n`;

const multipart = (headers: string, type: string, parts: Record<string, string>) =>
  [
    `${headers}\nMIME-Version: 1.0\nContent-Type: multipart/${type}; boundary=${type[0]}-cut\n`,
    ...Object.entries(parts).map(([partType, text]) => `--${type[0]}-cut\nContent-Type: ${partType}\n\n${text}`),
    `--${type[0]}-cut--\n`,
  ].join("\n");

export const status = (address: string, reply = UNKNOWN, { action = "failed", code = "5.0.0" } = {}) =>
  `Final-Recipient: rfc822; ${address}\nAction: ${action}\nStatus: ${code}\n${reply && `Diagnostic-Code: smtp; ${reply}\n`}`;

export const dsn = (id: string, ...statuses: string[]) =>
  multipart(`${DAEMON}\nSubject: Delivery report`, "report; report-type=delivery-status", {
    "text/plain": "See the report below.\n",
    "message/delivery-status": ["Reporting-MTA: dns; mx.example.net\n", ...statuses].join("\n"),
    "message/rfc822": quoted(id),
  });

export const plain = (id: string, text: string, to?: string) =>
  `${DAEMON}\nSubject: failure notice\n\n${text}\n\n${quoted(id, to)}`;

export const feedback = (id: string, fields = "Feedback-Type: abuse") =>
  multipart("From: fbl@isp.example\nSubject: Fw: Hello", "report; report-type=feedback-report", {
    "text/plain": "A report.\n",
    "message/feedback-report": `${fields}\nVersion: 1\n`,
    "text/rfc822-headers": quoted(id, "redacted@example.com"),
  });

export const forwarded = (message: string) =>
  multipart("From: bob@example.com\nSubject: Look at this", "mixed", {
    "text/plain": "Odd.",
    "message/rfc822": message,
  });
