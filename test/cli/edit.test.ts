import { describe, expect, test } from "vitest";
import { Job, JobQueue } from "#dist/index";
import { makeHome, relayForTest } from "../support/home.js";
import { until } from "../support/wait.js";

const refuseTypos = {
  onRcptTo: ({ address }, _, reply) =>
    reply(address.includes("exmaple") ? Object.assign(new Error("5.1.1 no such user"), { responseCode: 550 }) : null),
};

async function halfDelivered() {
  const relay = await relayForTest(refuseTypos);
  const home = makeHome({ env: relay.env });
  const id = await home.addMail("ada@example.com", "--cc", '"Lee, Bob" <bob@exmaple.com>', "--key", "k");
  await home.jobq("run");
  expect(await home.list()).toMatchObject([{ id, state: "failed" }]);
  return { relay, home, id, deliveries: () => relay.mails.map(({ recipients }) => recipients) };
}

/** A home whose task `Wait` runs until the file `go` exists. */
async function withRunningJob() {
  const home = makeHome();
  const script = `until [ -e ${home.path("go")} ]; do sleep 0.05; done`;
  home.configure({ tasks: { Wait: { command: ["sh", "-c", script] } } });
  const id = await home.add("--task", "Wait", "--key", "k");
  const run = home.start(["run", "--max-jobs", "1"]);
  await until(async () => (await home.list("--state", "running")).length === 1);
  return { home, id, run };
}

describe("edit", () => {
  test("makes a failed mail due again, and nobody gets it twice", async () => {
    const { home, id, deliveries } = await halfDelivered();
    const { stdout } = await home.jobq("edit", id.slice(-6), "--cc", "bob@example.com");
    expect(stdout).toBe(`Changed ${id}; it is due now\n`);
    expect((await home.jobq("run")).code).toBe(0);
    expect(deliveries()).toEqual([["ada@example.com"], ["bob@example.com"]]);
    expect((await home.jobq("show", "--key", "k")).stdout).toMatch(/State +done/);
    expect(await home.jobq("edit", id, "--delay", "1h")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("has finished"),
    });
  });

  test("sends nothing when everyone who is left has the mail", async () => {
    const { home, id, deliveries } = await halfDelivered();
    await home.jobq("edit", id, "--cc", "");
    expect((await home.jobq("run")).stdout).toContain("1 done");
    expect(deliveries()).toEqual([["ada@example.com"]]);
  });

  test("lets a program correct one address alone", async () => {
    const { home, id, relay } = await halfDelivered();
    const queue = new JobQueue({ home: home.dir });
    await expect(queue.editJob(id, { readdress: { "eve@example.com": "a@example.com" } })).rejects.toThrow("not a rec");
    const { job } = await queue.editJob(id, { readdress: { "BOB@exmaple.com": "bob@example.com" } });
    expect(job).toMatchObject({ id, key: "k", state: "pending", taskData: { email: "ada@example.com" } });
    await queue.executeJobs();
    await queue.close();
    expect(relay.mails[1].parsed.cc.value).toEqual([{ name: "Lee, Bob", address: "bob@example.com" }]);
  });

  test("keeps what it is not told to change, and moves an expiry with the time", async () => {
    const home = makeHome();
    const data = '{"orderId":130775545883395173,"text":"old"}';
    await home.addMail("ada@example.com", "--data", data, "--key", "k", "--expires", "1h");
    await home.jobq("edit", "--key", "k", "--at", "2099-01-01T00:00Z", "--message", "new", "--queue", "slow");
    expect((await home.jobq("list", "--json")).stdout).toContain("130775545883395173");
    const [job] = await home.list();
    expect(job).toMatchObject({ queue: "slow", state: "delayed", taskData: { subject: "Hello", message: "new" } });
    expect(job.expiresAt).toMatch(/^2099-01-01T01:00:00/);
    expect(job.taskData.text).toBeUndefined();
    expect((await home.jobq("edit", job.id, "--to", "not an address")).code).toBe(65);
    expect(await home.list()).toEqual([job]);
  });

  test("refuses a running job", async () => {
    const { home, id, run } = await withRunningJob();
    const { code, stderr } = await home.jobq("edit", id, "--data", "1");
    expect([code, stderr]).toEqual([1, expect.stringContaining(`${id} is running`)]);
    home.write("go", "");
    await run.ended;
  });
});

