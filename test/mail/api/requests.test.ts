// No live service is asked. Each request is compared with what the provider's own client sends for the same mail.
import type { AddressInfo } from "node:net";
import { SESv2Client, SendEmailCommand } from "@aws-sdk/client-sesv2";
import { BrevoClient } from "@getbrevo/brevo";
import { MailService } from "@sendgrid/mail";
import emulator from "aws-ses-v2-local";
import Mailgun from "mailgun.js";
import { simpleParser } from "mailparser";
import { ServerClient } from "postmark";
import { Resend } from "resend";
import { describe, expect, onTestFinished, test } from "vitest";
import { fakeClock, makeMailer } from "../../support/mailer.js";
import { APIS, formOf, ID, JSON_APIS, KEY, raw, startApi } from "./support.js";

const PDF = Buffer.from([0x25, 0x50, 0, 255, 13, 10, 13]).toString("base64");
const LOGO = Buffer.from("not really a picture").toString("base64");
const [SUBJECT, TEXT, HTML] = ["Grüße, Ada", "Hello\n\nA café", '<p>Hello <img src="cid:logo"></p>'];
const HEADERS = { "List-Unsubscribe": "<https://example.com/out?u=1>", "Message-ID": "<one@example.com>" };
const INVOICE = { filename: "Rechnung März.pdf", content: PDF };
const MAIL = {
  email: ['"Lovelace, Adà" <ada@example.com>', "bob@example.com"],
  cc: "cy@example.com",
  bcc: "hidden@example.com",
  replyTo: "help@example.com",
  subject: SUBJECT,
  text: TEXT,
  message: HTML,
  headers: HEADERS,
  attachments: [{ filename: "logo.png", content: LOGO, cid: "logo" }, INVOICE],
};
const EVERYONE = ["ada@example.com", "bob@example.com", "cy@example.com", "hidden@example.com"];
const PEOPLE = [{ email: "ada@example.com", name: "Lovelace, Adà" }, { email: "bob@example.com" }];

async function sent(api: string, data = {}, settings = {}) {
  const provider = await startApi(api);
  const outcome = await makeMailer({ ...provider.env, ...settings }).send(data);
  return { ...provider, outcome, ours: provider.requests[0] };
}

function expectSame([ours, theirs], ...headers: string[]) {
  const essence = (request) => [request.method, request.path, headers.map((name) => request.headers[name] ?? name)];
  expect(essence(ours)).toEqual(essence(theirs));
  expect(ours.json).toEqual(theirs.json);
}

async function expectWholeMessage(bytes: Buffer) {
  const mail = await simpleParser(bytes, { skipImageLinks: true });
  expect(mail).toMatchObject({ subject: SUBJECT, text: TEXT, html: HTML });
  expect(mail.attachments.map(({ content }) => content.toString("base64"))).toEqual([LOGO, PDF]);
  return mail;
}

