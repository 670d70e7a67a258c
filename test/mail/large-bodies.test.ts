// A mail is sent in memory of a few times its size, however short its lines.
import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Job, JobQueue } from "../../src/index.js";
import { makeHome } from "../support/home.js";

const LINES = 2_000_000;
const HEADERS = "To: ada@example.com\nSubject: Log\n";
const lines = (line: string) => line.repeat(LINES);
const crlf = (text: string) => Buffer.from(text.replaceAll("\n", "\r\n"));

test("8 MB of short lines go out whole, with a heap of 128 MB", async () => {
  const home = makeHome({ env: { SMTP_SAVE_TO: "outbox", SMTP_FROM: "app@example.com" } });
  const queue = new JobQueue({ home: home.dir });
  const sendmail = (rest: string) => queue.sendmail(HEADERS + rest, { recipientsFromHeaders: true });
  const add = (message: string) =>
    queue.addJob(new Job("Send Email", { email: "ada@example.com", subject: "Log", message }));
  const withLongLine = `${"x".repeat(2000)}\n${lines("abc\n")}`;
  const html = lines("<b>\n").replace("<b>", "</b>");
  const bodies = {
    [await sendmail(`\n${lines("abc\n")}`)]: lines("abc\n"),
    [await sendmail(`\n${withLongLine}`)]: withLongLine,
    [await add(lines("abc\n"))]: lines("abc\n"),
    [await add(html)]: html,
  };
  await queue.close();

  const run = await home.start(["run"], { env: { NODE_OPTIONS: "--max-old-space-size=128" } }).ended;
  expect(run.code, run.stderr).toBe(0);
  for (const [id, body] of Object.entries(bodies)) {
    const file = readdirSync(home.path("outbox")).find((name) => name.includes(id));
    const [headers, sent] = readFileSync(home.path(`outbox/${file}`), "latin1").split("\r\n\r\n");
    expect(Buffer.from(sent, headers.includes("base64") ? "base64" : "latin1").equals(crlf(body)), id).toBe(true);
  }
});