describe("keys", () => {
  test("choose jobs for list and remove, as an address does for list", async () => {
    const home = makeHome();
    const id = await home.add("--to", "Ada <ada@example.com>", "--subject", "Hi", "--text", "Hi", "--key", "a");
    const other = await home.addMail("bob@example.com", "--key", "b");
    expect(await home.list("--key", "a")).toMatchObject([{ id, taskName: "Send Email" }]);
    expect(await home.list("--to", "ADA@example.com")).toMatchObject([{ id }]);
    expect((await home.jobq("remove", "--key", "a")).code).toBe(0);
    expect((await home.jobq("remove", "--key", "a")).code).toBe(1);
    expect(await home.list()).toMatchObject([{ id: other }]);
  });

  test("a skipped add names the job that has the key, and --replace goes past it", async () => {
    const relay = await relayForTest();
    const home = makeHome({ env: relay.env });
    const csv = home.write("people.csv", "email\nada@example.com\n");
    const add = (subject: string, ...flags: string[]) =>
      home.jobq(
        "add",
        "--to",
        "{{email}}",
        "--csv",
        csv,
        "--subject",
        subject,
        "--text",
        "-",
        "--key",
        "k{{email}}",
        ...flags,
      );
    const id = (await add("one")).stdout.trim();
    expect((await add("two")).stderr).toContain(
      `row 2 was skipped: the key "kada@example.com" belongs to ${id}, which is pending`,
    );
    expect((await add("three", "--replace")).stdout.trim()).toBe(id);
    await home.jobq("run");
    expect((await add("four")).stderr).toMatch(/, sent on \d+ [A-Z]/);
    expect((await add("five", "--replace")).stdout.trim()).not.toBe(id);
    await home.jobq("run");
    expect(relay.mails.map(({ parsed }) => parsed.subject)).toEqual(["three", "five"]);
  });

  test("--replace waits for a running job, and then queues anew", async () => {
    const { home, id, run } = await withRunningJob();
    const queue = new JobQueue({ home: home.dir });
    const replacing = queue.addJob(new Job("Wait", 2), { key: "k", replace: true });
    await queue.counts();
    home.write("go", "");
    expect(await replacing).not.toBe(id);
    await Promise.all([queue.close(), run.ended]);
    expect(await home.list()).toMatchObject([{ key: "k", taskData: 2 }]);
  });

  test.each(["file", "sqlite"])("many replacements at once leave one job (%s)", async (connection) => {
    const home = makeHome();
    home.configure({ connections: { sqlite: { driver: "database", url: `sqlite:${home.path("q.db")}` } } });
    const open = () => new JobQueue({ home: home.dir, connection, tasks: { Work: () => {} } });
    const queues = [open(), open(), open(), open()];
    for (const _round of ["with a free key", "with a finished job's key"]) {
      const ids = await Promise.all(
        queues.map((queue, n) => queue.addJob(new Job("Work", n), { key: "k", replace: true })),
      );
      expect(new Set(ids).size).toBe(1);
      expect(await queues[0].executeJobs()).toMatchObject({ done: 1 });
    }
    for (const queue of queues) await queue.close();
  });
});

test("the end of an id must be unique, and not too short", async () => {
  const home = makeHome();
  const ids = ["a-11234", "b-21234", "x-77777", "77777"];
  home.write("jobs.json", JSON.stringify(ids.map((id) => ({ id, taskName: "Work", taskData: {} }))));
  expect((await home.jobq("remove", "1234")).stderr).toContain('"1234" is the end of 2 ids: a-11234, b-21234');
  expect((await home.jobq("remove", "21234", "77777")).code).toBe(0);
  expect((await home.jobq("remove", "7")).stderr).toContain("too short");
  expect((await home.list()).map(({ id }) => id)).toEqual(["a-11234", "x-77777"]);
});

test("add says that a time is past, and suggests no task that is far off", async () => {
  const { stderr } = await makeHome().jobq("add", "--task", "Backup", "--at", "2020-01-01 09:00");
  expect(stderr).toContain("--at is in the past");
  expect(stderr).not.toContain("Send Email");
});
