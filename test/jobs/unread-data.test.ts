// A line for the shell never sees a job's data.
import { expect, onTestFinished, test } from "vitest";
import { Job, JobQueue } from "../../src/index.js";
import { makeHome } from "../support/home.js";

const TASKS = { Line: { command: "true" }, Other: { command: "true" }, List: { command: ["tee", "seen"] } };
const ORDER = { order: 7 };
const REFUSAL = { code: "BAD_INPUT", advice: expect.stringContaining('"command": ["./report.sh", "--pdf"]') };

function open(config = {}) {
  const home = makeHome({ config: { tasks: TASKS, ...config } });
  const queue = new JobQueue({ home: home.dir });
  onTestFinished(() => queue.close());
  return { home, queue };
}

test.each([
  ["a job", (queue) => queue.addJob(new Job("Line", ORDER))],
  ["a number, for a method in other letter case", (queue) => queue.addJob(new Job("line@fire", 0))],
  ["a chain of lines", (queue) => queue.addJob(new Job("Line", ORDER), { then: "Other" })],
  ["one job of several", (queue) => queue.addJobs([new Job("List", ORDER), new Job("Line", ORDER)])],
  ["a batch", (queue) => queue.addBatch(JSON.stringify([{ id: "1", taskName: "Line", taskData: ORDER }]))],
  [
    "a batch that gives an id and a time",
    (queue) => queue.addBatch(JSON.stringify([{ id: "1", createdAt: new Date(), taskName: "Line", taskData: ORDER }])),
  ],
  ["a payload in a batch", (queue) => queue.addBatch(JSON.stringify([{ job: "Line", data: ORDER }]))],
  ["a CSV row", (queue) => queue.addMerge("Line", "order\n7\n")],
  ["a job that is run at once", (_, home) => new Job("Line", ORDER).execute({ home: home.dir })],
])("data that no step could read is refused in %s", async (_, add) => {
  const { home, queue } = open();
  await expect(add(queue, home)).rejects.toMatchObject(REFUSAL);
  expect(await queue.getJobs()).toEqual([]);
});

test.each([
  ["--task", "Line", "--data", '{"order":7}'],
  ["--task", "Line", "--subject", "Hi"],
  ["--raw", '{"job":"Line","data":[7]}'],
])("add %s %s refuses the data, and shows the list form", async (...args) => {
  const { home } = open();
  const result = await home.jobq("add", ...args);
  expect(result).toMatchObject({ code: 65, stdout: "", stderr: expect.stringContaining('["./report.sh", "--pdf"]') });
});

test("empty data is taken, and so is data that some step can read", async () => {
  const { home, queue } = open({ allowCommands: true });
  for (const data of [undefined, {}, [], null, ""]) await queue.addJob(new Job("Line", data));
  await queue.addBatch('{"taskName": "Line", "taskData": { }}\n{"job": "Line", "data": [ ]}');
  await queue.addJob(new Job("Line", ORDER), { then: ["List", "Other"] });
  await home.add("--then", "Line", "--", "true");
  expect(await queue.executeJobs()).toMatchObject({ done: 12, failed: 0 });
  expect(JSON.parse(home.read("seen"))).toEqual(ORDER);
  await queue.addJob(new Job("Line", ORDER), { then: "Known Elsewhere" });
});

test("an edit cannot give a job data that nothing reads, or take away the step that reads it", async () => {
  const { queue } = open();
  const line = await queue.addJob(new Job("Line"));
  const list = await queue.addJob(new Job("List", ORDER));
  const chain = await queue.addJob(new Job("Line", ORDER), { then: "List" });
  await expect(queue.editJob(line, { data: ORDER })).rejects.toMatchObject(REFUSAL);
  await expect(queue.editJob(list, { task: "Line" })).rejects.toMatchObject(REFUSAL);
  await expect(queue.editJob(chain, { then: [] })).rejects.toMatchObject(REFUSAL);
  expect(await queue.editJob(list, { task: "Line", data: {} })).toMatchObject({ outcome: "edited" });
});

test("a stored job with such data can still be rescheduled, restored and moved", async () => {
  const connections = { other: { driver: "file", path: "other.json" } };
  const { home } = open({ tasks: { Line: TASKS.List } });
  const id = await home.add("--task", "Line", "--data", JSON.stringify(ORDER));
  home.configure({ tasks: TASKS, connections });
  for (const entries of [JSON.stringify(await home.list()), home.read("jobs.json")]) {
    const { home: other, queue } = open();
    expect(await other.jobq("add", "--batch", other.write("batch.json", entries))).toMatchObject({
      code: 0,
      stderr: expect.stringContaining(`"Line" never gets the data of the restored job ${id}`),
    });
    expect(await queue.getJobs()).toMatchObject([{ id, taskData: ORDER }]);
  }
  expect((await home.jobq("edit", id, "--delay", "1h")).code).toBe(0);
  expect((await home.jobq("move", "--to", "other")).code).toBe(0);
  expect(await home.list("--connection", "other")).toMatchObject([{ id, taskData: ORDER, state: "delayed" }]);
});

test("data for the program of a schedule that has none is refused for that reason", async () => {
  const given = { cron: "@daily", command: ["cat"] };
  const { queue } = open({ schedules: { bare: given, fed: { ...given, data: ORDER } } });
  const refusal = {
    message: expect.stringContaining('a schedule that has no "data"'),
    advice: expect.stringContaining('give the schedule "data"'),
  };
  await expect(queue.addJob(new Job("schedule:bare", ORDER))).rejects.toMatchObject(refusal);
  const id = await queue.addJob(new Job("schedule:bare"));
  await expect(queue.editJob(id, { data: ORDER })).rejects.toMatchObject(refusal);
  expect(await queue.editJob(id, { task: "schedule:fed", data: ORDER })).toMatchObject({ outcome: "edited" });
});

test("a schedule whose data no step could read is wrong", async () => {
  const given = { cron: "@daily", data: ORDER };
  const { queue } = open({
    schedules: {
      task: { ...given, task: "Line" },
      chain: { ...given, command: "true", then: ["Other"] },
      read: { ...given, command: "true", then: ["List"] },
      empty: { ...given, command: "true", data: {} },
    },
  });
  const wrong = (await queue.schedules()).filter(({ error }) => error);
  expect(wrong.map(({ name }) => name).sort()).toEqual(["chain", "task"]);
  for (const { error } of wrong) expect(error.advice).toEqual(REFUSAL.advice);
});
