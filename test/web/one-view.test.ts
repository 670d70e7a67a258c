// The command and the dashboard give the same account of a job.
import { describe, expect, onTestFinished, test } from "vitest";
import { makeHome } from "../support/home.js";
import { lacks } from "../support/programs.js";
import { startBeanstalkd } from "../support/servers/beanstalkd.js";
import { queueOf, startWeb } from "./support.js";

const tasks = {
  Bad: { command: ["false"], attempts: 1 },
  Ok: { command: ["true"] },
  Gone: { command: ["/nonexistent/x"] },
  Slow: { command: ["sleep", "60"] },
};

test("the page of a job that was retried, and then put off, says only that it runs later", async () => {
  const home = makeHome({ config: { tasks } });
  const id = await home.add("--task", "Bad", "--then", "Ok");
  await home.jobq("run");
  await home.jobq("retry", id);
  await home.jobq("edit", id, "--delay", "1h");
  const { text } = await (await startWeb(home)).get(`job?id=${id}`);
  expect(text).toContain("Will run");
  expect(text).not.toMatch(/Will retry|Will be tried again/);
});

test("list, show and the dashboard all tell of a hold", async () => {
  const home = makeHome({ config: { tasks } });
  const id = await home.add("--task", "Gone");
  await home.jobq("run");
  const [reason] = (await home.jobq("list")).stderr.split("\n");
  expect(reason).toContain("Gone is held");
  const shown = await home.jobq("show", id);
  expect(shown.stderr).toContain(reason);
  expect(shown.stdout).not.toContain("is held");
  expect((await home.jobq("show", id, "--json")).stderr).toBe("");
  const web = await startWeb(home);
  for (const path of ["jobs", `job?id=${id}`]) expect((await web.get(path)).text, path).toContain("On hold<");
});

test("a held job's row does not blame an error from before its retry", async () => {
  const home = makeHome({ config: { tasks } });
  const id = await home.add("--task", "Bad");
  await home.jobq("run");
  await home.jobq("retry", id);
  home.configure({ tasks: { Bad: tasks.Gone } });
  await home.jobq("run");
  const { text } = await (await startWeb(home)).get("jobs");
  expect(text).toContain("On hold<");
  expect(text).not.toContain("exited with code");
});

test("the question before a retry names a running job too, since the answer would reach it", async () => {
  const home = makeHome({ config: { tasks } });
  const [failed, slow] = [await home.add("--task", "Bad"), await home.add("--task", "Slow")];
  const [web, run] = [await startWeb(home), home.jobq("run")];
  const queue = queueOf(home);
  await expect.poll(() => queue.whereRunning(slow), { timeout: 30_000 }).toBeDefined();
  const { text } = await web.get(`confirm?action=retry&id=${failed}&id=${slow}`);
  await home.jobq("kill", slow);
  await run;
  expect(text).toContain("Retry 2 jobs");
  expect(text).toContain("still running is left alone");
});

describe.skipIf(lacks("beanstalkd"))("on a broker", () => {
  test("a running job has a page, from which it can be stopped", async () => {
    const server = await startBeanstalkd();
    onTestFinished(() => server.stop());
    const home = makeHome({ config: { default: "b", connections: { b: server.connection }, tasks } });
    const id = await home.add("--task", "Slow");
    const [web, run] = [await startWeb(home), home.jobq("run")];
    const queue = queueOf(home);
    await expect.poll(() => queue.whereRunning(id), { timeout: 10_000 }).toBeDefined();
    const [page, shown] = [await web.get(`job?id=${id}`), await home.jobq("show", id, "--json")];
    await web.post(`act?action=stop&id=${id}`, "");
    await run;
    expect(JSON.parse(shown.stdout)).toMatchObject({ id, state: "running" });
    expect(page.status).toBe(200);
    expect(page.text).toMatch(/Running<.*action=stop/s);
    expect((await queue.viewJob(id)).substate).toBe("stopped");
  });
});
