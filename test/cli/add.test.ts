import { existsSync, readdirSync, truncateSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { fixture, makeHome } from "../support/home.js";
import { jsonLines, mailEntry, SHELL_TASKS } from "../support/jobs.js";

const MAIL = ["add", "--task", "Send Email"];
const MEGABYTE = 1024 * 1024;

describe("add", () => {
  test("prints the id and nothing else, once the job is in jobs.json", async () => {
    const home = makeHome({ config: {} });
    const added = await home.jobq(
      ...MAIL,
      "--email",
      "ada@example.com",
      "--subject",
      "--version",
      "--message",
      "<p>Hi</p>",
    );
    expect(added).toMatchObject({ code: 0, stderr: "", stdout: expect.stringMatching(/^job_[0-9a-f]{14}\.\d{8}\n$/) });
    expect(JSON.parse(home.read("jobs.json"))).toMatchObject([
      {
        id: added.stdout.trim(),
        taskName: "Send Email",
        taskData: { email: "ada@example.com", subject: "--version", message: "<p>Hi</p>" },
      },
    ]);
  });

  test("takes --data inline, from a file and from stdin, digit for digit", async () => {
    const home = makeHome({ config: { tasks: SHELL_TASKS } });
    const data = '{"order":130775545883395173,"price":1.50,"name":"José"}';
    await home.add("--task", "Quick", "--data", data);
    await home.add(
      "--task",
      "Quick",
      "--data",
      `@${home.write("data.json", Buffer.from(`\ufeff${data}\r\n`, "utf16le"))}`,
    );
    await home.start(["add", "--task", "Quick", "--data", "-"], { input: data.replaceAll(",", ",\n  ") }).ended;
    expect((await home.jobq("list", "--json")).stdout.split(data)).toHaveLength(4);
  });

  test("lets the flags of a mail override --data", async () => {
    const home = makeHome();
    await home.add(
      "--task",
      "send email",
      "--data",
      JSON.stringify(mailEntry("a@example.com").taskData),
      "--to",
      "b@example.com",
    );
    expect((await home.list())[0].taskData).toEqual(mailEntry("b@example.com").taskData);
  });

  test("keeps the bodies from --message-file and from --text-file on stdin, and an inline image's cid", async () => {
    const home = makeHome();
    const html = '<img src="cid:logo.png">';
    const files = ["--message-file", home.write("body.html", html), "--inline", home.write("logo.png", "png")];
    const args = [...MAIL, "--to", "a@example.com", "--subject", "Invoice", ...files, "--text-file", "-"];
    await home.start(args, { input: "Plain words" }).ended;
    expect(await home.list()).toMatchObject([
      { taskData: { message: html, text: "Plain words", attachments: [{ cid: "logo.png" }] } },
    ]);
  });

  test("names the missing fields off a terminal, and does not wait for them", async () => {
    const { code, stderr } = await makeHome().jobq(...MAIL);
    expect(code).toBe(64);
    expect(stderr).toMatch(/email.*subject.*message/);
  });

  test.each([
    [["--to", "not-an-address"], 65, "not-an-address"],
    [["--data", "{oops}"], 65, "line 1, column 2"],
    [["--attach", "/no/such/file"], 65, "no such file"],
    [["--at", "03/04/2027"], 64, "ambiguous"],
    [["--at", "2027-02-30"], 64, "not a valid time"],
    [["--delay", "soon"], 64, "duration"],
    [["--delay", "1h", "--at", "2027-01-01"], 64, "--at"],
    [["--attempts", "0"], 64, "whole number"],
    [["--queue", "a,b"], 64, "queue"],
    [["--key", ""], 64, "key"],
    [["--home", ""], 64, "empty"],
    [["--raw", "{}"], 64, "--raw"],
    [["stray"], 64, "too many arguments"],
  ])("refuses %j and stores nothing", async (flags, code, words) => {
    const home = makeHome();
    const result = await home.jobq(...MAIL, "--to", "a@example.com", "--subject", "s", "--text", "t", ...flags);
    expect(result).toMatchObject({ code, stdout: "", stderr: expect.stringContaining(words) });
    expect(readdirSync(home.dir)).toEqual([]);
  });

  test.each([
    ["2099-07-01 09:30", "2099-07-01T07:30:00.000Z"],
    ["2099-01-01T09:30:15", "2099-01-01T08:30:15.000Z"],
    ["2099-01-02", "2099-01-01T23:00:00.000Z"],
    ["2099-01-01T09:30Z", "2099-01-01T09:30:00.000Z"],
    ["2099-01-01 09:30 -05:30", "2099-01-01T15:00:00.000Z"],
  ])("reads --at %s in Berlin as %s", async (time, availableAt) => {
    const home = makeHome();
    await home.start(["add", "--task", "Any", "--at", time], { env: { TZ: "Europe/Berlin" } }).ended;
    expect(await home.list()).toMatchObject([{ state: "delayed", availableAt }]);
  });

  test("accepts an unknown task with a warning that suggests the nearest name", async () => {
    const result = await makeHome().jobq("add", "--task", "Send Emial");
    expect(result).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^job_/),
      stderr: expect.stringContaining('"Send Email"'),
    });
  });

  test("--dry-run shows the mail as text, and creates nothing", async () => {
    const home = makeHome();
    const { stdout } = await home.jobq(
      ...MAIL,
      "--to",
      "a@example.com",
      "--subject",
      "Hi",
      "--text",
      "one\n\u001b[2J",
      "--dry-run",
      "--home",
      home.path("new"),
    );
    expect(stdout).toContain("To: a@example.com\nSubject: Hi\n\none\n\\u001b[2J\n");
    expect(existsSync(home.path("new"))).toBe(false);
  });

  test("adds that race with one key queue one job, and the key outlives it", async () => {
    const home = makeHome({ config: { tasks: SHELL_TASKS } });
    const add = () => home.add("--task", "Quick", "--key", "invoice-7");
    const ids = new Set(await Promise.all(Array.from({ length: 8 }, add)));
    expect(await home.list()).toHaveLength(1);
    expect(JSON.parse((await home.jobq("run", "--json")).stdout).done).toBe(1);
    expect(ids).toEqual(new Set([await add()]));
    expect(await home.list()).toEqual([]);
  });

  test("sync reports the job's own failure, and null says that it discards", async () => {
    const home = makeHome({ config: { tasks: SHELL_TASKS } });
    expect((await home.jobq("add", "--task", "Quick", "--connection", "sync")).stdout).toBe(home.read("ran"));
    expect(await home.jobq("add", "--task", "Broken", "--connection", "sync")).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining("it broke"),
    });
    expect(await home.jobq("add", "--task", "Quick", "--connection", "null")).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("discards"),
    });
    expect(await home.list()).toEqual([]);
  });
});

