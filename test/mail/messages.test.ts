import { randomBytes } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { goodRelay, makeMailer } from "../support/mailer.js";

async function arrival(data) {
  const relay = await goodRelay();
  const outcome = await makeMailer(relay.env).send(data);
  expect(outcome.kind, outcome.reason).toBe("done");
  return relay.mails[0];
}

const base64 = (content) => Buffer.from(content).toString("base64");

test("names, copies, reply-to and extra headers arrive, and a blind copy stays blind", async () => {
  const { from, recipients, parsed, raw } = await arrival({
    from: "Shop <shop@example.com>",
    email: ['"Lovelace, Ada" <ada@example.com>, bob@example.com'],
    cc: "Cy <cy@example.com>",
    bcc: "secret@example.com",
    replyTo: "help@example.com",
    headers: { "List-Unsubscribe": "<https://example.com/u?id=1>", key: "a", value: "b", "X-Priority": 1 },
  });
  expect(from).toBe("shop@example.com");
  expect(recipients).toEqual(["ada@example.com", "bob@example.com", "cy@example.com", "secret@example.com"]);
  expect(parsed.to.value).toEqual([
    { name: "Lovelace, Ada", address: "ada@example.com" },
    { name: "", address: "bob@example.com" },
  ]);
  expect([parsed.from.text, parsed.cc.text]).toEqual(['"Shop" <shop@example.com>', '"Cy" <cy@example.com>']);
  expect(parsed.replyTo.text).toBe("help@example.com");
  expect(raw).toContain("List-Unsubscribe: <https://example.com/u?id=1>\r\nkey: a\r\nvalue: b\r\nX-Priority: 1\r\n");
  expect(raw).not.toMatch(/secret|bcc:/i);
});

test("any script goes in subjects, names, file names and domains, as plain ASCII on the wire", async () => {
  const { parsed, raw } = await arrival({
    email: "山田 太郎 <taro@bücher.example>",
    subject: "Café مرحبا 🎉",
    message: "<p>Привет, мир</p>",
    attachments: [{ filename: "請求書 №7.pdf", content: base64("%PDF") }],
  });
  expect(raw).not.toMatch(/\P{ASCII}/u);
  expect(raw).toContain("<taro@xn--bcher-kva.example>");
  expect(parsed).toMatchObject({ subject: "Café مرحبا 🎉", html: "<p>Привет, мир</p>", text: "Привет, мир" });
  expect(parsed.to.value[0].name).toBe("山田 太郎");
  expect(parsed.attachments[0]).toMatchObject({ filename: "請求書 №7.pdf", contentType: "application/pdf" });
});

test("a mailbox in any script goes to a relay that has SMTPUTF8", async () => {
  expect((await arrival({ email: "用户@example.com" })).recipients).toEqual(["用户@example.com"]);
});

test("text cannot add a header or a recipient", async () => {
  const { parsed, recipients } = await arrival({
    subject: "Hi\r\nBcc: eve@example.com",
    attachments: [{ filename: "a\r\nX-Evil: 1", cid: "b\r\nX-Evil: 1", content: "" }],
    text: "one\r\n.\r\nRCPT TO:<eve@example.com>\n.\nthree",
  });
  expect(recipients).toEqual(["ada@example.com"]);
  expect(parsed.subject).toBe("Hi Bcc: eve@example.com");
  expect(parsed.text).toBe("one\n.\nRCPT TO:<eve@example.com>\n.\nthree");
  expect(parsed.attachments[0].headers.has("x-evil")).toBe(false);
});

test("a subject that looks like an encoded word is shown as it was typed", async () => {
  expect((await arrival({ subject: "=?utf-8?B?SGk=?=" })).parsed.subject).toBe("=?utf-8?B?SGk=?=");
});

test("a job's own Message-ID and Date are used", async () => {
  const { parsed } = await arrival({ headers: { "message-id": "7@example.com", Date: "1 Feb 2027 10:00:00 +0000" } });
  expect(parsed).toMatchObject({ messageId: "<7@example.com>", date: new Date("2027-02-01T10:00Z") });
});

