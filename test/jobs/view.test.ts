import { expect, test } from "vitest";
import { Job } from "../../src/index.js";
import { onBackends } from "../worker/backends.js";

onBackends(["the file store", "SQLite"], (open) => {
  const tasks = { Work() {}, Fail: (_, { fail }) => fail("no") };

  test("a job's view has the actions that would work, and says why the job waits", async () => {
    const { queue } = await open({ tasks });
    const seen = async (id: string) => {
      const view = await queue.viewJob(id);
      return [view.state, view.actions.join(), (await queue.waitOf(view))?.reason];
    };
    const [due, failing] = [await queue.addJob(new Job("Work", {})), await queue.addJob(new Job("Fail", {}))];
    const later = await queue.addJob(new Job("Work", {}), { delay: "1h" });
    expect(await seen(due)).toEqual(["pending", "remove,requeue", "nextRun"]);
    expect(await seen(later)).toEqual(["delayed", "remove,runNow", "delay"]);
    await queue.pause();
    expect(await seen(later)).toEqual(["delayed", "remove,runNow", "pause"]);
    await queue.resume();
    await queue.executeJobs();
    expect(await seen(due)).toEqual(["done", "", undefined]);
    expect(await seen(failing)).toEqual(["failed", "remove,retry", undefined]);
    expect(await queue.viewJob("job_unknown")).toBeUndefined();
  });

  test("a chain that is under way can be stopped from the view of a step that is done", async () => {
    const { queue } = await open({ tasks });
    const id = await queue.addJob(new Job("Work", {}), { then: ["Work"] });
    await queue.executeJobs({ maxJobs: 1 });
    expect(await queue.viewJob(id)).toMatchObject({ state: "done", actions: ["stop"] });
    await queue.executeJobs();
    expect(await queue.viewJob(id)).toMatchObject({ state: "done", actions: [] });
  });
});