describe("beside the provider's own client", () => {
  test("ses, with the same signature", async () => {
    fakeClock(["Date"]);
    const { url, ours, requests } = await sent("ses", MAIL, { SMTP_BOUNCE_TO: "bounces@example.com" });
    const bytes = Buffer.from(ours.json.Content.Raw.Data, "base64");
    await expectWholeMessage(bytes);
    expect(String(bytes)).not.toContain("hidden");
    const credentials = { accessKeyId: "DUMMYID", secretAccessKey: KEY };
    const client = new SESv2Client({ endpoint: url, region: "eu-west-1", credentials, defaultsMode: "standard" });
    onTestFinished(() => client.destroy());
    await client.send(
      new SendEmailCommand({
        Destination: { ToAddresses: EVERYONE },
        FeedbackForwardingEmailAddress: "bounces@example.com",
        Content: { Raw: { Data: bytes } },
      }),
    );
    expectSame(requests, "content-type", "x-amz-date");

    // The client signs more headers than it must, so its signer is given our request.
    const signer = await client.config.signer();
    const { host, "x-amz-date": date } = ours.headers;
    const unsigned = { method: "POST", path: ours.path, headers: { host, "x-amz-date": date }, body: ours.body };
    const { headers } = await signer.sign(unsigned, { unsignableHeaders: new Set(["x-amz-content-sha256"]) });
    expect(ours.headers.authorization).toBe(headers.authorization);
  });

  test("mailgun", async () => {
    const { url, ours, requests } = await sent("mailgun", MAIL, { SMTP_API_DOMAIN: "mg.example.com" });
    const form = await formOf(ours);
    const message = Buffer.from(await form.get("message").arrayBuffer());
    await expectWholeMessage(message);
    expect(String(message)).not.toContain("hidden");
    const client = new Mailgun(FormData).client({ username: "api", key: KEY, url });
    await client.messages.create("mg.example.com", { to: EVERYONE, message });
    expectSame(requests, "authorization");
    const theirs = await formOf(requests[1]);
    expect([...form.keys()]).toEqual([...theirs.keys()]);
    expect(form.getAll("to")).toEqual(theirs.getAll("to"));
    expect(await form.get("message").text()).toBe(await theirs.get("message").text());
  });

  test("postmark", async () => {
    const { url, requests } = await sent("postmark", MAIL, { SMTP_API_STREAM: "news" });
    await new ServerClient(KEY, { useHttps: false, requestHost: new URL(url).host }).sendEmail({
      From: '"Shop" <app@example.com>',
      To: MAIL.email.join(","),
      Cc: MAIL.cc,
      Bcc: MAIL.bcc,
      ReplyTo: MAIL.replyTo,
      Subject: SUBJECT,
      TextBody: TEXT,
      HtmlBody: HTML,
      Headers: Object.entries(HEADERS).map(([Name, Value]) => ({ Name, Value })),
      Attachments: [
        { Name: "logo.png", Content: LOGO, ContentType: "image/png", ContentID: "cid:logo" },
        { Name: INVOICE.filename, Content: PDF, ContentType: "application/pdf" },
      ],
      MessageStream: "news",
    });
    expectSame(requests, "x-postmark-server-token", "content-type", "accept");
  });

  test("resend", async () => {
    const { url, ours, requests } = await sent("resend", MAIL);
    const mail = {
      from: '"Shop" <app@example.com>',
      to: MAIL.email,
      cc: [MAIL.cc],
      bcc: [MAIL.bcc],
      replyTo: [MAIL.replyTo],
      subject: SUBJECT,
      text: TEXT,
      html: HTML,
      headers: HEADERS,
      attachments: [
        { filename: "logo.png", content: LOGO, contentType: "image/png", contentId: "logo" },
        { ...INVOICE, contentType: "application/pdf" },
      ],
    };
    await new Resend(KEY, { baseUrl: url }).emails.send(mail, { idempotencyKey: ours.headers["idempotency-key"] });
    expectSame(requests, "authorization", "content-type", "idempotency-key");
  });

  test("sendgrid", async () => {
    const { url, requests } = await sent("sendgrid", MAIL);
    const service = new MailService();
    // Setting the key also sets the address, so the address comes second.
    service.setApiKey(KEY);
    service.client.setDefaultRequest("baseUrl", url);
    await service.send({
      from: "Shop <app@example.com>",
      to: PEOPLE,
      cc: MAIL.cc,
      bcc: MAIL.bcc,
      replyTo: MAIL.replyTo,
      subject: SUBJECT,
      text: TEXT,
      html: HTML,
      headers: HEADERS,
      attachments: [
        { filename: "logo.png", content: LOGO, type: "image/png", disposition: "inline", content_id: "logo" },
        { ...INVOICE, type: "application/pdf", disposition: "attachment" },
      ],
    });
    expectSame(requests, "authorization", "content-type");
  });

  test("brevo", async () => {
    const { url, ours, requests } = await sent("brevo", { ...MAIL, attachments: [INVOICE] });
    const { idempotencyKey } = ours.json.headers;
    expect(idempotencyKey).toMatch(/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-8[\da-f]{3}-[\da-f]{12}$/);
    await new BrevoClient({ apiKey: KEY, baseUrl: `${url}/v3` }).transactionalEmails.sendTransacEmail({
      sender: { email: "app@example.com", name: "Shop" },
      to: PEOPLE,
      cc: [{ email: MAIL.cc }],
      bcc: [{ email: MAIL.bcc }],
      replyTo: { email: MAIL.replyTo },
      subject: SUBJECT,
      textContent: TEXT,
      htmlContent: HTML,
      headers: { ...HEADERS, idempotencyKey },
      attachment: [{ name: INVOICE.filename, content: PDF }],
    });
    expectSame(requests, "api-key", "content-type");
  });
});

