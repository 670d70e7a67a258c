// Each provider's request, and what is particular to its answers. client.ts has what all of them share.
import { AwsV4Signer } from "aws4fetch";
import type { ListedAddress } from "../../codec/address/list.js";
import { formatMailbox } from "../../codec/address/mailbox.js";
import { MEGABYTE } from "../../model/limits.js";
import type { Entity } from "../raw/entity.js";
import type { ApiName, ApiSettings } from "../settings.js";
import { CannotCarry, fieldsOf, type MessageFields, recipientsOf } from "./fields.js";

export interface Provider {
  /** The base address, unless SMTP_API_URL replaces it. */
  readonly url: string;
  /** Of the encoded message. */
  readonly maxBytes: number;
  /** In one request. */
  readonly maxRecipients: number;
  /** It takes the envelope apart from the message, so many recipients can be split over several requests. */
  readonly takesEnvelope?: boolean;
  readonly takesBounceAddress?: boolean;
  /** The headers that log a request in. Microsoft has none here, since its tokens come and go. */
  login?(url: string, request: ApiRequest): Promise<HttpHeaders> | HttpHeaders;
  /** Throws CannotCarry. */
  request(mail: ApiMail): Promise<ApiRequest> | ApiRequest;
  /** Its id for the mail, from a 2xx answer. Undefined if the answer is not what it gives for a mail that it has taken. */
  receipt(answer: Answer): string | undefined;
  /** The words of an error that means that it has had this very request before. */
  readonly repeat?: RegExp;
  /** The recipients whom it has left out for good, in lower case. */
  inactive?(answer: Answer): readonly string[];
  /** The words of a refused login that is not a 401. */
  readonly wrongKey?: RegExp;
  /** A request that tries the key and sends nothing. A key that may only send draws the words of `goodKey`. */
  readonly probe?: ApiRequest & { readonly goodKey?: RegExp };
}

export interface ApiMail {
  readonly bytes: Buffer;
  readonly message: Entity;
  readonly to: readonly string[];
  /** The envelope sender, if the user chose one. */
  readonly bounceTo?: string;
  /** A UUID that is the same only when this job makes a request with the same content. */
  idempotencyKey(content: object): string;
}

type HttpHeaders = Record<string, string>;

/** A POST if it has a body, and otherwise a GET. */
export interface ApiRequest {
  readonly path: string;
  readonly headers?: HttpHeaders;
  readonly body?: string | FormData;
}

export interface Answer {
  readonly status: number;
  readonly headers: Headers;
  /** Empty unless the body is JSON. */
  readonly json: Readonly<Record<string, unknown>>;
  /** The status and the provider's explanation, not yet fit for a log. */
  readonly words: string;
}

export const PROVIDERS: Record<ApiName, (settings: ApiSettings) => Provider> = {
  ses,
  mailgun,
  microsoft,
  postmark,
  resend,
  sendgrid,
  brevo,
};

function ses({ keyId, key, region }: ApiSettings): Provider {
  const credentials = { accessKeyId: keyId, secretAccessKey: key, region, service: "ses", cache: new Map() };
  return {
    url: `https://email.${region}.amazonaws.com`,
    maxBytes: 40 * MEGABYTE,
    maxRecipients: 50,
    takesEnvelope: true,
    takesBounceAddress: true,
    async login(url, { body }): Promise<HttpHeaders> {
      const { headers } = await new AwsV4Signer({ ...credentials, url, body }).sign();
      return Object.fromEntries(headers);
    },
    // Beside a raw message, Destination is only the envelope: it is written into no header.
    request: ({ bytes, to, bounceTo }) =>
      postJson("/v2/email/outbound-emails", {
        Destination: { ToAddresses: to },
        FeedbackForwardingEmailAddress: bounceTo,
        Content: { Raw: { Data: bytes.toString("base64") } },
      }),
    receipt: ({ json }) => textOf(json.MessageId),
    wrongKey: /UnrecognizedClient|InvalidClientTokenId|InvalidSignature|SignatureDoesNotMatch|IncompleteSignature/,
    probe: { path: "/v2/email/account", goodKey: /AccessDenied/ },
  };
}