test("the plain-text part has the HTML's words, links and table rows, and none of its styles", async () => {
  const { parsed, raw } = await arrival({
    message: `<head><title>T</title><style>p { color: red }</style></head><h1>Your order</h1>
      <p>Tom &amp; Jerry, <a href="https://example.com/o?a=1&amp;b=2">see it</a> <img src="x.png" alt="here"></p>
      <table><tr><td>Tea</td><td>3</td></tr><tr><td>Jam</td><td>4</td></tr></table>`,
  });
  expect(raw).toContain("Content-Type: text/plain");
  expect(parsed.text).toBe("Your order\n\nTom & Jerry, see it [https://example.com/o?a=1&b=2] here\n\nTea 3\nJam 4");
});

test("a text that is given is used as it is, alone or beside the HTML", async () => {
  expect((await arrival({ text: "Plain" })).parsed).toMatchObject({ text: "Plain", html: "<p>Hello</p>" });
  expect((await arrival({ text: "a <b>\n", message: null })).parsed).toMatchObject({ text: "a <b>\n", html: false });
});

test.each([
  ["One\r\n\r\nTwo", "One<br><br>Two", "One\n\nTwo"],
  [
    "usage: x <file>\n<a@example.com>",
    "usage: x &lt;file&gt;<br>&lt;a@example.com&gt;",
    "usage: x <file>\n<a@example.com>",
  ],
  ["/?a=1&copy=2\nok", "/?a=1&amp;copy=2<br>ok", "/?a=1&copy=2\nok"],
  ["Bob &lt;b&gt; &amp; Co\nBye", "Bob &lt;b&gt; &amp; Co<br>Bye", "Bob <b> & Co\nBye"],
  ["sda   91%\nsdb    4%", '<div style="white-space:pre-wrap">sda   91%<br>sdb    4%</div>', "sda   91%\nsdb    4%"],
  ["failed: a<b and c>d", "failed: a&lt;b and c&gt;d", "failed: a<b and c>d"],
  ["usage: cp <a> <b>", "usage: cp &lt;a&gt; &lt;b&gt;", "usage: cp <a> <b>"],
  ["One<br>\nTwo", "One<br>\nTwo", "One\nTwo"],
])("the message %j reads as it was meant", async (message, html, text) => {
  expect((await arrival({ message })).parsed).toMatchObject({ html, text });
});

test("HTML nested far too deeply is still sent", async () => {
  expect((await arrival({ message: `Top${"<div>".repeat(5000)}` })).parsed.text).toContain("Top");
});

test.each(["logo.png", "mein Büro.png"])("the inline image %s is shown where the HTML refers to it", async (cid) => {
  const { parsed } = await arrival({
    message: `<img src="cid:${cid}">`,
    attachments: [{ filename: cid, cid, content: base64("PNG") }],
  });
  expect(parsed.attachments[0]).toMatchObject({ related: true, contentDisposition: "inline" });
  expect(parsed.html).toBe(`<img src="data:image/png;base64,${base64("PNG")}">`);
});

test("attachments arrive byte for byte: an empty one, text, a saved mail and 25 MB", async () => {
  const files = {
    "empty.txt": Buffer.alloc(0),
    "lines.csv": Buffer.from("a\nb\r\n\xe9\r", "latin1"),
    "saved.eml": Buffer.from("Subject: é\n\nHi\n"),
    "big.bin": randomBytes(25 * 1024 * 1024),
  };
  const attachments = Object.entries(files).map(([filename, content]) => ({ filename, content: base64(content) }));
  const { parsed } = await arrival({ attachments });
  const intact = parsed.attachments.filter(({ filename, content }) => content.equals(files[filename]));
  expect(intact.map(({ filename }) => filename)).toEqual(Object.keys(files));
});

test("any text arrives unchanged, in lines that every relay takes", async () => {
  const relay = await goodRelay();
  const { send } = makeMailer(relay.env);
  const piece = fc.constantFrom(
    "\n",
    ".",
    "=",
    " ",
    "\t",
    "--",
    "é",
    "語語語語",
    "🎉",
    "x".repeat(70),
    "y".repeat(1200),
  );
  const texts = fc.array(piece, { minLength: 1, maxLength: 30, size: "max" }).map((pieces) => pieces.join(""));
  const property = fc.asyncProperty(texts, async (text) => {
    await send({ text });
    const { parsed, raw } = relay.mails.at(-1);
    expect(parsed.text).toBe(text);
    expect(raw.split("\r\n").filter((line) => line.length > 78)).toEqual([]);
  });
  await fc.assert(property, { seed: 1, numRuns: 80 });
});
