// A job whose worker keeps dying must not keep the others from their turn.
import { expect, test } from "vitest";
import { Job } from "../../src/index.js";
import { until } from "../support/wait.js";
import { onBackends } from "./backends.js";

onBackends(["the file store", "SQLite", "Redis", "beanstalkd"], (open) => {
  test("a job resumes at once after its worker's first death, and backs off after the second", async () => {
    const tasks = { Fatal: { command: ["sh", "-c", "echo >>deaths; kill -KILL $PPID"], attempts: 9, backoff: "1h" } };
    const { home, queue } = await open({ config: { tasks: { ...tasks, Behind: { command: ["touch", "behind"] } } } });
    const config = JSON.parse(home.read("config.json"));
    home.configure({ ...config, connections: { own: { ...config.connections.own, retryAfter: "1s" } } });
    await queue.addJob(new Job("Fatal"));

    for (const _ of ["first", "second"]) await until(async () => (await home.jobq("run")).signal === "SIGKILL");
    await queue.addJob(new Job("Behind"), { queue: "bulk" });
    let log = "";
    await until(async () => {
      log += (await home.jobq("run")).stdout;
      return log.includes("backs off");
    });
    expect(log).toMatch(/done .* Behind/);
    expect(log).toMatch(/retried .* Fatal: .* \(attempt 2; the next is in [12]h/);
    expect(home.read("deaths")).toBe("\n\n");
    expect((await queue.counts()).find(({ delayed }) => delayed > 0)).toMatchObject({ delayed: 1, pending: 0 });
  });
});
