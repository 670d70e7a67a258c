import { statSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { JobQueue } from "../../src/index.js";
import { BIN, start } from "../support/command.js";
import { makeHome, relayForTest } from "../support/home.js";
import { addresses, jsonLines, linesOf, mailEntry, SHELL_TASKS } from "../support/jobs.js";
import { freePort } from "../support/ports.js";
import { until } from "../support/wait.js";

async function setUp(relayOptions = {}, tasks = {}) {
  const relay = await relayForTest(relayOptions);
  const home = makeHome({ env: relay.env, config: { tasks: { ...SHELL_TASKS, ...tasks } } });
  const queueMail = (to) =>
    home.add("--batch", home.write("batch", jsonLines(to.map((address) => mailEntry(address)))));
  return {
    relay,
    home,
    queueMail,
    ran: () => linesOf(home.path("ran")),
    received: () => relay.mails.flatMap((mail) => mail.recipients),
  };
}

describe("run from cron", () => {
  test("needs no environment, and logs a timestamped line for each job and a summary, with no body", async () => {
    const { home, relay } = await setUp();
    const first = await home.add(
      "--task",
      "Send Email",
      "--to",
      "a@example.com",
      "--subject",
      "s",
      "--text",
      "secret-link",
    );
    await home.addMail("b@example.com");
    const run = await start("/usr/bin/env", ["-i", process.execPath, BIN, "run", "--home", home.dir]).ended;
    expect(run).toMatchObject({ code: 0, stderr: "" });
    expect(run.stdout.trimEnd().split("\n")).toEqual([
      expect.stringMatching(
        new RegExp(`^\\d{4}-\\d\\d-\\d\\dT[\\d:]{8}Z done +${first} Send Email to a@example.com: 250`),
      ),
      expect.stringContaining("b@example.com"),
      expect.stringMatching(/Z 2 jobs in .*: 2 done, 0 to retry, 0 failed$/),
    ]);
    expect(run.stdout).not.toContain("secret-link");
    expect(relay.counts.connections).toBe(1);
  });

  test("prints nothing when idle, and does not wait for a job that is not yet due", async () => {
    const { home } = await setUp();
    await home.addMail("a@example.com", "--delay", "1h");
    expect(await home.jobq("run")).toMatchObject({ code: 0, stdout: "", stderr: "" });
  });

  test("takes bulk last, choosing again at each claim, or the queues that it is given in their order", async () => {
    const { home, ran } = await setUp();
    const [gated, bulk] = [
      await home.add("--task", "Gated", "--queue", "bulk"),
      await home.add("--task", "Quick", "--queue", "bulk"),
    ];
    const run = home.start(["run"]);
    await until(() => ran().length);
    const urgent = await home.add("--task", "Quick");
    home.write("go", "");
    await run.ended;
    const [low, , high] = [
      await home.add("--task", "Quick", "--queue", "low"),
      await home.add("--task", "Quick"),
      await home.add("--task", "Quick", "--queue", "high"),
    ];
    await home.jobq("run", "--queue", "high,low");
    expect(ran()).toEqual([gated, urgent, bulk, high, low]);
  });

  test("a retry exits 0, and the last attempt exits 1 and keeps the job", async () => {
    const { home } = await setUp();
    await home.add("--task", "Broken", "--attempts", "2");
    expect(await home.jobq("run", "--quiet")).toMatchObject({ code: 0, stdout: "", stderr: "" });
    const [{ retryAt, errors }] = await home.list();
    expect(Date.parse(retryAt) - Date.parse(errors[0].at)).toSatisfy((wait) => wait >= 54_000 && wait <= 66_000);
    await home.jobq("retry", "--all");
    expect(await home.jobq("run", "--quiet")).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining("it broke"),
    });
    expect(await home.list()).toMatchObject([{ state: "failed", attempts: 2 }]);
  });

  test("a job that a task adds goes to the queue that is being run", async () => {
    const { home, ran } = await setUp({}, { Parent: { command: [process.execPath, BIN, "add", "--task", "Quick"] } });
    await home.add("--task", "Parent", "--file", home.path("other.json"));
    await home.jobq("run", "--file", home.path("other.json"));
    expect([ran().length, await home.list()]).toEqual([1, []]);
  });

  test("stops at --max-jobs and --max-time", async () => {
    const { home, queueMail, received } = await setUp();
    await queueMail(addresses(5));
    expect(
      JSON.parse((await home.jobq("run", "--max-jobs", "2", "--concurrency", "4", "--json")).stdout),
    ).toMatchObject({ done: 2 });
    await home.jobq("run", "--max-time", "0s");
    expect(received()).toHaveLength(2);
    expect((await home.jobq("run", "--watch", "--max-time", "200ms")).code).toBe(0);
  });

  test("a job past --expires is failed and never sent, even after a retry", async () => {
    const { home, received } = await setUp();
    await home.addMail("a@example.com", "--at", "2020-01-01", "--expires", "1h");
    await home.addMail("b@example.com", "--expires", "1h");
    expect((await home.jobq("run")).code).toBe(1);
    await home.jobq("retry", "--all");
    await home.jobq("run");
    expect(received()).toEqual(["b@example.com"]);
    expect(await home.list()).toMatchObject([
      { state: "failed", attempts: 0, lastError: expect.stringContaining("expired") },
    ]);
    expect((await home.jobq("history", "--to", "a@example.com")).stdout).toContain("expired");
  });
});

