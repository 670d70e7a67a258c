// Errors and deliveries store a code. Only a record of an earlier release gets its code from its text.
import { cpSync } from "node:fs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Job, JobQueue, wasKilled } from "#dist/index";
import { upgradeHistory } from "../../src/codec/old-data/history.js";
import { codeOfOldError } from "../../src/codec/old-data/sentences.js";
import { decodePayload, encodePayload } from "../../src/codec/payload.js";
import { collect } from "../../src/contract/case-context.js";
import { encodeRecord, HEADER } from "../../src/drivers/file/records.js";
import { DATABASES, useServer } from "../drivers/database/databases.js";
import { fixture, makeHome } from "../support/home.js";
import { lacks } from "../support/programs.js";
import { startScriptedRelay } from "../support/scripted-relay.js";
import { startBeanstalkd } from "../support/servers/beanstalkd.js";
import { startRedis } from "../support/servers/redis.js";

const KILL = "killed by ada on shop at 2027-01-01T00:00:00.000Z";
const LOST = "the worker (process 7 on shop) stopped while running this job";
const NOT_STOPPED = "jobq could not stop 41 (sleep), so the job is not retried (timed out after 1s)";

const FAILED = { killed: ["killed"], lost: ["workerLost", "other"], mimic: ["other"], unconfirmed: ["unconfirmed"] };
const STORED = { ...FAILED, partly: ["mailboxFull"] };

const codesOf = (items) => items?.map(({ code }) => code);
const errorCodes = (jobs) => Object.fromEntries(jobs.map(({ id, errors }) => [id, codesOf(errors)]));
const jobsOf = async (queue, query = {}) => (await collect(queue.records(query))).map(({ job }) => job);

function open(home, options = {}) {
  const queue = new JobQueue({ home: home.dir, ...options });
  onTestFinished(() => queue.close());
  return queue;
}

function format4(config = {}) {
  const home = makeHome({ config: { keepHistory: "36500d", ...config } });
  cpSync(fixture("format-4"), home.dir, { recursive: true });
  return home;
}

async function expectCodes(queue, expected) {
  const jobs = await jobsOf(queue);
  expect(errorCodes(jobs)).toEqual(expected);
  const [killed, partly] = ["killed", "partly"].map((id) => jobs.find((job) => job.id === id));
  expect(killed.errors[0].killRequest).toBe("killed by ada on shop at 2027-01-01T02:39:44.590Z");
  expect(codesOf(queue.deliveryOf(partly).deliveries)).toEqual(["accepted", "noMailbox", "mailboxFull"]);
}

async function expectHistory(queue, failed) {
  const history = await collect(queue.history());
  expect(errorCodes(history)).toEqual(failed);
  expect(history.flatMap(({ deliveries = [] }) => codesOf(deliveries))).toEqual(["saved", "unconfirmed"]);
}

