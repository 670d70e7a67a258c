import { expect, onTestFinished, test } from "vitest";
import { JobQueue } from "../../src/index.js";
import { temporaryFolder } from "../support/home.js";

function makeQueue() {
  const queue = new JobQueue({ home: temporaryFolder() });
  onTestFinished(() => queue.close());
  return queue;
}

test("addBatch says what it queued, and adding the same ids again queues nothing", async () => {
  const queue = makeQueue();
  const batch = '{"id": "a", "taskName": "T", "taskData": {}, "colour": "red"}';
  expect(await queue.addBatch(batch)).toMatchObject({ results: [{ id: "a", added: true }], ignoredFields: ["colour"] });
  expect((await queue.addBatch(Buffer.from(batch))).results).toMatchObject([{ id: "a", added: false }]);
  await expect(queue.addBatch(`${batch}\n7`, { fileName: "b.jsonl" })).rejects.toThrow("b.jsonl, line 2");
});

test("addMerge fills a mail in for each row, and a dry run queues nothing", async () => {
  const queue = makeQueue();
  const csv = "email,name\nada@example.com,Ada\nzoe@example.com,Zoë";
  const mail = { subject: "Hi {{name}}", text: "-" };
  expect((await queue.addMerge("Send Email", csv, { mail, dryRun: true })).jobs).toHaveLength(2);
  expect(await queue.getJobs()).toEqual([]);
  await queue.addMerge("Send Email", csv, { mail });
  expect((await queue.getJobs()).map((job) => `${job.queue} ${job.taskData.subject}`)).toEqual([
    "bulk Hi Ada",
    "bulk Hi Zoë",
  ]);
});