test("microsoft gets the message in base64, with the hidden recipients in the header that Graph removes", async () => {
  const { ours, tokens } = await sent("microsoft", MAIL);
  expect(tokens.requests).toMatchObject([{ scope: "https://graph.microsoft.com/.default", client_secret: KEY }]);
  expect(ours).toMatchObject({
    path: "/v1.0/users/app@example.com/sendMail",
    headers: { authorization: "Bearer access-token-1", "content-type": "text/plain" },
  });
  expect((await expectWholeMessage(Buffer.from(String(ours.body), "base64"))).bcc.text).toBe("hidden@example.com");
});

test("the SES emulator takes a mail, and its id is recorded", async () => {
  const server = await (emulator.default ?? emulator)({ host: "127.0.0.1", port: 0 });
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const { outcome } = await sent("ses", MAIL, { SMTP_API_URL: url });
  const { emails } = await (await fetch(`${url}/store`)).json();
  expect(emails).toMatchObject([{ subject: SUBJECT, body: { text: TEXT }, destination: { bcc: [] } }]);
  expect(outcome).toMatchObject({ kind: "done", reply: `250 Accepted as ${emails[0].messageId}` });
});

test.each(APIS)("%s: the provider's id is recorded whole, even if the mail has part of it", async (api) => {
  const { outcome } = await sent(api, { text: `Your code is ${ID.slice(9, 13)}` });
  expect(outcome).toMatchObject({ kind: "done", reply: expect.stringContaining(ID) });
});

describe("only the envelope decides who gets a mail", () => {
  const FORWARDED = raw([
    "To: ada@example.com, stranger@example.com",
    "Bcc: other@example.com",
    "Subject: Hi",
    "",
    "Hi",
  ]);

  test.each([...JSON_APIS, "microsoft"])("%s refuses headers that name someone else", async (api) => {
    const { outcome, requests } = await sent(api, FORWARDED);
    expect(outcome).toMatchObject({ kind: "failed", reason: expect.stringMatching(/envelope.*stranger@example.com/) });
    expect(requests).toEqual([]);
  });

  test("ses and mailgun are given the envelope", async () => {
    expect((await sent("ses", FORWARDED)).ours.json.Destination).toEqual({ ToAddresses: ["ada@example.com"] });
    expect((await formOf((await sent("mailgun", FORWARDED)).ours)).getAll("to")).toEqual(["ada@example.com"]);
  });

  test("whoever is only in the envelope is a Bcc, and nobody is listed twice", async () => {
    const lines = ["To: ADA@example.com", "Cc: ada@example.com", "Bcc: other@example.com", "Subject: Hi", "", "Hi"];
    const { ours } = await sent("sendgrid", raw(lines, ["ada@example.com", "hidden@example.com"]));
    expect(ours.json.personalizations).toEqual([
      { to: [{ email: "ADA@example.com" }], bcc: [{ email: "hidden@example.com" }] },
    ]);
    expect(String(ours.body)).not.toContain("other@");
  });

  test("ses gets 120 recipients in groups of 50", async () => {
    const bcc = Array.from({ length: 119 }, (_, number) => `user${number}@example.com`);
    const { outcome, requests } = await sent("ses", { bcc });
    expect(outcome.kind).toBe("done");
    expect(requests.map(({ json }) => json.Destination.ToAddresses.length)).toEqual([50, 50, 20]);
  });
});

