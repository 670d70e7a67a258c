import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, statSync } from "node:fs";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { JobQueue } from "../../../src/index.js";
import { modeOf, temporaryFolder } from "../../support/home.js";
import { fakeClock } from "../../support/mailer.js";
import { postOffice, UNKNOWN } from "./support.js";

const DAY = 86_400_000;
const headerOf = (raw: string, name: string) => new RegExp(`^${name}: (.*)\r$`, "m").exec(raw)?.[1];
const bodyOf = (raw: string) => raw.slice(raw.indexOf("\r\n\r\n"));
const keptFiles = (home) =>
  readdirSync(home.path("kept-mail"), { recursive: true })
    .map((name) => home.path(`kept-mail/${name}`))
    .filter((path) => statSync(path).isFile() && statSync(path).size > 0);

describe("keepMail", () => {
  it("is off by default, and resend says how to turn it on", async () => {
    const { add, run, home } = await postOffice();
    const id = await add("ada@example.com");
    await run();
    expect(existsSync(home.path("kept-mail"))).toBe(false);
    for (const args of [
      ["resend", id],
      ["show", id, "--eml"],
    ]) {
      const { code, stdout, stderr } = await home.jobq(...args);
      expect([code > 0, stdout]).toEqual([true, ""]);
      expect(stderr).toContain('"keepMail": "30d"');
    }
  });

  it("keeps the very bytes, privately, with a shared attachment once, and for as long as it says", async () => {
    fakeClock(["Date"]);
    const { add, run, home, relay, queue, history } = await postOffice({ keepMail: "45d" });
    const attachments = [{ filename: "terms.pdf", content: randomBytes(100_000) }];
    await add("ada@example.com", { attachments });
    await run();
    vi.setSystemTime(Date.now() + 40 * DAY);
    await add("bob@example.com", { attachments, subject: "Grüße" });
    await run();
    const [bobs, adas] = await history();
    expect(Buffer.from(await queue.emlOf(adas)).toString()).toBe(relay.mails[0].raw);
    expect(keptFiles(home).reduce((sum, path) => sum + statSync(path).size, 0)).toBeLessThan(150_000);
    expect(keptFiles(home).map(modeOf)).toEqual([0o600, 0o600, 0o600]);

    vi.setSystemTime(Date.now() + 6 * DAY);
    await expect(queue.emlOf(adas)).rejects.toThrow("is not kept");
    await run();
    expect(keptFiles(home)).toHaveLength(2);
    expect(Buffer.from(await queue.emlOf(bobs)).toString()).toBe(relay.mails[1].raw);
    vi.setSystemTime(Date.now() + 40 * DAY);
    await run();
    expect(keptFiles(home)).toEqual([]);
  });

  it("is part of a backup", async () => {
    const { add, run, queue, relay } = await postOffice({ keepMail: "30d" });
    const id = await add("ada@example.com", { attachments: [{ filename: "a.pdf", content: randomBytes(9000) }] });
    await run();
    const copy = `${temporaryFolder()}/backup`;
    await queue.backup(copy);
    const restored = new JobQueue({ home: copy });
    onTestFinished(() => restored.close());
    const { finished } = await restored.findJob(id);
    expect(Buffer.from(await restored.emlOf(finished)).toString()).toBe(relay.mails[0].raw);
  });

  it("sends mail even when it cannot be kept", async () => {
    const { add, run, home } = await postOffice({ keepMail: "30d" });
    home.write("kept-mail", "a file is in the way");
    await add("ada@example.com");
    expect(await run()).toMatchObject({ done: 1 });
  });
});

describe("resend", () => {
  it("queues a new mail for the To alone, or for one address", async () => {
    const { add, run, home, relay, queue } = await postOffice({ keepMail: "30d" });
    const headers = { "Message-ID": "<own@example.com>", Date: "Tue, 1 Dec 2026 09:00:00 +0000" };
    const fields = { cc: "cc@example.com", bcc: "bcc@example.com", bounceTo: "bounces@example.com", headers };
    const id = await add("Ada <ada@example.com>", { ...fields, text: "Grüße" }, { key: "k", mailing: "m" });
    await run();
    expect((await home.jobq("show", id, "--eml")).stdout).toBe(relay.mails[0].raw);
    expect((await home.jobq("show", id)).stdout).toContain("Grüße");
    const again = (await home.jobq("resend", "--key", "k")).stdout.trim();
    await queue.resend(id, { to: "Zoë <zoe@example.org>" });
    await run();

    const [first, second, third] = relay.mails;
    expect([second.recipients, third.recipients]).toEqual([["ada@example.com"], ["zoe@example.org"]]);
    for (const { raw, from } of [second, third]) {
      expect([from, bodyOf(raw)]).toEqual(["bounces@example.com", bodyOf(first.raw)]);
      expect(raw).not.toMatch(/cc@example.com|own@example.com|1 Dec 2026 09/);
    }
    expect(headerOf(second.raw, "Message-ID")).not.toBe(headerOf(third.raw, "Message-ID"));
    expect(headerOf(third.raw, "To")).toMatch(/^=\?UTF-8.* <zoe@example.org>$/i);
    expect((await queue.findJob(again)).finished.timeline).toMatchObject([{ event: "resent", of: id }]);
    expect((await queue.mailing("m")).total).toBe(1);
  });

  it("leaves out a raw message's hidden recipients, and refuses a mail that never went", async () => {
    const { add, run, relay, queue, replies } = await postOffice({ keepMail: "30d" });
    replies["dead@example.com"] = UNKNOWN;
    const raw = await queue.sendmail("To: root\nBcc: bob@example.com\n\nHi\n", { recipientsFromHeaders: true });
    const [hidden, dead] = [await add(null, { bcc: "bob@example.com" }), await add("dead@example.com")];
    await run();
    await expect(queue.resend(hidden)).rejects.toThrow("nobody but its cc and bcc");
    await expect(queue.resend(dead)).rejects.toThrow("has not been sent");
    await expect(queue.resend(raw, { to: "a@example.com, b@example.com" })).rejects.toThrow("single address");
    await queue.resend(raw);
    await run();
    expect(relay.mails.at(-1).recipients).toEqual(["ops@example.com"]);
  });
});
