import { expect, onTestFinished, test } from "vitest";
import { QueueManager } from "../../src/index.js";
import { makeHome } from "../support/home.js";

test("a listener hears of each done job until it is taken off", async () => {
  const manager = new QueueManager({ home: makeHome().dir, tasks: { A() {} } });
  onTestFinished(() => manager.close());
  const queue = manager.connection();
  const heard = [];
  const listener = ({ taskData }) => heard.push(taskData);
  queue.on("done", listener);
  for (const data of [1, 2]) {
    await manager.pushRaw(JSON.stringify({ job: "A", data }));
    expect(await queue.executeJobs()).toMatchObject({ done: 1 });
    queue.off("done", listener);
  }
  expect(heard).toEqual([1]);
});
