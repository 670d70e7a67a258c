import { describe, expect, test } from "vitest";
import { BIN, start } from "../support/command.js";
import { makeHome } from "../support/home.js";
import { addresses, linesOf, mailEntry, SHELL_TASKS } from "../support/jobs.js";
import { until } from "../support/wait.js";

function homeWith(entries) {
  const home = makeHome({ config: { tasks: SHELL_TASKS } });
  home.write("jobs.json", JSON.stringify(entries.map((entry) => ({ taskName: "Quick", taskData: {}, ...entry }))));
  return { ...home, ids: async (...flags) => (await home.list(...flags)).map(({ id }) => id) };
}

const MIXED = [
  { id: "failed", state: "failed", attempts: 3, lastError: "it broke", createdAt: "2020-01-01" },
  { id: "later", availableAt: "2099-01-01" },
  { id: "backoff", retryAt: "2098-01-01", attempts: 1 },
  { id: "bulk", queue: "bulk" },
  mailEntry("Ada <ada@example.com>", { id: "mail" }),
];

describe("list", () => {
  test("shows the jobs in run order, then the total", async () => {
    const lines = (await homeWith(MIXED).jobq("list")).stdout.trimEnd().split("\n");
    expect(lines.map((line) => line.split(" ")[0])).toEqual([
      "ID",
      "mail",
      "bulk",
      "backoff",
      "later",
      "failed",
      "Total:",
    ]);
    expect(lines[1]).toMatch(/Send Email +ada@example.com +default +pending +0 +now +Hello$/);
    expect(lines[5]).toMatch(/failed +3 .*it broke$/);
    expect(lines[6]).toBe("Total: 5 jobs");
  });

  test("filters by state, task, queue and number", async () => {
    const home = homeWith(MIXED);
    expect(await home.ids("--state", "delayed")).toEqual(["backoff", "later"]);
    expect(await home.ids("--task", "SEND EMAIL")).toEqual(["mail"]);
    expect(await home.ids("--queue", "bulk")).toEqual(["bulk"]);
    expect(await home.ids("--limit", "2")).toEqual(["mail", "bulk"]);
    expect((await home.jobq("list", "--state", "sleeping")).code).toBe(64);
  });

  test("a job's text cannot move the cursor or forge a line, in list or in the log", async () => {
    const hostile = "x\u001b[2J\u009b\u202e\n2027-01-01T00:00:00Z done forged";
    const home = homeWith([{ id: hostile, taskName: hostile, expiresAt: "2020-01-01T00:00:00Z" }]);
    for (const [args, lines] of [[["run"], 2], [["list"], 3], [["list", "--json"]]]) {
      const { stdout } = await home.jobq(...args);
      expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
      if (lines) expect(stdout.trimEnd().split("\n")).toHaveLength(lines);
    }
    expect(await home.ids()).toEqual([hostile]);
  });

  test("ends quietly when its reader has had enough, and is never cut short for a slow one", async () => {
    const home = homeWith(addresses(5000).map((to) => mailEntry(to)));
    const piped = (reader) =>
      start("/bin/bash", [
        "-o",
        "pipefail",
        "-c",
        `"$@" | ${reader}`,
        "-",
        process.execPath,
        BIN,
        "--home",
        home.dir,
        "list",
      ]).ended;
    expect(await piped("head -1")).toMatchObject({ code: 0, stderr: "", stdout: expect.stringMatching(/^ID .*\n$/) });
    expect((await piped("while read -r line; do echo; done | wc -l")).stdout.trim()).toBe("5002");
  });
});

describe("remove", () => {
  test("an unknown id changes nothing and exits 1", async () => {
    const home = homeWith(MIXED);
    expect(await home.jobq("remove", "mail", "nothing")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("nothing"),
    });
    expect(await home.ids()).toHaveLength(5);
  });

  test("takes ids, a state, an age or everything, but never nothing", async () => {
    const home = homeWith(MIXED);
    expect((await home.jobq("remove")).code).toBe(64);
    const removed = async (...args) => JSON.parse((await home.jobq("remove", "--json", ...args)).stdout).removed;
    expect(await removed("mail")).toEqual(["mail"]);
    expect(await removed("--older-than", "30d")).toEqual(["failed"]);
    expect(await removed("--state", "delayed")).toEqual(["backoff", "later"]);
    expect(await removed("--all")).toEqual(["bulk"]);
    expect(home.read("jobs.json")).toBe("[]\n");
  });

  test("does not claim to have removed a job that is running", async () => {
    const home = homeWith([{ id: "slow", taskName: "Gated" }]);
    home.start(["run"]);
    await until(() => linesOf(home.path("ran")).length);
    expect((await home.jobq("remove", "slow")).code).toBe(1);
    expect(await home.list()).toMatchObject([{ state: "running", attempts: 1 }]);
  });
});

describe("retry", () => {
  test("--all gives failed jobs fresh attempts and ends backoffs, but keeps a job's own delay", async () => {
    const home = homeWith(MIXED.slice(0, 3));
    expect((await home.jobq("retry", "--all")).stdout).toBe("Retrying 2 jobs\n");
    expect(await home.list()).toMatchObject([
      { id: "failed", state: "pending", attempts: 0 },
      { id: "backoff", state: "pending", attempts: 1 },
      { id: "later", state: "delayed" },
    ]);
  });

  test("leaves alone what could only fail again, and says so", async () => {
    const home = homeWith([
      { id: "unusable", attempts: "x" },
      { id: "expired", expiresAt: "2020-01-01" },
    ]);
    await home.jobq("run");
    const before = home.read("jobs.json");
    expect(await home.jobq("retry", "--all")).toMatchObject({
      code: 0,
      stdout: "Retrying 0 jobs\n",
      stderr: expect.stringContaining("2 jobs"),
    });
    expect((await home.jobq("retry", "unusable")).code).toBe(1);
    expect(home.read("jobs.json")).toBe(before);
  });

  test("a retried job's wait counts from the retry", async () => {
    const home = homeWith(MIXED.slice(0, 1));
    await home.jobq("retry", "--all");
    expect(await home.jobq("status", "--check")).toMatchObject({ code: 0, stdout: "" });
  });

  test("an id makes even a delayed job due, and an unknown one exits 1", async () => {
    const home = homeWith(MIXED.slice(0, 3));
    expect((await home.jobq("retry", "failed", "nothing")).code).toBe(1);
    await home.jobq("retry", "later");
    expect(await home.ids("--state", "pending")).toEqual(["later"]);
  });
});

test.each(["", "add", "list", "run", "remove", "retry"])("jobq %s --help shows examples", async (command) => {
  const { code, stdout } = await makeHome().jobq(...[command, "--help"].filter(Boolean));
  expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringMatching(/Examples:\n {2}jobq /) });
});
