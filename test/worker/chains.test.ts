import { describe, expect, test, vi } from "vitest";
import { Job, JobQueue } from "../../src/index.js";
import { makeHome } from "../support/home.js";
import { until } from "../support/wait.js";
import { onBackends } from "./backends.js";

const THEN = { then: ["Verify", "Upload"] };

function steps() {
  const ran = [];
  const failing = new Set();
  const handler = (data, { task, id, previousId, fail }) => {
    ran.push({ task, id, previousId, data });
    if (failing.delete(task)) fail("bad archive");
  };
  return { ran, failing, tasks: { Backup: handler, Verify: handler, Upload: handler } };
}

const names = (ran) => ran.map(({ task }) => task);
const states = (chain) => chain.steps.map(({ state }) => state);

onBackends(["the file store", "SQLite", "Redis", "beanstalkd", "SQS"], (open) => {
  test("a failure stops a chain, and retry takes it up there, with the same data", async () => {
    const { ran, failing, tasks } = steps();
    const { queue, driver } = await open({ tasks });
    failing.add("Verify");
    const id = await queue.addJob(new Job("Backup", { size: 2n ** 60n }), THEN);
    const atFirst = queue.info.listsWaitingJobs ? ["pending", "planned", "planned"] : ["queued"];
    expect(states(await queue.findChain(id))).toEqual(atFirst);
    await queue.executeJobs();
    const stopped = await queue.findChain(id);
    expect(states(stopped)).toEqual(["done", "failed", "planned"]);
    expect(stopped.current).toMatchObject({ taskName: "Verify", error: "bad archive" });

    await queue.retryJobs([stopped.current.id]);
    await queue.executeJobs();
    expect(names(ran)).toEqual(["Backup", "Verify", "Verify", "Upload"]);
    expect(ran.map(({ previousId }) => previousId)).toEqual([undefined, id, id, stopped.current.id]);
    expect(ran[3].data).toEqual({ size: 2n ** 60n });
    for (const step of ran) {
      const chain = await queue.findChain(step.id);
      expect(chain.steps.map(({ id, state }) => [id, state])).toEqual([0, 1, 3].map((at) => [ran[at].id, "done"]));
    }
    expect([...(await driver.readNotes()).keys()].filter((name) => name.startsWith("stepDone"))).toEqual([]);
  });

  test("a step that could not be finished runs no second time, nor does the next, which has run meanwhile", async () => {
    const { ran, tasks } = steps();
    const { queue, driver } = await open({ tasks });
    const id = await queue.addJob(new Job("Backup"), { ...THEN, attempts: 1 });
    const settle = driver.settle.bind(driver);
    // The first step's claim stays open, as after a crash, while the rest of the chain runs.
    let abandoned: object;
    const spy = vi.spyOn(driver, "settle").mockImplementation(async (settlements) => {
      if (settlements[0].job.id !== id) return settle(settlements);
      abandoned = settlements[0];
      return [false];
    });
    await until(async () => (await queue.executeJobs()) && ran.length === 3);
    spy.mockRestore();
    await settle([{ ...abandoned, action: "retry", receipt: undefined }]);
    await until(async () => (await queue.executeJobs()).done === 1);
    expect(names(ran)).toEqual(["Backup", "Verify", "Upload"]);
    expect(states(await queue.findChain(id))).toEqual(["done", "done", "done"]);
  });
});

describe("a chain", () => {
  const say = (name: string) => ({ command: ["sh", "-c", `echo "${name} $JOBQ_PREVIOUS_ID $(cat)" >> ran`] });
  const config = {
    tasks: { Backup: say("Backup"), Verify: say("Verify"), Upload: say("Upload") },
    connections: { sql: { driver: "database", url: "sqlite:queue.sqlite" } },
  };

  test("is shown, and goes on after a backup, a restore, an edit and a move", async () => {
    const [home, other] = [makeHome({ config }), makeHome({ config })];
    const id = await home.add("--task", "Backup", "--data", "[1.0]", "--then", "Verify", "--then", "Upload");
    await home.jobq("run", "--max-jobs", "1");
    const [{ id: second }] = await home.list();
    expect((await home.jobq("list")).stdout).toContain("Verify (step 2/3)");
    expect((await home.jobq("show", id)).stdout).toMatch(
      /1\. Backup: done.*\n.*2\. Verify: pending.*\n.*Upload: planned/,
    );

    await other.add("--batch", other.write("backup.json", (await home.jobq("list", "--json")).stdout));
    expect((await other.jobq("edit", second, "--data", "[2.0]")).code).toBe(0);
    expect((await other.jobq("move", "--to", "sql")).code).toBe(0);
    await other.jobq("run", "--connection", "sql");
    expect(other.read("ran")).toBe(`Verify ${id} [2.0]\nUpload ${second} [2.0]\n`);
  });

  test("is whole each time that a batch adds it under the same id", async () => {
    const { ran, tasks } = steps();
    const queue = new JobQueue({ home: makeHome().dir, tasks });
    for (const _ of [1, 2]) {
      await queue.addBatch('{"id": "nightly", "taskName": "Backup", "taskData": {}}', THEN);
      await queue.executeJobs();
    }
    await queue.close();
    expect(names(ran)).toEqual(["Backup", "Verify", "Upload", "Backup", "Verify", "Upload"]);
  });

  test("runs at once on the sync connection", async () => {
    const { ran, tasks } = steps();
    await new JobQueue({ home: makeHome().dir, connection: "sync", tasks }).addJob(new Job("Backup"), THEN);
    expect(names(ran)).toEqual(["Backup", "Verify", "Upload"]);
  });

  test.each([
    [["--task", "Backup", "--then", "Send Email"], 65],
    [["--task", "Backup", "--then", " "], 64],
    [["--task", "App\\Jobs\\Report", "--then", "Upload", "--connection", "sql"], 65],
  ])("is refused if it could not reach its end: %j", async (flags, code) => {
    expect((await makeHome({ config }).jobq("add", ...flags)).code).toBe(code);
  });
});
