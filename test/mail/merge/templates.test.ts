// A mail that is written once, in the home's templates/.
import { symlinkSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { JobQueue } from "../../../src/index.js";
import { example } from "../../support/examples.js";
import { makeHome, relayForTest } from "../../support/home.js";

const WELCOME = "---\nsubject: Welcome, {{name}}\n---\nHello **{{name}}**\n";
const BARE = { "layout.html": "{{content}}" };

function withTemplates(files: Record<string, string | Buffer>, env = undefined) {
  const home = makeHome({ env });
  for (const [name, content] of Object.entries(files)) home.write(`templates/${name}`, content);
  const queue = new JobQueue({ home: home.dir });
  onTestFinished(() => queue.close());
  const fill = async (template, values = {}, fields = {}) =>
    JSON.parse((await queue.fillTemplate(template, values, { email: "ada@example.com", ...fields })).getTaskJson());
  return { home, queue, fill };
}

test("a template is filled when the job is added, and arrives as HTML and as text", async () => {
  const relay = await relayForTest();
  const { home } = withTemplates({ "welcome.md": `${WELCOME}\nOrder {{id}}: {{sum}}, for {{email}}` }, relay.env);
  const data = '{"name":"Ada","id":123456789012345678901,"sum":1.50,"bcc":"eve@example.org"}';
  await home.add("--to", "Ada <ada@example.com>", "--template", "welcome", "--data", data);
  home.write("templates/welcome.md", "changed");
  await home.jobq("run");
  const [{ recipients, parsed }] = relay.mails;
  expect(recipients).toEqual(["ada@example.com"]);
  expect(parsed.subject).toBe("Welcome, Ada");
  expect(parsed.text.trim()).toBe("Hello Ada\n\nOrder 123456789012345678901: 1.50, for ada@example.com");
  expect(parsed.html).toMatch(/color-scheme.*<title>Welcome, Ada<\/title>.*<strong>Ada<\/strong>/s);
});

test("--csv takes --template, and --message-file takes Markdown with or without it", async () => {
  const { home } = withTemplates({ ...BARE, "welcome.md": WELCOME });
  const csv = home.write("people.csv", "Email,Name\nada@example.com,Ada\n");
  const file = home.path("templates/welcome.md");
  await home.add("--csv", csv, "--template", "welcome");
  await home.add("--csv", csv, "--message-file", file);
  await home.add("--message-file", file, "--data", '{"email":"ada@example.com","name":"Ada"}');
  const mail = { email: "ada@example.com", subject: "Welcome, Ada", message: "<p>Hello <strong>Ada</strong></p>\n" };
  expect((await home.list()).map(({ taskData }) => taskData)).toEqual([mail, mail, mail]);
});

test("a subject that nothing fills draws a warning that names --template", async () => {
  const add = (...args: string[]) => makeHome().jobq("add", "--to", "ada@example.com", "--subject", ...args);
  expect((await add("Hi {{name}}", "--text", "x", "--data", '{"name":"Ada"}')).stderr).toMatch(/warning.*--template/s);
  expect((await add("Log", "--text", "failed at {{name}}")).stderr).not.toContain("warning");
});

const VALUE = "*a* [b](http://c.example) <i>`|` &amp; www.d.example\n\n# e 0jobqvalue0x";
const ESCAPED = VALUE.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;");

test.each([
  ["{{x}}", "<p>X</p>"],
  ["# {{x}}", "<h1>X</h1>"],
  ["`{{x}}`", "<p><code>X</code></p>"],
  ["```\n{{x}}\n```", "<pre><code>X</code></pre>"],
  ["[{{x}}]({{x}})", '<p><a href="X">X</a></p>'],
  ["<div><{{x}}></div>", "<div>&lt;X></div>"],
  ["{% capture y %}{{x}}{% endcapture %}{{y | strip}}", "<p>X</p>"],
  ["|h|\n|-|\n{% for i in (1..2) %}\n|{{x}}|\n{% endfor %}\n", "<tr><td>X</td></tr><tr><td>X</td></tr>"],
])("a value stays text in the Markdown %j", async (markdown, html) => {
  const { message } = await withTemplates(BARE).fill({ markdown }, { x: VALUE });
  expect(message.replaceAll(ESCAPED, "X").replaceAll("\n", "")).toContain(html);
});

test("the layout wraps either kind with the same values, but no whole document", async () => {
  const { fill } = withTemplates({
    "layout.html": "<h1>{{subject}}</h1>{{ content }}<p>For {{name}}</p>",
    "shop/a.html": "<p>{{name}}</p>",
    "b.html": "---\nsubject: B\n---\n<html><p>{{name}}</p></html>",
  });
  const values = { name: "<b>", content: "x" };
  expect((await fill("shop/a", values, { subject: "Hi {{name}}" })).message).toBe(
    "<h1>Hi &lt;b&gt;</h1><p>&lt;b&gt;</p><p>For &lt;b&gt;</p>",
  );
  expect((await fill("b", values)).message).toBe("<html><p>&lt;b&gt;</p></html>");
});

test("front matter gives any field, as an editor on Windows saves it, and a flag wins", async () => {
  const lines = [
    "\ufeff---",
    "# A comment",
    "Subject: {{name}}: order #12",
    'from: "Shop, Inc." <shop@example.com>',
    "reply-to: '{{name}} <help@example.com>'",
    "cc: [a@example.com, b@example.com]",
    "bcc:",
    "- c@example.com",
    "account: news",
    "headers:",
    '  X-Name: "{{name | default: "you"}}"',
    "inline: logo.png",
    "text: |",
    "  Hi",
    "  {{name}}",
    "---",
    "Hi",
  ];
  const { fill } = withTemplates({ ...BARE, "a.md": lines.join("\r\n"), "logo.png": "hi" });
  expect(await fill("a", { name: "A,\nB" }, { smtpAccount: "shop", headers: { "X-Own": "1" } })).toEqual({
    email: "ada@example.com",
    subject: "A, B: order #12",
    from: '"Shop, Inc." <shop@example.com>',
    replyTo: '"A, B" <help@example.com>',
    cc: ["a@example.com", "b@example.com"],
    bcc: "c@example.com",
    smtpAccount: "shop",
    headers: { "X-Name": "A, B", "X-Own": "1" },
    attachments: [{ filename: "logo.png", content: "aGk=", cid: "logo.png" }],
    text: "Hi\nA,\nB",
    message: "<p>Hi</p>\n",
  });
});

test("a value may be left out where the template tests for it", async () => {
  const markdown = '{{name | default: "you"}}{% if coupon %}{{coupon}}{% endif %}';
  expect((await withTemplates(BARE).fill({ markdown })).message).toBe("<p>you</p>\n");
});

test.each([
  ["welcom", 'the nearest is "welcome"'],
  ["welcome", "uses {{name}}, which has no value"],
  [{ markdown: "{{size}}" }, "uses {{size}}"],
  [{ markdown: "{{user.name}}" }, "uses {{user.name}}"],
  [{ markdown: "{{user}}" }, "an object cannot be shown"],
  [{ markdown: "---\nsubject: x\n---\n\n{% if %}" }, "line:5"],
  [{ markdown: "---\nsubjet: x\n---\n" }, 'the nearest is "subject"'],
  [{ markdown: "---\nsubject: x\n\nHi" }, "no closing line"],
  ["../secret", "is outside"],
  ["link", "leads outside"],
  [{ markdown: "---\nattach: ../secret.md\n---\n" }, "leads outside"],
  [{ markdown: '{% include "../secret.md" %}' }, "cannot read files"],
])("refuses the template %j", async (template, complaint) => {
  const { home, fill } = withTemplates({ "welcome.md": WELCOME });
  symlinkSync(home.write("secret.md", "secret"), home.path("templates/link.md"));
  await expect(fill(template, { user: {} })).rejects.toThrow(complaint);
});

test("the manual's template works as it is written", async () => {
  const { fill } = withTemplates({ "welcome.md": example("docs/templates.md", "templates/welcome.md") });
  const mail = await fill("welcome", { name: "Ada", link: "https://example.com/p/7" });
  expect(mail.message).toContain('<a href="https://example.com/p/7">Choose a password</a>');
});
