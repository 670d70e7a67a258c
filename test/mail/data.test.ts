import { expect, test } from "vitest";
import { InputError } from "../../src/util/errors.js";
import { MAIL, makeMailer } from "../support/mailer.js";

const json = (data) => JSON.stringify({ ...MAIL, ...data });
const attach = (fields) => ({ attachments: [{ filename: "a.txt", content: "aGk=", ...fields }] });

test.each([
  [" ada@example.com\n", ["ada@example.com"]],
  ["Ada <ada@example.com>; bob@example.com,", ["ada@example.com", "bob@example.com"]],
  ['"Lovelace, \\"Ada\\" <x>" <ada@example.com>', ["ada@example.com"]],
  ["ada@example.com <ada@example.com>", ["ada@example.com"]],
  [
    ["o'neil+tag@mail.example.com", "root@localhost"],
    ["o'neil+tag@mail.example.com", "root@localhost"],
  ],
  ['"a b"@example.com, a@[127.0.0.1]', ['"a b"@example.com', "a@[127.0.0.1]"]],
  ["José <josé@bücher.example>", ["josé@bücher.example"]],
])("reads the recipients in %j", (email, expected) => {
  const { task } = makeMailer({});
  task.check(json({ email }));
  expect(task.describe({ data: json({ email }) }).recipients).toEqual(expected);
});

test.each([
  ...[
    "a b@example.com",
    "ada",
    "ada@",
    "@example.com",
    "ada@@example.com",
    "ada@example..com",
    "ada@example.com.",
    "ada@bücher.example/x",
    "Ada <ada@example.com",
    "ada@example.com bob@example.com",
    "ada@example.com <bob@example.com>",
  ].map((email) => [{ email }, `"email" has a bad address: "${email}"`]),
  [{ email: "ada@example.com, bob" }, 'bad address: "bob"'],
  [{ email: `${"a".repeat(250)}@example.com` }, "bad address"],
  [{ cc: "Ada\r\nBcc: x <ada@example.com>" }, '"cc" has a bad address: "Ada\\u000d\\nBcc'],
  [{ bcc: [{ address: "ada@example.com" }] }, '"bcc" must be an address'],
  [{ from: "a@example.com, b@example.com" }, '"from" must be a single address'],
  [{ email: [], subject: " ", message: "" }, 'no "email", no "subject", no "message" or "text"'],
  [{ message: { path: "/etc/passwd" } }, '"message" must be text'],
  [{ text: { href: "http://127.0.0.1/" } }, '"text" must be text'],
  [{ bbc: "x@example.com" }, 'unknown field "bbc"; did you mean "bcc"?'],
  [{ reply_to: "x@example.com" }, 'did you mean "replyTo"?'],
  [{ CC: "x@example.com" }, 'did you mean "cc"?'],
  [{ form: "x@example.com" }, 'did you mean "from"?'],
  [{ message: null, mesage: "Hi" }, 'did you mean "message"?'],
  [{ to: "x@example.com" }, 'did you mean "email"?'],
  [{ attachment: [] }, 'did you mean "attachments"?'],
  [{ headers: { "X-A": "1\r\nBcc: x@example.com" } }, 'the header "X-A" has a line break'],
  [{ headers: { "X-A": { prepared: true, value: "1" } } }, 'the header "X-A" must be text'],
  [{ headers: { "X A:": "1" } }, "no space or colon"],
  [{ headers: { BCC: "x@example.com" } }, 'comes from the "bcc" field'],
  [{ headers: { "Content-Type": "text/plain" } }, "cannot be set"],
  [{ headers: { "List-Help": "x".repeat(1000) } }, "more than 987 characters"],
  [attach({ path: "/etc/passwd" }), 'attachment 1: "path" is not allowed'],
  [attach({ href: "http://127.0.0.1/" }), 'attachment 1: "href" is not allowed'],
  [attach({ content: { path: "/etc/passwd" } }), '"content" must be text'],
  [attach({ content: "plain words." }), '"content" is not base64'],
  [attach({ content: "aGk=aGk=" }), '"content" is not base64'],
  [attach({ content: "text", encoding: "utf8" }), '"content" is not base64'],
  [attach({ filename: undefined }), '"filename" is missing'],
  [attach({ contentType: "text/plain\r\nX: 1" }), '"contentType" must be a media type'],
  [{ attachments: ["/etc/passwd"] }, "attachment 1: it must be an object"],
])("refuses %j when it is added, and fails it if it is run", async (data, complaint) => {
  const { task, send } = makeMailer({});
  expect(() => task.check(json(data))).toThrow(InputError);
  expect(() => task.check(json(data))).toThrow(complaint);
  expect(await send(data)).toMatchObject({ kind: "failed", reason: expect.stringContaining(complaint) });
});

test("leaves an application's own fields and empty optional ones alone", () => {
  const data = { user_id: 7, test: true, locale: "de", constructor: "x", cc: "", bcc: null, headers: [] };
  expect(() => makeMailer({}).task.check(json({ ...data, ...attach({ content: "aGk=\r\n" }) }))).not.toThrow();
});

test("lists whatever recipients it can from data that is wrong", () => {
  const { task } = makeMailer({});
  const recipients = (data) => task.describe({ data }).recipients;
  expect(["null", "[]", "7", "{"].flatMap((data) => recipients(data))).toEqual([]);
  expect(recipients('{"email":"ada@example.com","cc":7,"bcc":"b@example.com"}')).toEqual([
    "ada@example.com",
    "b@example.com",
  ]);
});

test("accepts an application's own fields, though they are one letter from a mail's", () => {
  const own = { form: "contact", ccy: "EUR", acc: ["4711"], next: "/thanks", test: "B", header: "Hi", messages: [] };
  expect(() => makeMailer({}).task.check(json(own))).not.toThrow();
});
