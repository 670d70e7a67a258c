// What a relay and a mail client are given, for input that is easy to get wrong.
import { expect, test } from "vitest";
import { goodRelay, MAIL, makeMailer } from "../support/mailer.js";
import { startScriptedRelay } from "../support/scripted-relay.js";

async function sent(data, { variables = {}, extensions = ["SMTPUTF8", "8BITMIME"] } = {}) {
  const relay = await startScriptedRelay({}, { extensions });
  const outcome = await makeMailer({ ...relay.env, ...variables }).send(data);
  expect(outcome.kind, outcome.reason).toBe("done");
  return { ...relay.mails[0], mailFrom: relay.heard("MAIL")[0] };
}

const check = (data) => () => makeMailer({}).task.check(JSON.stringify({ ...MAIL, ...data }));

test("bounces go to bounceTo, else to SMTP_BOUNCE_TO, and From stays as it was", async () => {
  const variables = { SMTP_BOUNCE_TO: "bounces@example.com" };
  expect((await sent({}, { variables })).from).toBe("bounces@example.com");
  const { from, raw } = await sent({ bounceTo: "b+7@example.com" }, { variables });
  expect(from).toBe("b+7@example.com");
  expect(raw).toMatch(/^From: app@example.com\r$/m);
  expect(check({ headers: { "return-path": "<b@example.com>" } })).toThrow("--bounce-to");
});

test("a refused SMTP_BOUNCE_TO defers the mail, and the advice names that setting", async () => {
  const relay = await startScriptedRelay({ MAIL: "553 5.7.1 Sender address rejected: not owned by user" });
  const outcome = await makeMailer({ ...relay.env, SMTP_BOUNCE_TO: "b@example.com" }).send();
  expect(outcome).toMatchObject({ kind: "deferred", refusal: { advice: expect.stringContaining("SMTP_BOUNCE_TO") } });
});

test.each([
  ["ada@example.com, \u200bbob@example.com", ["ada@example.com", "bob@example.com"]],
  ["\u202aAda <a\u00adda@exam\u2060ple.com\u200e>\u202c,\u200b", ["ada@example.com"]],
  ["\u00a0ada\u200d@example.com\ufeff", ["ada@example.com"]],
  ["kei..7@docomo.example, Kei <kei.@docomo.example>", ['"kei..7"@docomo.example', '"kei."@docomo.example']],
])("the addresses %j reach their mailboxes", async (email, recipients) => {
  const mail = await sent({ email });
  expect(mail.recipients).toEqual(recipients);
  for (const recipient of recipients) expect(mail.raw).toContain(recipient);
});

test("a name keeps the joiners that spell it, and an error shows what cannot be seen", async () => {
  const relay = await goodRelay();
  await makeMailer(relay.env).send({ email: '\u200b"علی\u200cرضا" <ali@example.com>' });
  expect(relay.mails[0].parsed.to.value[0].name).toBe("علی\u200cرضا");
  expect(check({ email: "a\u00a0b\u200b@example.com" })).toThrow(String.raw`"a\u00a0b\u200b@example.com"`);
});

test("a mail with only blind copies is sent, and names none of them", async () => {
  const { recipients, raw } = await sent({ email: undefined, bcc: "bob@example.com" });
  expect(recipients).toEqual(["bob@example.com"]);
  expect(raw).toContain("To: undisclosed-recipients:;");
  expect(raw).not.toContain("bob@");
});

test("a mail may have 10,000 recipients, and no more", () => {
  const bcc = Array.from({ length: 9999 }, (_, index) => `u${index}@example.com`);
  expect(check({ bcc })).not.toThrow();
  expect(check({ bcc, cc: "cy@example.com" })).toThrow("the limit is 10,000");
});

test.each([
  { replyTo: "jörg@example.com" },
  { headers: { Sender: "jörg@example.com" } },
  { headers: { "Mail-Followup-To": "Jörg <jörg@example.com>" } },
  { cc: "jörg@example.com", headers: { References: "<é@example.com>" } },
])("%j is sent with SMTPUTF8, or else as ASCII", async (data) => {
  const { mailFrom, raw } = await sent(data);
  expect(mailFrom.match(/ SMTPUTF8/g)).toHaveLength(1);
  expect(raw).toContain("jörg@example.com");
  expect((await sent({ ...data, cc: undefined }, { extensions: [] })).raw).not.toMatch(/\P{ASCII}/u);
});

test("a mail that is all ASCII does not ask for SMTPUTF8", async () => {
  expect((await sent({ subject: "Café", replyTo: "Jörg <j@example.com>" })).mailFrom).toBe(
    "MAIL FROM:<app@example.com>",
  );
});

const LONG = `<https://example.com/u?t=${"x".repeat(900)}>`;
test.each([
  ["List-Unsubscribe", `${LONG}, <mailto:u@example.com>`, `${LONG}, <mailto:u@example.com>`],
  ["List-Unsubscribe", `${LONG}, ${LONG}`, `${LONG},\r\n ${LONG}`],
  ["List-Unsubscribe", "<https://bücher.example/ü?n=Zoë B>", "<https://xn--bcher-kva.example/%C3%BC?n=Zo%C3%AB%20B>"],
  [
    "List-Help",
    "<mailto:h@example.com?subject=é> (Café)",
    "<mailto:h@example.com?subject=%C3%A9> (=?UTF-8?B?Q2Fmw6k=?=)",
  ],
  ["X-Report-Abuse", `https://example.com/é/${"x".repeat(90)}`, `https://example.com/%C3%A9/${"x".repeat(90)}`],
])("a link in %s stays whole (%#)", async (name, value, expected) => {
  expect((await sent({ headers: { [name]: value } })).raw).toContain(`${name}: ${expected}\r\n`);
});

const INVITE = "BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nSUMMARY:Café\r\nEND:VCALENDAR\r\n";
test.each([
  ["a.ics", INVITE, undefined, { charset: "utf-8", method: "REQUEST" }],
  ["a.ics", "\ufeffBEGIN:VCALENDAR\nmethod:can\n cel\n", undefined, { charset: "utf-8", method: "CANCEL" }],
  ["a", INVITE, "text/calendar; method=PUBLISH", { charset: "utf-8", method: "PUBLISH" }],
  ["a.csv", "Zoë", undefined, { charset: "utf-8" }],
  ["a.txt", Buffer.from("\ufeffZoë", "utf16le"), undefined, { charset: "utf-16" }],
  ["a.txt", Buffer.from("Zoë", "latin1"), undefined, {}],
  ["a.pdf", "Zoë", undefined, {}],
])("the attachment %s gets the type parameters of its content (%#)", async (filename, content, contentType, params) => {
  const relay = await goodRelay();
  const attachments = [{ filename, contentType, content: Buffer.from(content).toString("base64") }];
  await makeMailer(relay.env).send({ attachments });
  const [attachment] = relay.mails[0].parsed.attachments;
  expect(attachment.headers.get("content-type").params).toEqual({ ...params, name: filename });
  expect(attachment.content).toEqual(Buffer.from(content));
});