describe("runs that overlap", () => {
  test("40 parallel adds during several runs deliver exactly 40 mails", async () => {
    const { home, received } = await setUp();
    let adding = true;
    const runners = [[], [], ["--allow-overlap"], ["--allow-overlap", "--concurrency", "3"]].map(async (flags) => {
      while (adding) expect((await home.jobq("run", ...flags)).code).toBe(0);
    });
    await Promise.all(addresses(40).map((to) => home.addMail(to))).finally(() => {
      adding = false;
    });
    await Promise.all(runners);
    await home.jobq("run");
    expect(received().sort()).toEqual(addresses(40).sort());
    expect(home.read("jobs.json")).toBe("[]\n");
  });

  test("a run on one queue does not keep the same task in another queue from running", async () => {
    const { home, ran } = await setUp();
    const bulk = await home.add("--task", "Gated", "--queue", "bulk");
    home.start(["run", "--queue", "bulk"]);
    await until(() => ran().length);
    const urgent = await home.add("--task", "Gated");
    const second = home.start(["run"]);
    await until(() => ran().length === 2 || second.child.exitCode !== null);
    expect(ran()).toEqual([bulk, urgent]);
  });

  test("a slow task does not hold up mail, and runs do not pile up on it unless allowed to", async () => {
    const { home, ran, received } = await setUp();
    await home.add("--task", "Gated");
    await home.add("--task", "Gated");
    await home.addMail("a@example.com");
    const slow = home.start(["run"]);
    await until(() => ran().length);
    expect((await home.jobq("run")).code).toBe(0);
    expect([received(), ran().length]).toEqual([["a@example.com"], 1]);
    const overlapping = home.start(["run", "--allow-overlap"]);
    await until(() => ran().length === 2);
    home.write("go", "");
    await Promise.all([slow.ended, overlapping.ended]);
    expect(new Set(ran()).size).toBe(ran().length);
  });
});

describe("stopping", () => {
  test.each(["SIGTERM", "SIGINT"])("on %s it finishes what is in flight and claims nothing more", async (signal) => {
    const { home, ran } = await setUp();
    const ids = [
      await home.add("--task", "Gated"),
      await home.add("--task", "Gated"),
      await home.add("--task", "Quick"),
    ];
    const run = home.start(["run", "--concurrency", "2"]);
    await until(() => ran().length === 2);
    run.child.kill(signal);
    await home.jobq("list");
    home.write("go", "");
    expect((await run.ended).code).toBe(0);
    expect(await home.list()).toMatchObject([{ id: ids[2], state: "pending", attempts: 0 }]);
  });

  test("--watch takes new jobs as they come, and writes a checkpoint when it is idle", async () => {
    const { home, received } = await setUp();
    const run = home.start(["run", "--watch"]);
    for (const to of addresses(3)) {
      await home.addMail(to);
      await until(() => received().includes(to) && home.read("jobs.json") === "[]\n");
    }
    run.child.kill("SIGTERM");
    expect((await run.ended).code).toBe(0);
  });

  test("SIGKILL at varied moments loses no acknowledged job, and repeats at most the one in flight", async () => {
    let onMail = () => {};
    const { home, queueMail, received } = await setUp({ beforeReply: () => onMail() });
    await queueMail(addresses(300));
    const kills = 10;
    for (let kill = 0; kill < kills; kill++) {
      const run = home.start(["run"]);
      // The delay is not a wait: it moves the kill to another point of the send, the settle or the next claim.
      onMail = () => (kill === 0 ? run.child.kill("SIGKILL") : setTimeout(() => run.child.kill("SIGKILL"), kill - 1));
      expect((await run.ended).signal).toBe("SIGKILL");
    }
    onMail = () => {};
    expect((await home.jobq("run")).code).toBe(0);
    expect(new Set(received())).toEqual(new Set(addresses(300)));
    expect(received().length).toSatisfy((count) => count > 300 && count <= 300 + kills);
  });

  test("a job that kills its worker goes behind the others, and runs out of attempts", async () => {
    const { home, ran } = await setUp();
    const poison = await home.add("--task", "Gated", "--attempts", "2");
    const other = await home.add("--task", "Quick");
    for (const started of [1, 3]) {
      const run = home.start(["run"]);
      await until(() => ran().length === started);
      run.child.kill("SIGKILL");
      await run.ended;
    }
    expect((await home.jobq("run")).code).toBe(1);
    expect(ran()).toEqual([poison, other, poison]);
    expect(await home.list()).toMatchObject([{ id: poison, state: "failed", attempts: 2 }]);
  });
});