describe("a raw message, as fields", () => {
  const multipart = (type: string, ...parts: string[]) =>
    raw([
      "To: ada@example.com",
      "Subject: Hi",
      `Content-Type: multipart/${type}; boundary=b`,
      "",
      ...parts.flatMap((part) => ["--b", part]),
      "--b--",
    ]);

  test("cron's mail keeps its text and its repeated headers, and needs no To", async () => {
    const head = ["Subject: =?utf-8?Q?Caf=C3=A9?=", "X-Cron-Env: <A=1>", "X-Cron-Env: <B=2>", "Received: by relay"];
    const type = ["Content-Type: text/plain; charset=iso-8859-1", "Content-Transfer-Encoding: quoted-printable"];
    const { json } = (await sent("resend", raw([...head, ...type, "", "d=E9j=E0 vu", ""]))).ours;
    expect(json).toMatchObject({ to: ["ada@example.com"], subject: "Café", text: "déjà vu\n" });
    expect(json.headers).toEqual({ "X-Cron-Env": "<A=1>, <B=2>", "Message-ID": expect.any(String) });
  });

  test.each(["ANSI_X3.4-1968", '"us-ascii"'])("UTF-8 text that is labelled %s stays legible", async (charset) => {
    const { ours } = await sent(
      "resend",
      raw(["Subject: Hi", `Content-Type: text/plain; charset=${charset}`, "", "é"]),
    );
    expect(ours.json.text).toBe("é\n");
  });

  test("an attached invitation, text file and message keep their bytes and their types", async () => {
    const invitation = "BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nEND:VCALENDAR\r\n";
    const mail = multipart(
      "mixed",
      "\nHello",
      `Content-Type: text/calendar; method=REQUEST; name="a.ics"\nContent-Transfer-Encoding: base64\n\n${btoa(invitation)}`,
      "Content-Type: text/plain; charset=latin1; name=b.txt\nContent-Transfer-Encoding: quoted-printable\n\n=E9",
      "Content-Type: message/rfc822\n\nSubject: Inner\n\nText",
    );
    expect((await sent("resend", mail)).ours.json.attachments).toEqual([
      { filename: "a.ics", content: btoa(invitation), content_type: "text/calendar; method=REQUEST" },
      { filename: "b.txt", content: btoa("é"), content_type: "text/plain; charset=latin1" },
      { filename: "attachment.eml", content: btoa("Subject: Inner\r\n\r\nText"), content_type: "message/rfc822" },
    ]);
  });

  test("an encoded line break starts no header", async () => {
    const words = "=?utf-8?Q?Hi=0D=0ABcc:_x?=";
    const { json } = (await sent("resend", raw([`To: "${words}" <ada@example.com>`, `Subject: ${words}`, "", "Hi"])))
      .ours;
    expect(json).toMatchObject({ subject: "Hi Bcc: x", to: ['"Hi Bcc: x" <ada@example.com>'] });
  });

  const SIGNED = multipart("signed", "\nHello", "Content-Type: application/pgp-signature\n\nabc");
  const many = Array.from({ length: 50 }, (_, number) => `user${number}@example.com`);
  const large = [{ filename: "a.bin", content: Buffer.alloc(2_400_000).toString("base64") }];

  test.each([
    ...JSON_APIS.map((api) => [api, "a signed or encrypted message", SIGNED]),
    ["resend", "a signed message", raw(["DKIM-Signature: v=1", "Subject: Hi", "", "Hi"])],
    ["resend", "a signed or encrypted message", raw(["Subject: Hi", "Content-Type: application/pkcs7-mime", "", "a"])],
    ["resend", "multipart/report", multipart("report", "\nHello")],
    ["resend", "in several parts", multipart("mixed", "\nOne", "\nTwo")],
    ["resend", "in several parts", multipart("mixed", "\nOne", "Content-Type: text/html\n\nTwo")],
    ["resend", "1000 parts or more", multipart("mixed", ...Array(5000).fill("Content-Type: image/png\n\na"))],
    ["resend", "text/calendar", multipart("alternative", "\nOne", "Content-Type: text/calendar\n\nTwo")],
    ["resend", "no subject", raw(["To: ada@example.com", "", "Hi"])],
    ["resend", "only Cc or Bcc", { email: null, bcc: ["ada@example.com", "bob@example.com"] }],
    ["resend", "bounces would not go to b@example.com", { bounceTo: "b@example.com" }],
    ["postmark", "over 50 recipients", { bcc: many }],
    ["postmark", "SMTPUTF8", { email: "adà@example.com" }],
    ["brevo", "an inline image", MAIL],
    ["brevo", "several Reply-To", { replyTo: ["a@example.com", "b@example.com"] }],
    ["microsoft", "takes 3 MB", { attachments: large }],
  ])("%s fails what it cannot carry: %s", async (api, reason, mail) => {
    const { outcome, requests } = await sent(api, mail);
    expect(outcome).toMatchObject({ kind: "failed", reason: expect.stringContaining(reason) });
    expect(requests).toEqual([]);
  });

  test("ses carries a signed message with its signed bytes", async () => {
    const { ours } = await sent("ses", SIGNED);
    expect(atob(ours.json.Content.Raw.Data)).toContain(SIGNED.eml.replace(/^.*?\n\n/s, "").replaceAll("\n", "\r\n"));
  });
});