function mailgun({ key, domain }: ApiSettings): Provider {
  const path = `/v3/${domain}/messages.mime`;
  return {
    url: "https://api.mailgun.net",
    maxBytes: 25 * MEGABYTE,
    maxRecipients: 1000,
    takesEnvelope: true,
    login: () => ({ authorization: `Basic ${btoa(`api:${key}`)}` }),
    request({ bytes, to }): ApiRequest {
      const body = new FormData();
      for (const address of to) body.append("to", address);
      body.append("message", new Blob([bytes]), "message.mime");
      return { path, body };
    },
    receipt: ({ json }) => textOf(json.id),
    // A domain's sending key may read nothing, so the probe is a form with no recipient and no message.
    probe: { path, body: new FormData(), goodKey: /^HTTP 400/ },
  };
}

function microsoft({ login }: ApiSettings): Provider {
  return {
    url: "https://graph.microsoft.com",
    // A request may have 4 MB, and it has the message in base64.
    maxBytes: 3 * MEGABYTE,
    maxRecipients: 1000,
    request({ bytes, message, to }): ApiRequest {
      // Graph has no envelope. It delivers to a Bcc header, and removes it.
      const hidden = recipientsOf(message, to).bcc.map(({ address }) => address);
      const bcc = hidden.length > 0 ? `Bcc: ${hidden.join(",\r\n ")}\r\n` : "";
      return {
        path: `/v1.0/users/${encodeURIComponent(login?.user ?? "").replace("%40", "@")}/sendMail`,
        headers: { "content-type": "text/plain" },
        body: Buffer.concat([Buffer.from(bcc), bytes]).toString("base64"),
      };
    },
    receipt: (answer) => acceptedWith("request-id", answer),
  };
}

function postmark({ key, stream }: ApiSettings): Provider {
  const list = (addresses: readonly ListedAddress[]): string | undefined => some(addresses, formatMailbox)?.join(",");
  return {
    url: "https://api.postmarkapp.com",
    maxBytes: 10 * MEGABYTE,
    maxRecipients: 50,
    login: () => ({ "x-postmark-server-token": key }),
    async request({ message, to }): Promise<ApiRequest> {
      const mail = await fieldsOf(message, to);
      return postJson("/email", {
        From: formatMailbox(mail.from),
        To: list(mail.to),
        Cc: list(mail.cc),
        Bcc: list(mail.bcc),
        ReplyTo: list(mail.replyTo),
        Subject: mail.subject,
        TextBody: mail.text,
        HtmlBody: mail.html,
        Headers: Object.entries(mail.headers).map(([Name, Value]) => ({ Name, Value })),
        Attachments: some(mail.files, ({ name, base64, type, cid }) => ({
          Name: name,
          Content: base64,
          ContentType: type,
          ContentID: cid && `cid:${cid}`,
        })),
        MessageStream: stream,
      });
    },
    receipt: ({ json }) => (json.ErrorCode ? undefined : textOf(json.MessageID)),
    // It names them only in its prose, whether it has taken the mail for the others or had no others.
    inactive({ json }): string[] {
      const named = /inactive addresses:\s*(.*?)(?:\.\s|\.?$)/is.exec(textOf(json.Message) ?? "")?.[1] ?? "";
      return named.toLowerCase().split(/,\s*/);
    },
    probe: { path: "/server" },
  };
}

