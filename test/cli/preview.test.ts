// Seeing a mail before it goes.
import { simpleParser } from "mailparser";
import stringWidth from "string-width";
import { expect, onTestFinished, test } from "vitest";
import { Job, JobQueue } from "../../src/index.js";
import { makeSite } from "../mail/sendmail/support.js";
import { makeHome } from "../support/home.js";
import { lacksTerminal, onTerminal } from "../support/shell.js";

const FINISHED = Buffer.from(
  "To: root\nSubject: =?iso-8859-1?Q?Caf=E9?=\nContent-Type: text/plain; charset=iso-8859-1\n\nd\xe9j\xe0 \x1b[2J\n",
  "latin1",
);

test("show prints a composed or a finished mail readably, with no relay set up", async () => {
  const home = makeHome({ config: { aliases: { root: "ops@example.com" } } });
  const composed = await home.addMail("Zoë <z@example.com>", "--attach", home.write("a.pdf", Buffer.alloc(2048)));
  expect((await home.jobq("show", composed)).stdout).toMatch(
    /^To: Zoë <z@example.com>\nSubject: Hello\n.*^Attachment: a.pdf \(2 KB\)\n\nHello\n$/ms,
  );
  await home.start(["sendmail", "-t"], { input: FINISHED }).ended;
  const { stdout } = await home.jobq("show", (await home.list())[1].id);
  expect(stdout).toMatch(/^To: ops@example.com\nSubject: Café\n.*\n\ndéjà \\u001b\[2J\n$/ms);
  expect((await home.jobq("list")).stdout).toMatch(/SUBJECT\n.*Hello\n.*Café\n/);
});

test("--eml prints the message that is then sent, and a dry run queues nothing", async () => {
  const { home, deliver } = await makeSite();
  const dryRun = await home.addMail("ada@example.com", "--dry-run", "--eml");
  expect(await simpleParser(dryRun)).toMatchObject({ subject: "Hello", from: { text: "app@example.com" } });
  const id = await home.add("--task", "Send Email", "--to", "ada@example.com", "--subject", "Één", "--text", "Twee");
  const { stdout } = await home.jobq("show", id, "--eml");
  expect(await deliver()).toMatchObject([{ raw: stdout }]);
  expect(await home.jobq("show", id, "--eml")).toMatchObject({ code: 1, stdout: "" });
  expect((await home.jobq("show", await home.add("--task", "Other"), "--eml")).code).toBe(64);
});

test("the library gives a mail's HTML, and its attachments with their bytes", async () => {
  const queue = new JobQueue({ home: makeHome().dir });
  onTestFinished(() => queue.close());
  const attachments = [{ filename: "é.png", content: "AP8K", cid: "logo" }];
  const id = await queue.addJob(
    new Job("Send Email", { email: "a@example.com", subject: "x", message: "<b>Hi</b>", attachments }),
  );
  const mailOf = async (id: string) => queue.mailOf((await queue.findJob(id)).stored.job);
  const composed = await mailOf(id);
  const finished = await mailOf(await queue.sendmail(composed.eml, { recipientsFromHeaders: true }));
  for (const mail of [composed, finished]) {
    expect(mail.html.trim()).toBe("<b>Hi</b>");
    expect(mail.attachments).toEqual([
      { filename: "é.png", contentType: "image/png", cid: "logo", content: Buffer.from([0, 255, 10]) },
    ]);
  }
});

test.skipIf(lacksTerminal())("at 80 columns, list shows subjects and keeps every recipient whole", async () => {
  const home = makeHome();
  const addresses = ["augusta.ada.lovelace@analytical.example", "charles.babbage@example.com", "bob@example.com"];
  await home.addMail(addresses.join(), "--delay", "2h");
  const terminal = onTerminal("jobq list", { columns: 80, env: { JOBQ_HOME: home.dir } });
  await terminal.ended;
  for (const line of terminal.screen().split("\n")) expect(stringWidth(line), line).toBeLessThanOrEqual(80);
  for (const text of [...addresses, "Hello", "delayed"]) expect(terminal.screen()).toContain(text);
});