describe("a new record", () => {
  test.each(["killed by the OOM killer", KILL, LOST, NOT_STOPPED, "may have been delivered: who knows"])(
    "has simply failed when its handler throws %j",
    async (message) => {
      const home = makeHome();
      const handler = () => Promise.reject(new Error(message));
      const queue = open(home, { tasks: { Work: { handler, attempts: 3, backoff: 0 } } });
      const id = await queue.addJob(new Job("Work", {}));
      await queue.executeJobs();

      const reopened = open(home);
      const [job] = await jobsOf(reopened);
      expect(job).toMatchObject({ attempts: 3, errors: Array(3).fill({ message, code: "other" }) });
      expect(wasKilled(job.errors[2].code)).toBe(false);
      expect(errorCodes(await collect(reopened.history()))).toEqual({ [id]: ["other", "other", "other"] });
    },
  );

  test("of a scheduled job is shown as failed, whatever its error says", async () => {
    const home = makeHome({
      config: {
        tasks: { Work: { module: "./work.mjs", attempts: 1 } },
        schedules: { nightly: { cron: "0 3 * * *", task: "Work" } },
      },
    });
    home.write("work.mjs", 'export default () => { throw new Error("killed by the OOM killer"); };');
    await home.jobq("schedules", "--run", "nightly");
    await home.jobq("run");
    expect((await home.jobq("schedules")).stdout).toMatch(/: failed \(job_/);
  });

  test.each([
    ["550 5.1.1 no such user", "noMailbox"],
    ["550 Unrouteable address", "refused"],
    ["550 5.7.1 Account is suspended", "policy"],
    ["550 5.1.2 host unknown", "noDomain"],
    ["553 5.1.3 bad syntax", "badAddress"],
    ["452 4.2.2 over quota", "mailboxFull"],
    ["550 5.2.1 account disabled", "mailboxClosed"],
    ["552 5.3.4 message too big", "tooLarge"],
    ["554 5.7.1 looks like spam", "policy"],
    ["451 come back later", "deferred"],
    ["554 may have been delivered", "refused"],
  ])("has the code of the refusal %j", async (reply, code) => {
    const relay = await startScriptedRelay({ RCPT: reply });
    const queue = open(makeHome({ env: relay.env }));
    await queue.addJob(new Job("Send Email", { email: "ada@example.com", subject: "Hello", message: "Hello" }));
    await queue.executeJobs();
    const [job] = await jobsOf(queue);
    expect([codesOf(job.errors), codesOf(queue.deliveryOf(job).deliveries)]).toEqual([[code], [code]]);
  });
});

describe("format 4", () => {
  test("opens with its codes", async () => {
    const queue = open(format4());
    await expectCodes(queue, STORED);
    await expectHistory(queue, FAILED);
  });

  test("keeps its codes through an export and a batch", async () => {
    const { stdout } = await format4().jobq("list", "--json");
    const target = makeHome();
    await target.add("--batch", target.write("export.json", stdout));
    await expectCodes(open(target), STORED);
  });

  test("keeps its codes in a Laravel payload", async () => {
    const jobs = await jobsOf(open(format4()));
    const decoded = jobs.map((job) => decodePayload(encodePayload(job), { id: "", queue: "default", createdAt: 0 }));
    expect(decoded.map(({ errors }) => errors)).toEqual(jobs.map(({ errors }) => errors));
  });

  for (const { name, missing, start } of [
    ...DATABASES,
    { name: "Redis", missing: lacks("redis-server"), start: () => startRedis({ durable: false }) },
    { name: "beanstalkd", missing: lacks("beanstalkd"), start: () => startBeanstalkd() },
  ]) {
    describe.skipIf(missing)(`on ${name}`, () => {
      const server = useServer(start);

      test("keeps its codes through a move there and back", async () => {
        const home = format4({ connections: { server: server.connection } });
        expect(await home.jobq("move", "--to", "server")).toMatchObject({ code: 0 });
        expect(await home.list()).toEqual([]);
        expect(errorCodes(await home.list("--connection", "server", "--state", "failed"))).toEqual(FAILED);
        expect(await home.jobq("move", "--connection", "server", "--to", "file")).toMatchObject({ code: 0 });
        await expectCodes(open(home), STORED);
      });
    });
  }
});

describe("an old record", () => {
  test.each([
    [KILL, { code: "killed", killRequest: KILL }],
    [`${KILL}: exited with code 143`, { code: "killed", killRequest: KILL }],
    [`${KILL}: ${NOT_STOPPED}`, { code: "killedButNotStopped", killRequest: KILL }],
    [NOT_STOPPED, { code: "notStopped" }],
    [LOST, { code: "workerLost" }],
    ["the worker stopped while running this job", { code: "workerLost" }],
    ["killed by the OOM killer", { code: "other" }],
    ["the bank refused the card", { code: "other" }],
  ])("gets the right code for %j", (message, expected) => {
    expect(codeOfOldError(message, false)).toEqual(expected);
  });

  test("gets its codes in jobs.json and in the history", async () => {
    const [written, home] = [format4(), makeHome({ config: { keepHistory: "36500d" } })];
    for (const name of ["jobs.json", "jobs.json.ledger/history-2027-01-01.jsonl"])
      home.write(name, written.read(name).replace(/,"(code|killRequest)":"[^"]*"/g, ""));
    // Without its code, nothing tells the mimic from a kill.
    await expectCodes(open(home), { ...STORED, mimic: ["killed"] });
    await expectHistory(open(home), { ...FAILED, mimic: ["killed"] });
  });

  test("gets its codes in the journal", async () => {
    const home = makeHome();
    const job = { taskName: "Work", data: "null", queue: "default", attempts: 1, createdAt: Date.now() };
    const errorsOf = (message) => [{ at: Date.now(), message }];
    const changes = [
      ["add", { ...job, id: "added", errors: errorsOf(LOST) }],
      ["add", { ...job, id: "updated" }],
      ["update", "updated", { attempts: 1, errors: errorsOf(KILL) }],
    ];
    home.write("jobs.json", "[]");
    home.write("jobs.json.journal", HEADER + encodeRecord(".", JSON.stringify(changes)));
    expect(errorCodes(await jobsOf(open(home)))).toEqual({ added: ["workerLost"], updated: ["killed"] });
  });

  test("stays out of the history if 0.2.0 took its failure back, which is looked up only once", async () => {
    const driver = { readNotes: vi.fn(async () => new Map([["withdrawn:*", '[{"id":"mail","at":10}]']])) };
    const read = async (...ends: [state: string, finishedAt: number][]) => {
      async function* entries() {
        for (const [state, finishedAt] of ends) yield { id: "mail", taskName: "Send Email", state, finishedAt };
      }
      return (await collect(upgradeHistory(entries(), driver))).map(({ finishedAt }) => finishedAt);
    };
    expect(await read(["done", 9])).toEqual([9]);
    expect(driver.readNotes).not.toHaveBeenCalled();
    expect(await read(["failed", 11], ["failed", 10])).toEqual([11]);
    expect(await read(["failed", 9])).toEqual([]);
    expect(driver.readNotes).toHaveBeenCalledOnce();
  });
});
