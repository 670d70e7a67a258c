// A named mail account is shown as `Send Email (digest)`. A task may have that very name, and is still no account.
import { expect, onTestFinished, test } from "vitest";
import { JobQueue } from "#dist/index";
import { makeHome, relayForTest } from "../support/home.js";
import { freePort } from "../support/ports.js";

const NAME = "Send Email (digest)";

async function homeWith(task: object, account = {}) {
  const relay = await relayForTest();
  const home = makeHome({ env: relay.env, config: { tasks: { [NAME]: task }, accounts: { digest: account } } });
  const setAccount = (changes = {}) => {
    const variables = Object.entries({ ...relay.env, SMTP_FROM: "digest@example.com", ...changes });
    home.write("accounts/digest.env", variables.map(([name, value]) => `${name}=${value}\n`).join(""));
  };
  setAccount();
  const queue = () => {
    const opened = new JobQueue({ home: home.dir });
    onTestFinished(() => opened.close());
    return opened;
  };
  const addTask = () => home.add("--task", NAME);
  const addMail = () => home.addMail("ada@example.com", "--account", "digest");
  const conditions = async () => (await queue().health()).filter(({ task }) => task === NAME);
  return { home, relay, setAccount, queue, addTask, addMail, conditions };
}

test("a task of that name that cannot start is a held task, and the account's mail goes on", async () => {
  const { home, relay, addTask, addMail, conditions } = await homeWith({ command: ["./missing"] });
  await addTask();
  await home.jobq("run");
  await addMail();
  expect(await conditions()).toMatchObject([
    { code: "task-held", summary: `"${NAME}" jobs are not being done: the task cannot start` },
  ]);
  expect((await home.jobq("status")).stdout).toMatch(/digest: \S+; 1 waiting\n/);
  await home.jobq("run");
  expect(relay.mails).toHaveLength(1);
  expect(await conditions()).toMatchObject([{ code: "task-held" }]);
});

test("the account's outage does not hold the task, and a job of the task does not end that outage", async () => {
  const { home, setAccount, queue, addTask, addMail, conditions } = await homeWith({ command: ["true"] });
  setAccount({ SMTP_PORT: await freePort() });
  await addMail();
  await home.jobq("run");
  const id = await addTask();
  const opened = queue();
  for await (const { job } of opened.records()) expect(await opened.holdsOn(job)).toHaveLength(job.id === id ? 0 : 1);
  await home.jobq("run");
  expect(await home.list()).toMatchObject([{ taskName: "Send Email" }]);
  expect(await conditions()).toMatchObject([
    { code: "mail-stopped", summary: expect.stringMatching(/^Mail of the account "digest" is not going out/) },
  ]);
});

test("the task and the account each have their own rate limit", async () => {
  const limit = { rateLimit: "1/1h" };
  const { home, relay, addTask, addMail, conditions } = await homeWith({ command: ["true"], ...limit }, limit);
  for (const add of [addTask, addMail, addTask, addMail]) await add();
  await home.jobq("run");
  expect(relay.mails).toHaveLength(1);
  expect((await home.list()).map(({ taskName }) => taskName).sort()).toEqual(["Send Email", NAME]);
  expect((await conditions()).map(({ code }) => code).sort()).toEqual(["mail-rate-limited", "rate-limited"]);
});

test("a hold that 0.3.0 stored under that name is the account's", async () => {
  const { queue, addMail, conditions } = await homeWith({ command: ["true"] });
  await addMail();
  const hold = { task: NAME, scope: "task", cause: "unavailable", reason: "down", advice: "Wait.", since: Date.now() };
  const driver = await queue().connection.driver();
  await driver.swapNote("hold:send email (digest)", undefined, JSON.stringify(hold));
  expect(await conditions()).toMatchObject([
    { code: "mail-stopped", summary: expect.stringContaining('of the account "digest"') },
  ]);
});

test("an outage that 0.3.0 stored for a task of that name is not blamed on the account", async () => {
  const { queue, addMail, conditions } = await homeWith({ command: ["true"] });
  await addMail();
  const note = { task: NAME, scope: "task", cause: "settings", reason: "cannot start", advice: "", since: Date.now() };
  const driver = await queue().connection.driver();
  for (const kind of ["hold", "outage"])
    await driver.swapNote(`${kind}:send email (digest)`, undefined, JSON.stringify(note));
  expect(await conditions()).toEqual([]);
});