function resend({ key }: ApiSettings): Provider {
  return {
    url: "https://api.resend.com",
    maxBytes: 40 * MEGABYTE,
    maxRecipients: 50,
    login: () => ({ authorization: `Bearer ${key}` }),
    async request({ message, to, idempotencyKey }): Promise<ApiRequest> {
      const mail = withToAndSubject(await fieldsOf(message, to));
      const content = {
        from: formatMailbox(mail.from),
        to: some(mail.to, formatMailbox),
        cc: some(mail.cc, formatMailbox),
        bcc: some(mail.bcc, formatMailbox),
        reply_to: some(mail.replyTo, formatMailbox),
        subject: mail.subject,
        text: mail.text,
        html: mail.html,
        headers: mail.headers,
        attachments: some(mail.files, ({ name, base64, type, cid }) => ({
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
}

function sendgrid({ key }: ApiSettings): Provider {
  return {
    url: "https://api.sendgrid.com",
    maxBytes: 30 * MEGABYTE,
    maxRecipients: 1000,
    login: () => ({ authorization: `Bearer ${key}` }),
    async request({ message, to }): Promise<ApiRequest> {
      const mail = withToAndSubject(await fieldsOf(message, to));
      const replyTo = some(mail.replyTo, person) ?? [];
      const versions = Object.entries({ "text/plain": mail.text, "text/html": mail.html });
      return postJson("/v3/mail/send", {
        from: person(mail.from),
        personalizations: [{ to: some(mail.to, person), cc: some(mail.cc, person), bcc: some(mail.bcc, person) }],
        ...(replyTo.length > 1 ? { reply_to_list: replyTo } : { reply_to: replyTo[0] }),
        subject: mail.subject,
        content: versions.flatMap(([type, value]) => (value ? { type, value } : [])),
        headers: mail.headers,
        attachments: some(mail.files, ({ name, base64, type, cid }) => ({
          filename: name,
          content: base64,
          type,
          disposition: cid ? "inline" : "attachment",
          content_id: cid,
        })),
      });
    },
    receipt: (answer) => acceptedWith("x-message-id", answer),
    probe: { path: "/v3/scopes" },
  };
}

function brevo({ key }: ApiSettings): Provider {
  return {
    url: "https://api.brevo.com",
    maxBytes: 20 * MEGABYTE,
    maxRecipients: 99,
    login: () => ({ "api-key": key }),
    async request({ message, to, idempotencyKey }): Promise<ApiRequest> {
      const mail = withToAndSubject(await fieldsOf(message, to));
      if (mail.files.some(({ cid }) => cid)) throw new CannotCarry("an inline image");
      if (mail.replyTo.length > 1) throw new CannotCarry("several Reply-To addresses");
      const content = {
        sender: person(mail.from),
        to: some(mail.to, person),
        cc: some(mail.cc, person),
        bcc: some(mail.bcc, person),
        replyTo: some(mail.replyTo, person)?.[0],
        subject: mail.subject,
        textContent: mail.text,
        htmlContent: mail.html,
        headers: mail.headers,
        attachment: some(mail.files, ({ name, base64 }) => ({ name, content: base64 })),
      };
      const headers = { ...mail.headers, idempotencyKey: idempotencyKey(content) };
      return postJson("/v3/smtp/email", { ...content, headers });
    },
    receipt: ({ json }) => textOf(json.messageId),
    repeat: /^HTTP 400 duplicate_parameter.*idempoten/i,
    probe: { path: "/v3/account" },
  };
}

function postJson(path: string, content: object, headers?: HttpHeaders): ApiRequest {
  return { path, headers: { "content-type": "application/json", ...headers }, body: JSON.stringify(content) };
}

function withToAndSubject(mail: MessageFields): MessageFields {
  if (mail.to.length === 0) throw new CannotCarry("a mail that has only Cc or Bcc recipients");
  if (!mail.subject) throw new CannotCarry("a mail that has no subject");
  return mail;
}

/** Some APIs refuse an empty list, so it is left out. */
function some<Item, Written>(items: readonly Item[], write: (item: Item) => Written): Written[] | undefined {
  return items.length > 0 ? items.map(write) : undefined;
}

function person({ name, address }: ListedAddress): { email: string; name?: string } {
  return { email: address, name: name || undefined };
}

/** For an API whose receipt has no body. */
function acceptedWith(idHeader: string, { status, headers }: Answer): string | undefined {
  return status === 202 ? (headers.get(idHeader) ?? "") : undefined;
}

function textOf(value: unknown): string | undefined {
  return typeof value === "string" ? value : undefined;
}