describe("add --raw and --batch", () => {
  test("queues raw payloads as they were given", async () => {
    const home = makeHome();
    expect((await home.add("--batch", fixture("raw-payloads.jsonl"))).split("\n")).toHaveLength(4);
    await home.add("--raw", '{"job": "Other@go", "data": 1, "maxTries": 7, "backoff": "1,5", "timeout": 30}');
    expect(await home.list()).toMatchObject([
      { taskName: "Acme\\Jobs\\FooJob", taskData: { fooBar: "abc-123" } },
      { taskName: "Acme\\Jobs\\FooJob@archive", taskData: [1, 2, 3] },
      { taskData: "just a string", failOnTimeout: false },
      { taskName: "Send Email" },
      { maxAttempts: 7, backoff: [1, 5], timeout: 30 },
    ]);
  });

  test("refuses serialized PHP, and says why", async () => {
    const payload = JSON.stringify({
      job: "Illuminate\\Queue\\CallQueuedHandler@call",
      data: { command: 'O:3:"Foo":0:{}' },
    });
    expect(await makeHome().jobq("add", "--raw", payload)).toMatchObject({
      code: 65,
      stderr: expect.stringContaining("only Laravel can run"),
    });
  });

  test.each([
    [
      "a bad address",
      jsonLines([mailEntry("a@example.com"), mailEntry("b@example.com"), mailEntry("nobody")]),
      "line 3",
    ],
    [
      "a record that is cut off",
      `${jsonLines([mailEntry("a@example.com")])}{"taskName": "A"\n{"taskName": "B"}\n`,
      "line 2",
    ],
    ["a state that does not exist", jsonLines([mailEntry("a@example.com", { state: "done" })]), "line 1"],
    ["broken JSON", `${jsonLines([mailEntry("a@example.com")])}\n{"taskName": }\n`, "line 3"],
    ["a bad element of an array", JSON.stringify([mailEntry("a@example.com"), { taskData: {} }], null, 2), "line 10"],
  ])("names the line of %s, and adds none", async (_, input, line) => {
    const home = makeHome();
    expect(await home.start(["add", "--batch", "-"], { input }).ended).toMatchObject({
      code: 65,
      stdout: "",
      stderr: expect.stringContaining(line),
    });
    expect(await home.list()).toEqual([]);
  });

  test("restores a backup as it was, and skips what is already stored", async () => {
    const [from, to] = [makeHome({ config: { tasks: SHELL_TASKS } }), makeHome()];
    from.write(
      "jobs.json",
      JSON.stringify([
        17,
        mailEntry("a@example.com", { progress: { step: 1 }, queue: "bulk", availableAt: "2099-01-01" }),
      ]),
    );
    await from.add("--task", "Broken", "--key", "k");
    await from.add("--task", "Broken", "--attempts", "1");
    await from.jobq("run");
    const { stdout: backup } = await from.jobq("list", "--json");
    for (let time = 0; time < 2; time++) await to.start(["add", "--batch", "-"], { input: backup }).ended;
    expect((await to.list()).map(({ state }) => state)).toEqual(["delayed", "delayed", "failed", "failed"]);
    expect((await to.jobq("list", "--json")).stdout).toBe(backup);
  });

  test("two lines with one id are two jobs, and two with one key are one", async () => {
    const home = makeHome();
    const lines = [{ id: "x" }, { id: "x" }, { key: "k" }, { key: "k" }].map((fields) =>
      mailEntry("a@example.com", fields),
    );
    const ids = (await home.add("--batch", home.write("batch", jsonLines(lines)))).split("\n");
    expect(ids[3]).toBe(ids[2]);
    expect((await home.list()).map(({ id }) => id)).toEqual(ids.slice(0, 3));
  });

  test("adding a batch again adds nothing, also where its lines share an id", async () => {
    const home = makeHome();
    const batch = home.write(
      "batch",
      jsonLines(["a", "b", "c"].map((to) => mailEntry(`${to}@example.com`, { id: "x" }))),
    );
    const ids = await home.add("--batch", batch);
    expect(await home.add("--batch", batch)).toBe(ids);
    expect(await home.list()).toHaveLength(3);
  });

  test("the id that a repeated line gets is never another line's", async () => {
    const add = (home, lines) => home.add("--batch", home.write("batch", jsonLines(lines)));
    const line = (id) => mailEntry("a@example.com", { id });
    const [, , derived] = (await add(makeHome(), ["w", "x", "x"].map(line))).split("\n");
    for (const ids of [
      [derived, "x", "x"],
      ["w", "x", "x", derived],
    ]) {
      const home = makeHome();
      await add(home, ids.map(line));
      expect(await home.list()).toHaveLength(ids.length);
    }
  });
});

