import { describe, expect, test } from "vitest";
import { makeHome, relayForTest } from "../support/home.js";
import { addresses, jsonLines, SHELL_TASKS } from "../support/jobs.js";
import { lacksTerminal, onTerminal } from "../support/shell.js";

describe.skipIf(lacksTerminal())("add and run on a terminal", () => {
  const inHome = (home, command, env = {}) =>
    onTerminal(command, { cwd: home.dir, env: { JOBQ_HOME: home.dir, ...env } });

  test("add asks for the three fields, asks again for a bad address, and prints only the id", async () => {
    const home = makeHome();
    const terminal = inHome(home, 'jobq add --task "Send Email" > id');
    await terminal.answer("Recipient email:", "nobody\r");
    await terminal.answer("jobq: ", "ada@example.com\r");
    await terminal.answer("Subject:", "Grüße\r");
    await terminal.answer("Message", "<p>Hi</p>\r\u0004");
    expect(await terminal.ended).toBe(0);
    expect(await home.list()).toMatchObject([
      { id: home.read("id").trim(), taskData: { email: "ada@example.com", subject: "Grüße", message: "<p>Hi</p>" } },
    ]);
  });

  test("Ctrl-C at a question queues nothing", async () => {
    const home = makeHome();
    const terminal = inHome(home, 'jobq add --task "Send Email" --to ada@example.com');
    await terminal.answer("Subject:", "\u0003");
    expect([await terminal.ended, await home.list()]).toEqual([64, []]);
  });

  const LONG = Array.from({ length: 3000 }, (_, index) => `Zeile ${index}: Grüße`).join("\n");

  test.each([
    ["three lines", "one\rtwo\rthree\r", "one\ntwo\nthree"],
    ["blank lines, indents and a lone dot", "\rone\r\r\r\ttwo\r.\r  three\r", "\none\n\n\n\ttwo\n.\n  three"],
    ["no line break at its end", "one\rtwo", "one\ntwo"],
    ["Windows and Unix line breaks", "one\r\n\r\ntwo\n\nthree\n", "one\n\ntwo\n\nthree"],
    ["3,000 lines", LONG, LONG],
    ["one line of 100 KB", "<p>Hi</p> ".repeat(10_000), "<p>Hi</p> ".repeat(10_000)],
  ])("add reads a pasted message with %s until Ctrl-D", async (_, pasted, message) => {
    const home = makeHome();
    const terminal = inHome(home, "jobq add --to ada@example.com --subject Hi");
    await terminal.answer("Ctrl-D", `${pasted}\u0004`);
    expect(await terminal.ended).toBe(0);
    expect(await home.list()).toMatchObject([{ taskData: { message } }]);
  });

  test("a paste at the first question answers the later ones, and its line breaks reach the recipient", async () => {
    const relay = await relayForTest();
    const home = makeHome({ env: relay.env });
    const terminal = inHome(home, 'jobq add --task "Send Email"');
    await terminal.answer("Recipient email:", "ada@example.com\rNews\rDear Ada,\r\rsee y");
    await terminal.answer("Ctrl-D", "ou soon\u0004");
    expect(await terminal.ended).toBe(0);
    expect(terminal.screen()).toContain("Subject: News");
    expect((await home.jobq("run")).code).toBe(0);
    const mail = relay.mails[0].parsed;
    expect([mail.subject, mail.text.trim(), mail.html.trim()]).toEqual([
      "News",
      "Dear Ada,\n\nsee you soon",
      "Dear Ada,<br><br>see you soon",
    ]);
  });

  test.each([
    ["Ctrl-C after some lines", "one\rtwo\r\u0003"],
    ["Ctrl-D with no text", "\u0004"],
  ])("%s at the message queues nothing", async (_, keys) => {
    const home = makeHome();
    const terminal = inHome(home, "jobq add --to ada@example.com --subject Hi");
    await terminal.answer("Message", keys);
    expect([await terminal.ended, await home.list()]).toEqual([64, []]);
  });

  test.each([
    ["a line", "Hi\rthere\r"],
    ["half a line", "Hi\rthere"],
  ])("%s left over after the last question is refused", async (_, keys) => {
    const home = makeHome();
    const terminal = inHome(home, "jobq add --to ada@example.com --message Hello");
    await terminal.answer("Subject:", keys);
    expect([await terminal.ended, await home.list()]).toEqual([64, []]);
    expect(terminal.screen()).toContain("more lines were given than were asked for");
  });

  test("an idle run says so", async () => {
    const terminal = inHome(makeHome(), "jobq run");
    await terminal.ended;
    expect(terminal.screen()).toBe("No jobs to process\n");
  });

  test.each([
    [{}, true],
    [{ NO_COLOR: "1" }, false],
  ])("a long drain shows a progress bar; with %j, colour is %s", async (env, coloured) => {
    const home = makeHome({ config: { tasks: { ...SHELL_TASKS, Slow: { command: ["sleep", "0.35"] } } } });
    await home.add(
      "--batch",
      home.write("batch", jsonLines(["Slow", "Quick"].map((taskName) => ({ taskName, taskData: {} })))),
    );
    const terminal = inHome(home, "jobq run", env);
    await terminal.ended;
    expect(terminal.screen()).toMatch(/Running █+░+ 1\/2/);
    expect(terminal.raw().includes("\u001b[32m")).toBe(coloured);
  });

  test("a large mail merge shows a progress bar", async () => {
    const home = makeHome();
    home.write("people.csv", ["email", ...addresses(1000)].join("\n"));
    const terminal = inHome(
      home,
      `jobq add --task "Send Email" --csv people.csv --subject 'Hi {{email}}' --text '{{email}}' --dry-run`,
    );
    await terminal.ended;
    expect(terminal.screen()).toMatch(/Merging [█░]+ \d+\/1000/);
  });
});