describe("holds", () => {
  test("with no relay set, mail waits, and run and list say why", async () => {
    const home = makeHome();
    await home.addMail("a@example.com");
    expect(await home.jobq("run")).toMatchObject({ code: 78, stderr: expect.stringContaining("SMTP_HOST") });
    expect((await home.jobq("list")).stderr).toContain("SMTP_HOST");
    expect(await home.list()).toMatchObject([{ state: "pending", attempts: 0 }]);
  });

  test("a relay that is down leaves jobs.json unwritten, and the hold ends with the first mail that goes", async () => {
    const { home, relay, queueMail, received } = await setUp();
    await queueMail(addresses(20));
    const before = statSync(home.path("jobs.json")).mtimeMs;
    home.setEnv({ ...relay.env, SMTP_PORT: await freePort() });
    expect((await home.jobq("run", "--concurrency", "4")).code).toBe(69);
    expect(statSync(home.path("jobs.json")).mtimeMs).toBe(before);
    home.setEnv(relay.env);
    expect((await home.jobq("run", "--max-jobs", "5")).code).toBe(0);
    expect(received()).toEqual(addresses(5));
    expect((await home.jobq("list")).stderr).toBe("");
  });

  test("a watching run sends held mail once the relay is back", async () => {
    const port = await freePort();
    const home = makeHome({ env: { SMTP_HOST: "127.0.0.1", SMTP_PORT: port, SMTP_FROM: "app@example.com" } });
    await home.addMail("a@example.com");
    const run = home.start(["run", "--watch"]);
    await until(() => run.output.stderr.includes("is held"));
    const relay = await relayForTest({ port });
    await until(() => relay.mails.length > 0 || run.child.exitCode !== null);
    run.child.kill("SIGTERM");
    expect((await run.ended).code).toBe(0);
    expect(relay.mails).toMatchObject([{ recipients: ["a@example.com"] }]);
    expect(await home.list()).toEqual([]);
  });
});

describe("rate limits", () => {
  test("hold across runs and processes, use no attempt, and are no error", async () => {
    const { home, queueMail, received } = await setUp({}, { "Send Email": { rateLimit: "5/1h" } });
    await queueMail(addresses(12));
    const quick = await home.add("--task", "Quick");
    await home.jobq("run", "--max-jobs", "2");
    const runs = await Promise.all([1, 2, 3].map(() => home.jobq("run", "--allow-overlap", "--concurrency", "2")));
    expect(runs.map(({ code, stderr }) => [code, stderr])).toEqual(Array(3).fill([0, ""]));
    expect([received().length, home.read("ran")]).toEqual([5, `${quick}\n`]);
    expect(await home.list()).toMatchObject(Array(7).fill({ state: "pending", attempts: 0 }));
  });

  test("a run waits for a slot that frees soon, and keeps the order", async () => {
    const { home, queueMail, received } = await setUp({}, { "Send Email": { rateLimit: "3/500ms" } });
    await queueMail(addresses(8));
    expect((await home.jobq("run")).code).toBe(0);
    expect(received()).toEqual(addresses(8));
  });

  test("the next run does not queue up behind the one that waits", async () => {
    const { home, queueMail, received } = await setUp({}, { "Send Email": { rateLimit: "1/1m" } });
    await queueMail(addresses(2));
    const waiting = home.start(["run"]);
    const queue = new JobQueue({ home: home.dir });
    onTestFinished(() => queue.close());
    const driver = await queue.connection.driver();
    const someoneWaits = async () => [...(await driver.readNotes()).keys()].some((name) => name.includes("waiter:"));
    await until(someoneWaits);
    expect(await home.jobq("run")).toMatchObject({ code: 0, stdout: "" });
    expect([waiting.child.exitCode, received().length]).toEqual([null, 1]);
    waiting.child.kill("SIGTERM");
    expect((await waiting.ended).code).toBe(0);
    expect(await someoneWaits()).toBe(false);
  });

  test("mail that is held in a concurrent run leaves its slots to the mail behind it", async () => {
    const denied = Object.assign(new Error("5.7.1 Relay access denied"), { responseCode: 554 });
    const onRcptTo = ({ address }, _, reply) => reply(address.startsWith("odd") ? denied : undefined);
    const { home, queueMail, received } = await setUp({ onRcptTo }, { "Send Email": { rateLimit: "2/1h" } });
    await queueMail([...[1, 2, 3, 4, 5, 6].map((number) => `odd@host${number}.example.com`), ...addresses(3)]);
    await home.jobq("run", "--concurrency", "8");
    expect(received().sort()).toEqual(addresses(2));
  });

  test("mail that was held does not use up the limit", async () => {
    const { home, relay, queueMail, received } = await setUp({}, { "Send Email": { rateLimit: "2/1h" } });
    await queueMail(addresses(3));
    const down = { env: { ...relay.env, SMTP_PORT: String(await freePort()) } };
    for (let run = 0; run < 2; run++) expect((await home.start(["run"], down).ended).code).toBe(69);
    await home.jobq("run");
    expect(received()).toEqual(addresses(2));
  });
});
