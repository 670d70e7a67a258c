import { execFileSync } from "node:child_process";
import {
  appendFileSync,
  cpSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { Job, JobQueue } from "../../../src/index.js";
import { BIN, ROOT, start } from "../../support/command.js";
import { fixture, makeHome, relayForTest } from "../../support/home.js";
import { jsonLines, linesOf, mailEntry, SHELL_TASKS } from "../../support/jobs.js";
import { until } from "../../support/wait.js";

/** A queue so large that `add` only appends to its journal. */
function largeHome() {
  const home = makeHome({ config: { tasks: SHELL_TASKS } });
  home.write("jobs.json", JSON.stringify([{ id: "large", taskName: "Quick", taskData: "x".repeat(1_200_000) }]));
  return home;
}

const ids = async (home) => (await home.list()).map(({ id }) => id);

describe("jobs.json", () => {
  test("runs a PHP app's queue: two mails go, and the rest is kept with its data unchanged", async () => {
    const relay = await relayForTest();
    const home = makeHome({ env: relay.env });
    cpSync(fixture("php-jobs.json"), home.path("jobs.json"));
    const run = await home.jobq("run");
    expect(run.code).toBe(78);
    expect(run.stdout).toContain("has no task name");
    expect(relay.mails.map(({ parsed }) => parsed.subject)).toEqual(["Café opening 🎉", "Added by hand"]);
    expect(await home.list()).toMatchObject([
      { taskName: "Process Payment", state: "pending" },
      {
        id: "job_65a1b2c3d4e601.00000042",
        state: "failed",
        taskData: [],
        lastError: expect.stringContaining("no task name"),
      },
    ]);
    expect(home.read("jobs.json")).toContain('{"order_id":130775545883395173,"amount":99.99,"items":[],"meta":{}}');
    expect(await home.jobq("run")).toMatchObject({ code: 78, stdout: "" });
  });

  test("jobs.json.example runs as it is", async () => {
    const relay = await relayForTest();
    const home = makeHome({ env: relay.env });
    cpSync(`${ROOT}jobs.json.example`, home.path("jobs.json"));
    expect((await home.jobq("run")).code).toBe(0);
    expect(relay.mails).toHaveLength(2);
    expect(home.read("jobs.json")).toBe("[]\n");
  });

  test.each(["", " \r\n", "\ufeff", "[]"])("reads %j as an empty queue", async (content) => {
    const home = makeHome();
    home.write("jobs.json", content);
    expect(await home.list()).toEqual([]);
  });

  const clean = JSON.stringify(
    [mailEntry("José <jose@example.com>", { id: "a", createdAt: "2027-01-01T00:00:00Z" })],
    null,
    2,
  );
  test.each([
    ["a byte-order mark", `\ufeff${clean}`],
    ["CRLF and blank lines", `\r\n${clean.replaceAll("\n", "\r\n\r\n")}\r\n`],
    ["UTF-16 from PowerShell", Buffer.from(`\ufeff${clean}`, "utf16le")],
    ["big-endian UTF-16", Buffer.from(`\ufeff${clean}`, "utf16le").swap16()],
  ])("reads a file with %s as a clean one", async (_, content) => {
    const [saved, plain] = [makeHome(), makeHome()];
    saved.write("jobs.json", content);
    plain.write("jobs.json", clean);
    expect(await saved.list()).toEqual(await plain.list());
  });

  test.each([
    ['[\n  {"taskName": "A", "taskData": {}},\n  {"taskName": "B" "taskData": {}}\n]', "line 3, column 20"],
    ['[\n  {"taskName": "A", "taskData": {}},\n]', "line 3, column 1"],
    ['[\n  {"taskName": "A", "taskData": {}}', "line 2, column 36"],
    ['[\n  {"taskName": "A", "taskData": oops}\n]', "line 2, column 33"],
    ['{"jobs": []}', "line 1, column 1"],
    ["[] []", "line 1, column 4"],
    [Buffer.from('[{"taskName": "Caf\xe9", "taskData": {}}]', "latin1"), "UTF-8"],
    [Buffer.alloc(64), "UTF-8"],
  ])("never reads damage as empty, and never overwrites it: %j", async (content, place) => {
    const home = makeHome();
    home.write("jobs.json", content);
    for (const args of [
      ["list"],
      ["run"],
      ["add", "--task", "Send Email", "--to", "a@example.com", "--subject", "s", "--text", "t"],
      ["remove", "--all"],
    ]) {
      expect(await home.jobq(...args)).toMatchObject({ code: 65, stdout: "", stderr: expect.stringContaining(place) });
    }
    expect(readFileSync(home.path("jobs.json"))).toEqual(Buffer.from(content));
  });

  test("two entries with one id are two jobs, and the id that list shows is the one that remove finds", async () => {
    const home = makeHome({ config: { tasks: SHELL_TASKS } });
    const entry = { taskName: "Quick", taskData: {} };
    home.write("jobs.json", JSON.stringify([{ id: "same", ...entry }, { id: "same", ...entry }, entry]));
    const [first, second, third] = await ids(home);
    expect((await home.jobq("remove", third)).code).toBe(0);
    await home.jobq("run");
    expect(linesOf(home.path("ran"))).toEqual([first, second]);
    expect(second).toMatch(/^job_[0-9a-f]{14}\.\d{8}$/);
  });

  test("keeps unusable entries with their original text, and unknown fields, while the rest run", async () => {
    const home = makeHome({ config: { tasks: SHELL_TASKS } });
    const bad = ["42", '{"job": 5.5, "data": {}}', '{"taskName": "Quick", "taskData": {}, "availableAt": "soon"}'];
    const kept =
      '{"taskName": "Broken", "taskData": {"__proto__": {"2": 1.0, "1": 1e400}}, "owner": 12345678901234567890}';
    home.write("jobs.json", `[${bad}, {"job": "quick@go", "data": null, "id": "raw"}, ${kept}]`);
    await home.jobq("run");
    expect(linesOf(home.path("ran"))[0]).toBe("raw");
    expect((await home.list("--state", "failed")).map(({ original }) => original)).toEqual(bad);
    expect(home.read("jobs.json")).toContain('{"__proto__":{"2":1.0,"1":1e400}}');
    expect(home.read("jobs.json")).toContain('"owner": 12345678901234567890');
  });

  test("merges an edit that is made while a job runs", async () => {
    const home = makeHome({ config: { tasks: SHELL_TASKS } });
    const id = await home.add("--task", "Gated");
    const run = home.start(["run"]);
    await until(() => linesOf(home.path("ran")).length);
    home.write(
      "jobs.json",
      JSON.stringify([...JSON.parse(home.read("jobs.json")), { id: "by-hand", taskName: "Quick", taskData: {} }]),
    );
    home.write("go", "");
    await run.ended;
    expect(linesOf(home.path("ran"))).toEqual([id, "by-hand"]);
  });

  test("a command that changes nothing does not rewrite it, and leaves no litter", async () => {
    const home = makeHome();
    await home.addMail("a@example.com", "--delay", "1h");
    const before = statSync(home.path("jobs.json"));
    for (const args of [["list"], ["run"], ["remove", "unknown"], ["retry", "--all"]]) await home.jobq(...args);
    expect(statSync(home.path("jobs.json"))).toMatchObject({ ino: before.ino, mtimeMs: before.mtimeMs });
    expect(readdirSync(home.dir).sort()).toEqual([
      "jobs.json",
      "jobs.json.baseline",
      "jobs.json.journal",
      "jobs.json.reserve",
    ]);
  });

  test("a pipe or a folder is refused, and never replaced", async () => {
    const home = makeHome();
    execFileSync("mkfifo", [home.path("pipe")]);
    for (const path of [home.path("pipe"), home.dir]) {
      expect(await home.jobq("add", "--task", "A", "--file", path)).toMatchObject({ code: 74, stdout: "" });
    }
    expect(lstatSync(home.path("pipe")).isFIFO()).toBe(true);
  });

  test("a large batch goes behind the jobs that are there, and brings back one that was just removed", async () => {
    const home = makeHome({ config: { tasks: SHELL_TASKS } });
    const entry = (id, size) => ({ id, taskName: "Quick", taskData: "x".repeat(size) });
    home.write("jobs.json", JSON.stringify([entry("old", 100_000), entry("again", 1)]));
    const queue = new JobQueue({ home: home.dir });
    await queue.removeJobById("again");
    const first = await queue.addJob(new Job("Quick"));
    await home.add("--batch", home.write("batch", jsonLines([entry("again", 5_000_000), entry("new", 1)])));
    await queue.close();
    expect(await ids(home)).toEqual(["old", first, "again", "new"]);
  });

  test.each(["exists", "does not exist yet"])("stays a link to a file that %s", async (target) => {
    const home = makeHome();
    symlinkSync(target === "exists" ? home.write("real/queue.json", "[]") : "real/queue.json", home.path("jobs.json"));
    const id = await home.addMail("a@example.com");
    expect(lstatSync(home.path("jobs.json")).isSymbolicLink()).toBe(true);
    expect(home.read("real/queue.json")).toContain(id);
  });
});

describe("the journal", () => {
  test("adding to a large queue only appends, and the next command moves it into jobs.json", async () => {
    const home = largeHome();
    const before = home.read("jobs.json");
    const id = await home.add("--task", "Quick");
    expect(home.read("jobs.json")).toBe(before);
    expect(await ids(home)).toEqual(["large", id]);
    expect(home.read("jobs.json")).toContain(id);
  });

  test("drops a torn last record, and keeps what is added after it", async () => {
    const home = largeHome();
    const first = await home.add("--task", "Quick");
    appendFileSync(home.path("jobs.json.journal"), '0badc0de . [["add",{"id":"to');
    const second = await home.add("--task", "Quick");
    expect(await ids(home)).toEqual(["large", first, second]);
  });

  test.each([
    ["a changed byte", (text) => text.replace("Quick", "Quack")],
    ["a lost line end", (text) => text.replace(/\n(?=.*\n$)/, " ")],
    ["a newer format", (text) => text.replace("journal 1", "journal 2")],
  ])("stops at %s, with the bytes untouched", async (_, damage) => {
    const home = largeHome();
    await home.add("--task", "Quick");
    await home.add("--task", "Quick");
    const damaged = damage(home.read("jobs.json.journal"));
    home.write("jobs.json.journal", damaged);
    expect(await home.jobq("run")).toMatchObject({ code: 65, stderr: expect.stringContaining("jobs.json.journal") });
    expect(home.read("jobs.json.journal")).toBe(damaged);
    expect(linesOf(home.path("ran"))).toEqual([]);
  });

  test("opens a queue that was stored in format 1, whole", async () => {
    const home = makeHome({ config: { keepHistory: "36500d" } });
    cpSync(fixture("format-1"), home.dir, { recursive: true });
    expect(await home.list()).toMatchObject([
      { id: "in-journal", state: "pending", attempts: 1, taskData: { n: 1 } },
      { id: "in-snapshot", state: "failed", lastError: "it broke", progress: { step: 2 } },
    ]);
    expect((await home.jobq("list")).stderr).toContain('"bulk" has been paused');
    expect(JSON.parse((await home.jobq("history", "--json")).stdout).map(({ id }) => id)).toEqual([
      "in-snapshot",
      "finished",
    ]);
    expect(await home.add("--task", "Task", "--key", "kept")).toBe("finished");
  });

  test("opens a queue whose journal counts the jobs in jobs.json, and goes by that count", async () => {
    const [home, blanked] = [makeHome(), makeHome()];
    for (const { dir } of [home, blanked]) cpSync(fixture("format-1-with-count"), dir, { recursive: true });
    expect(await home.list()).toMatchObject([{ id: "stored", taskData: { n: 1 } }]);
    expect(await home.add("--task", "Task", "--key", "kept")).toBe("finished");
    blanked.write("jobs.json", "");
    expect(await blanked.jobq("list")).toMatchObject({ code: 65, stderr: expect.stringContaining("held 1 job,") });
  });

  test("a journal without that count still shows that a blank jobs.json held jobs", async () => {
    const home = makeHome();
    cpSync(fixture("format-1"), home.dir, { recursive: true });
    home.write("jobs.json", "");
    expect(await home.jobq("list")).toMatchObject({ code: 65, stderr: expect.stringContaining("held jobs") });
  });

  const BARE = "jobq journal 1\n1571e827 . []\n";
  const RAN = `${BARE}329d259d . [["note","lastRun:*","{\\"at\\":1798715843866}"]]\n`;

  test.each([
    ["blanked after an add", 65, { "jobs.json.journal": BARE, "jobs.json": "" }],
    ["blanked after a run", 65, { "jobs.json.journal": RAN, "jobs.json": "" }],
    ["deleted after an add", 65, { "jobs.json.journal": BARE }],
    ["deleted after jobs had finished", 65, { "jobs.json.journal": RAN, "jobs.json.ledger/keys.jsonl": "" }],
    ["run and never written", 0, { "jobs.json.journal": RAN }],
    ["run while it was blank", 0, { "jobs.json": "", "jobs.json.journal": RAN }],
  ])("a jobs.json of 0.1.0 that was %s gives exit %i", async (_, code, files) => {
    const home = makeHome();
    for (const [second, [name, text]] of Object.entries(files).entries()) {
      mkdirSync(dirname(home.path(name)), { recursive: true });
      writeFileSync(home.path(name), text);
      utimesSync(home.path(name), second, second);
    }
    expect((await home.jobq("list")).code).toBe(code);
  });
});

describe("no space to write", () => {
  const withFileLimit = (home, blocks, ...args) =>
    start("/bin/sh", ["-c", `ulimit -f ${blocks}; exec "$@"`, "sh", process.execPath, BIN, "--home", home.dir, ...args])
      .ended;

  test("add exits 74 with no id, and the queue is intact", async () => {
    const home = makeHome({ config: { tasks: SHELL_TASKS } });
    const id = await home.add("--task", "Quick");
    const journal = home.read("jobs.json.journal");
    writeFileSync(home.path("batch"), jsonLines(Array(100).fill({ taskName: "Quick", taskData: "x".repeat(5000) })));
    expect(await withFileLimit(home, 8, "add", "--batch", home.path("batch"))).toMatchObject({ code: 74, stdout: "" });
    expect(home.read("jobs.json.journal")).toBe(journal);
    expect(await ids(home)).toEqual([id]);
  });

  test("add succeeds once its job is in the journal, even if jobs.json cannot be rewritten", async () => {
    const home = makeHome({ config: { tasks: SHELL_TASKS } });
    const first = await home.add("--task", "Quick", "--data", JSON.stringify("x".repeat(20_000)));
    const added = await withFileLimit(home, 8, "add", "--task", "Quick");
    expect(added.code).toBe(0);
    expect(home.read("jobs.json")).not.toContain(added.stdout.trim());
    expect(await ids(home)).toEqual([first, added.stdout.trim()]);
  });
});
