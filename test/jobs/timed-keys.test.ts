// A key with a lifetime of its own.
import { expect, onTestFinished, test } from "vitest";
import { Job, JobQueue } from "../../src/index.js";
import { makeHome } from "../support/home.js";
import { until } from "../support/wait.js";
import { onBackends } from "../worker/backends.js";

onBackends(["the file store", "SQLite", "PostgreSQL", "MariaDB", "Redis", "beanstalkd"], (open, name) => {
  test("a key is taken for its lifetime, and no longer, whatever becomes of its job", async () => {
    const Fails = { handler: () => Promise.reject(new Error("no")), attempts: 1 };
    const { queue } = await open({ tasks: { Works() {}, Fails } });
    const fates = { done: ["Works"], failed: ["Fails"], removed: ["Fails"], waiting: ["Works", "1h"] };
    const add = (keyFor: string) =>
      queue.addJobs(
        Object.entries(fates).map(([fate, [task, delay]]) => ({
          job: new Job(task),
          key: fate + keyFor,
          keyFor,
          delay,
        })),
      );
    const [long, short] = [await add("1h"), await add("1s")];
    expect(await queue.executeJobs()).toMatchObject({ done: 2, failed: 4 });
    expect((await queue.removeJobs({ ids: [long[2], short[2]] })).changed).toHaveLength(2);
    await until(async () => (await add("1s")).every((id) => !short.includes(id)));
    expect(await add("1h")).toEqual(long);
    expect(await queue.addJob(new Job("Works"), { key: "done1h" })).toBe(long[0]);
  });

  if (name !== "beanstalkd")
    test("a flood of one alert is one job, which its key finds and replaces", async () => {
      const { queue } = await open({ tasks: { Alert() {} } });
      const options = { key: "disk", keyFor: "1h" };
      const ids = await queue.addJobs([new Job("Alert", 1), new Job("Alert", 2)], options);
      ids.push(await queue.addJob(new Job("Alert", 3), { ...options, replace: true }));
      expect(new Set(ids).size).toBe(1);
      expect(await queue.getJobs({ key: "disk" })).toMatchObject([
        { taskData: 3, key: "disk", keyUntil: expect.any(String) },
      ]);
    });
});

test("a restored job keeps its key for the rest of its lifetime", async () => {
  const [home, fresh] = [makeHome(), makeHome()];
  const id = await home.addMail("ops@example.com", "--key", "disk", "--key-for", "1h");
  const queue = new JobQueue({ home: fresh.dir });
  onTestFinished(() => queue.close());
  await queue.addBatch(JSON.stringify(await home.list()));
  await queue.removeJobById(id);
  expect(await queue.addJob(new Job("Other"), { key: "disk" })).toBe(id);
});

test("sendmail takes a queue and a key, but no key where it would drop all later mail", async () => {
  const home = makeHome({ config: {} });
  const sendmail = (...args: string[]) => home.start(["sendmail", ...args], { input: "Subject: Disk\n\nx" }).ended;
  const key = ["--key", "disk", "--key-for", "1h"];
  expect(await sendmail("--queue", "urgent", ...key, "root")).toMatchObject({ code: 0, stderr: "" });
  expect(await sendmail("-i", ...key, "root")).toMatchObject({ code: 0, stderr: "" });
  for (const args of [
    ["--wrapper", ...key],
    [...key, "-bs"],
    ["-bs", ...key],
    ["--key-for", "1h", "root"],
  ])
    expect((await sendmail(...args)).code).toBe(64);
  expect(await home.list()).toMatchObject([{ queue: "urgent", key: "disk" }]);
  expect((await sendmail("--wrapper", "--queue", "urgent")).stdout).toContain("--queue urgent");
});

test("an add that is skipped for the key of a removed mail does not call that mail sent", async () => {
  const home = makeHome();
  const flags = ["--key", "disk", "--key-for", "1h"];
  const id = await home.addMail("ops@example.com", ...flags);
  await home.jobq("remove", id);
  const { stderr } = await home.jobq("add", "--to", "ops@example.com", "--subject", "s", "--text", "t", ...flags);
  expect(stderr).toContain(`belongs to ${id}, which was removed`);
});