describe("limits", () => {
  const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);

  test("takes nesting 100 deep, and no more", async () => {
    const home = makeHome();
    await home.add("--task", "Any", "--data", nested(100));
    for (const depth of [101, 50_000]) {
      expect(await home.jobq("add", "--task", "Any", "--data", nested(depth))).toMatchObject({
        code: 65,
        stderr: expect.stringContaining("100 levels"),
      });
    }
  });

  test("refuses a job over 50 MB, as a file, on stdin, or once it is encoded", async () => {
    const home = makeHome();
    const refused = { code: 65, stdout: "", stderr: expect.stringContaining("50 MB") };
    truncateSync(home.write("huge", ""), 4096 * MEGABYTE);
    expect(await home.jobq("add", "--task", "Any", "--data", `@${home.path("huge")}`)).toMatchObject(refused);
    expect(
      await home.start(["add", "--task", "Any", "--data", "-"], { input: Buffer.alloc(51 * MEGABYTE, "1") }).ended,
    ).toMatchObject(refused);
    truncateSync(home.path("huge"), 40 * MEGABYTE);
    expect(
      await home.jobq(...MAIL, "--to", "a@example.com", "--subject", "s", "--text", "t", "--attach", home.path("huge")),
    ).toMatchObject(refused);
  });

  test("a queue at 256 MB refuses more, points to the server drivers, and still drains", async () => {
    const home = makeHome({ config: { tasks: SHELL_TASKS } });
    const bytes = Buffer.alloc(256 * MEGABYTE, " ");
    bytes.write('[{"id": "last", "taskName": "Quick", "taskData": {}}]');
    home.write("jobs.json", bytes);
    expect(await home.jobq("add", "--task", "Quick")).toMatchObject({
      code: 65,
      stdout: "",
      stderr: expect.stringMatching(/256 MB.*server driver/s),
    });
    await home.jobq("run");
    expect(home.read("ran")).toBe("last\n");
    await home.add("--task", "Quick");
  });
});
