import { describe, expect, onTestFinished, test } from "vitest";
import { Job, JobQueue } from "#dist/index";
import { useServer } from "../drivers/database/databases.js";
import { makeHome } from "../support/home.js";
import { startSqs } from "../support/servers/sqs.js";

const FOO_JOB = "Acme\\Jobs\\FooJob";
const SQLITE = { driver: "database", url: "sqlite:app.sqlite" };

function queueOn(connection, tasks = {}) {
  const queue = new JobQueue({
    home: makeHome({ config: { default: "app", connections: { app: connection } } }).dir,
    tasks,
  });
  onTestFinished(() => queue.close());
  return queue;
}

const refusal = (words: string) => ({ code: "BAD_INPUT", message: expect.stringContaining(words) });

test("a job for Laravel cannot expire, however it is added", async () => {
  const home = makeHome({ config: { default: "app", connections: { app: SQLITE } } });
  const batch = home.write("batch.json", JSON.stringify([{ taskName: FOO_JOB, taskData: {} }]));
  const raw = JSON.stringify({ job: `${FOO_JOB}@archive`, data: 1 });
  for (const args of [
    ["--task", FOO_JOB],
    ["--raw", raw],
    ["--batch", batch],
  ]) {
    const { code, stderr } = await home.jobq("add", ...args, "--expires", "1h");
    expect([code, stderr]).toEqual([65, expect.stringContaining("even after it expires")]);
  }
  expect(await home.list()).toEqual([]);
});

test.each([
  ['"\\ud83d"', "surrogate"],
  ['{"cut \\uDE42":1}', "surrogate"],
  ['["\\ude42\\ud83d"]', "surrogate"],
  ["[-1e999]", "number"],
])("a job for Laravel cannot have the data %s", async (data, words) => {
  const payload = `{"job":${JSON.stringify(FOO_JOB)},"data":${data}}`;
  await expect(queueOn(SQLITE).pushRaw(payload)).rejects.toMatchObject(refusal(words));
});

test("a job for Laravel can have whole pairs, and text that only looks like half of one", async () => {
  const payload = `{"job":${JSON.stringify(FOO_JOB)},"data":["\\ud83d\\ude42 🙂", "\\\\ud83d", "1e999"]}`;
  expect(await queueOn(SQLITE).pushRaw(payload)).toMatch(/^job_/);
});

test("nothing is refused to a task of jobq's, whatever its name, or in a file", async () => {
  const add = (queue, task) => queue.addJob(new Job(task, "\ud83d"), { expires: "1h" });
  expect(await add(queueOn(SQLITE, { [FOO_JOB]: () => {} }), FOO_JOB)).toMatch(/^job_/);
  expect(await add(queueOn(SQLITE), "Defined Elsewhere")).toMatch(/^job_/);
  expect(await add(queueOn({ driver: "file" }), FOO_JOB)).toMatch(/^job_/);
});

describe("on SQS", () => {
  const server = useServer(startSqs);

  test("a job for Laravel can wait only as long as the queue itself can delay it", async () => {
    await server.createQueue("ordered.fifo");
    const queue = queueOn(server.connection);
    const add = (options, task = FOO_JOB) => queue.addJob(new Job(task, {}), options);
    const tooLong = [{ delay: "7d" }, { delay: "16m" }, { at: "2099-01-01" }, { delay: "5s", queue: "ordered.fifo" }];
    for (const allowed of [{ delay: "15m" }, { queue: "ordered.fifo" }]) {
      for (const options of tooLong) await expect(add(options)).rejects.toMatchObject(refusal("would run it early"));
      expect(await add(allowed)).toMatch(/^job_/);
    }
    expect(await add({ delay: "7d" }, "Report")).toMatch(/^job_/);
  });
});
