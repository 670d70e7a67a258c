// What every server driver promises through the built command and library.
import { existsSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { JobQueue } from "#dist/index";
import { collect } from "../../src/contract/case-context.js";
import type { Ability } from "../../src/contract/index.js";
import { ROOT, start } from "../support/command.js";
import { makeHome } from "../support/home.js";
import { freePort } from "../support/ports.js";
import { startRelay } from "../support/relay.js";
import type { TestServer } from "../support/servers/process.js";
import { until } from "../support/wait.js";

export interface Traits {
  /** Stores a payload as another producer would. jobq has used the connection by then, so its tables exist. */
  plant(queue: string, payload: string): Promise<unknown>;
  /** The waiting payloads, read without jobq. It may take them out of the queue. */
  payloads(queue: string): Promise<string[]>;
  createQueue?(queue: string): Promise<unknown>;
  /** As in the contract suite. */
  cannot?: Ability[];
  /** For a store that is only a file, and so is never down. */
  serverless?: boolean;
}

const LEASE_SECONDS = 3;

/** Logs that it started, then works until the file `gate` exists, or for `seconds`. */
const TASK = `
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as pause } from "node:timers/promises";

export default async function ({ n, seconds, gate, fail }, context) {
  appendFileSync(new URL("started", import.meta.url), JSON.stringify({ n, attempt: context.attempt }) + "\\n");
  if (seconds) await pause(seconds * 1000);
  while (gate && !existsSync(new URL(gate, import.meta.url))) await pause(20);
  if (fail && !existsSync(new URL("mended", import.meta.url))) context.fail(fail);
}`;

const SERIALIZED_PHP = JSON.stringify({
  uuid: "0b6f1c1e-5d0e-4f0a-9c55-3f4f6f1d2a77",
  displayName: "App\\Jobs\\Report",
  job: "Illuminate\\Queue\\CallQueuedHandler@call",
  data: { commandName: "App\\Jobs\\Report", command: 'O:15:"App\\Jobs\\Report":1:{s:5:"\0*\0id";i:7;}' },
  attempts: 0,
});

let queuesMade = 0;

/** Call it inside a `describe`. The scenarios crash and revive the server, so nothing else may be using it. */
export function serverScenarios(server: () => TestServer, traits: Traits) {
  const reachesWaitingJobs = !traits.cannot?.includes("reachWaitingJobs");

  async function setUp({ connection = {}, task = {} } = {}) {
    const queue = `scenario-${++queuesMade}`;
    await traits.createQueue?.(queue);
    const config = {
      default: "server",
      connections: { server: { ...server().connection, queue, ...connection } },
      tasks: { Work: { module: "./work.mjs", ...task } },
    };
    const home = makeHome({ config });
    home.write("work.mjs", TASK);
    const lines = (name) => (existsSync(home.path(name)) ? home.read(name).split("\n").slice(0, -1) : []);
    const helpers = {
      queue,
      started: () => lines("started").map((line) => JSON.parse(line)),
      addWork: (data, ...flags) => home.add("--task", "Work", "--data", JSON.stringify(data), ...flags),
      addMany(count) {
        const jobs = numbers(count).map((n) => ({ taskName: "Work", taskData: { n } }));
        return home.add("--batch", home.write("batch.json", JSON.stringify(jobs)));
      },
      async succeed(...args) {
        const result = await home.jobq(...args);
        expect(result.code, result.stderr).toBe(0);
        return result.stdout;
      },
      async history() {
        const reader = new JobQueue({ home: home.dir });
        return collect(reader.history()).finally(() => reader.close());
      },
    };
    return { ...home, ...helpers };
  }

  test("four worker processes run 10,000 jobs exactly once each", { timeout: 600_000 }, async () => {
    const home = await setUp();
    await home.addMany(10_000);
    await Promise.all(numbers(4).map(() => home.succeed("run", "--allow-overlap", "--quiet", "--concurrency", "16")));
    expect(home.started().sort(byNumber)).toEqual(numbers(10_000).map((n) => ({ n, attempt: 1 })));
    expect(await traits.payloads(home.queue)).toEqual([]);
  });

  test("a job that runs for three lease lengths is not started twice", async () => {
    const home = await setUp({ connection: { retryAfter: LEASE_SECONDS } });
    const id = await home.addWork({ n: 1, seconds: 3 * LEASE_SECONDS });
    const owner = home.succeed("run");
    await until(() => home.started().length > 0);
    home.start(["run", "--watch", "--allow-overlap"]);
    await owner;
    expect(home.started()).toEqual([{ n: 1, attempt: 1 }]);
    expect(await home.history()).toMatchObject([{ id, state: "done" }]);
  });

  test("a killed worker's jobs come back after the lease, with an attempt used", async () => {
    const home = await setUp({ connection: { retryAfter: LEASE_SECONDS } });
    for (const n of [0, 1]) await home.addWork({ n, gate: "open" });
    const victim = home.start(["run", "--concurrency", "2"]);
    await until(() => home.started().length === 2);
    victim.child.kill("SIGKILL");
    await victim.ended;
    home.write("open", "");
    home.start(["run", "--watch"]);
    await until(async () => (await home.history()).length === 2);
    expect(home.started().slice(2).sort(byNumber)).toEqual([0, 1].map((n) => ({ n, attempt: 2 })));
  });

  test("a rate limit holds across processes", async () => {
    const home = await setUp({ task: { rateLimit: "7/1h" } });
    await home.addMany(30);
    const run = () => home.succeed("run", "--allow-overlap", "--concurrency", "2", "--max-time", "4s");
    await Promise.all([run(), run(), run()]);
    expect(home.started()).toHaveLength(7);
    expect(await home.list("--state", "failed")).toEqual([]);
  });

  test("mail that is held for a relay uses no attempt, and other tasks still run", async () => {
    const home = await setUp();
    const port = await freePort();
    home.setEnv({ SMTP_HOST: "127.0.0.1", SMTP_PORT: port, SMTP_FROM: "app@example.com" });
    const id = await home.addMail("ada@example.com", "--attempts", "1");
    await home.addWork({ n: 1 });
    expect((await home.jobq("run")).code).toBe(69);
    expect(home.started()).toEqual([{ n: 1, attempt: 1 }]);
    expect(await home.list("--state", "failed")).toEqual([]);

    // A broker's held mail comes back only after its delay.
    if (!reachesWaitingJobs) return;
    const relay = await startRelay({ port });
    onTestFinished(relay.stop);
    await home.succeed("retry", "--all");
    await home.succeed("run");
    expect(relay.mails).toHaveLength(1);
    expect((await home.history())[0]).toMatchObject({ id, state: "done", attempts: 1 });
  });

  if (!traits.serverless)
    test("a server that is down gives exit 69, and no password", async () => {
      const { url, secret } = server().connection;
      const login = url && Object.assign(new URL(String(url)), { password: "hunter2secret" });
      const home = await setUp({ connection: login ? { url: login.href } : {} });
      await server().crash();
      onTestFinished(() => server().revive());
      for (const args of [["add", "--task", "Work"], ["run"], ["status"]]) {
        const { code, stdout, stderr } = await home.jobq(...args);
        expect({ code, stdout }, stderr).toEqual({ code: 69, stdout: "" });
        expect(stderr).toContain("127.0.0.1");
        expect(stderr).not.toContain(secret ?? "hunter2secret");
      }
    });

  if (!traits.serverless)
    test("a watching worker rides out a restart of the server", async () => {
      const home = await setUp({ connection: { retryAfter: LEASE_SECONDS } });
      const ids = [await home.addWork({ n: 0, gate: "open" })];
      const worker = home.start(["run", "--watch"]);
      await until(() => home.started().length === 1);
      ids.push(await home.addWork({ n: 1 }));
      await server().crash();
      try {
        home.write("open", "");
        await until(() => worker.output.stderr.includes("127.0.0.1"));
      } finally {
        await server().revive();
      }
      ids.push(await home.addWork({ n: 2 }));
      const done = async () =>
        new Set((await home.history()).filter(({ state }) => state === "done").map(({ id }) => id));
      await until(async () => (await done()).size === 3);
      expect(await done()).toEqual(new Set(ids));
      worker.child.kill("SIGTERM");
      expect((await worker.ended).code).toBe(0);
    });

  test("a host has one run for each queue, unless overlap is allowed", async () => {
    const home = await setUp();
    await home.addWork({ n: 0, gate: "open" });
    const first = home.succeed("run");
    await until(() => home.started().length === 1);
    await home.addWork({ n: 1 });
    await home.succeed("run");
    expect(home.started()).toHaveLength(1);
    await home.succeed("run", "--allow-overlap");
    expect(home.started()).toHaveLength(2);
    home.write("open", "");
    await first;
  });

  test("a serialized PHP job is left as it was, with exit 78", async () => {
    const home = await setUp();
    await home.succeed("run");
    await traits.plant(home.queue, SERIALIZED_PHP);
    const { code, stderr } = await home.jobq("run");
    expect(code, stderr).toBe(78);
    expect(stderr).toContain("Laravel");
    expect(await home.list("--state", "failed")).toEqual([]);
    expect(await traits.payloads(home.queue)).toEqual([SERIALIZED_PHP]);
  });

  test("a malformed payload is kept as failed with its text, and identical bare ones both run", async () => {
    const home = await setUp();
    await home.succeed("run");
    const [malformed, bare] = ['{"job": "Work", "data": ', '{"job":"Work","data":{"n":1}}'];
    for (const payload of [malformed, bare, bare]) await traits.plant(home.queue, payload);
    expect((await home.jobq("run", "--concurrency", "3")).code).toBe(1);
    expect(home.started()).toHaveLength(2);
    const failed = await home.list("--state", "failed");
    expect(failed).toMatchObject([{ original: malformed, lastError: expect.stringContaining("malformed") }]);
    await home.succeed("remove", failed[0].id);
    expect(await home.list("--state", "failed")).toEqual([]);
  });

  test("a failed job is listed and retried, and its key is taken throughout", async () => {
    const home = await setUp();
    const add = () => home.addWork({ n: 1, fail: "no such account" }, "--key", home.queue);
    const id = await add();
    expect(await add()).toBe(id);
    expect((await home.jobq("run")).code).toBe(1);
    expect(await home.list("--state", "failed")).toMatchObject([{ id, attempts: 1, lastError: "no such account" }]);
    expect(await add()).toBe(id);
    home.write("mended", "");
    await home.succeed("retry", id);
    await home.succeed("run");
    expect(await add()).toBe(id);
    await home.succeed("run");
    expect(home.started()).toEqual([1, 1].map((attempt) => ({ n: 1, attempt })));
  });

  if (reachesWaitingJobs) {
    test("waiting jobs are listed and removed, a bare payload among them", async () => {
      const home = await setUp();
      const [kept, delayed] = [await home.addWork({ n: 0 }), await home.addWork({ n: 1 }, "--delay", "1h")];
      await traits.plant(home.queue, '{"job":"Work","data":{"n":2}}');
      const listed = await home.list();
      expect(listed).toMatchObject([
        { id: kept, state: "pending" },
        { taskData: { n: 2 }, state: "pending" },
        { id: delayed, state: "delayed" },
      ]);
      expect((await home.jobq("remove", kept, "no-such-id")).code).toBe(1);
      await home.succeed("remove", listed[1].id, delayed);
      expect(await home.list()).toMatchObject([{ id: kept }]);
    });
  } else {
    test("waiting jobs cannot be listed, and are not shown as an empty queue", async () => {
      const home = await setUp();
      await home.addWork({ n: 0 });
      const { code, stdout, stderr } = await home.jobq("list", "--json");
      expect(code).not.toBe(0);
      expect(stdout).not.toContain("[]");
      expect(stderr).toContain("waiting");
    });
  }

  test("a program adds and runs jobs through the library, and exits by itself", async () => {
    const home = await setUp();
    const program = `
      const { Job, QueueManager } = require("jobq");
      const queue = new QueueManager({ home: process.argv[1] }).connection("server");
      queue.addJob(new Job("Work", { n: 1 })).then(() => queue.executeJobs());`;
    const { child, ended } = start(process.execPath, ["-e", program, home.dir], { cwd: ROOT });
    onTestFinished(() => void child.kill("SIGKILL"));
    expect(await ended).toMatchObject({ code: 0, stdout: "", stderr: "" });
    expect(home.started()).toEqual([{ n: 1, attempt: 1 }]);
  });
}

const numbers = (count: number) => Array.from({ length: count }, (_, n) => n);
const byNumber = (a, b) => a.n - b.n;
