// Holds and refusals on real servers. test/mail/refusals.test.ts has the rules in full, on the file store.
import { expect, test, vi } from "vitest";
import { Job } from "../../src/index.js";
import { Holds } from "../../src/state/holds.js";
import { Notes } from "../../src/state/notes.js";
import { addresses } from "../support/jobs.js";
import { startScriptedRelay } from "../support/scripted-relay.js";
import { until } from "../support/wait.js";
import { mail, onBackends } from "./backends.js";

const MINUTE = 60_000;
const DOWN = "421 4.3.2 Service not available";
const received = (relay) => relay.mails.flatMap(({ recipients }) => recipients);
const settlements = (spy) => spy.mock.calls.flat(2);

onBackends(["SQLite", "PostgreSQL", "MariaDB", "Redis"], (open) => {
  test("an outage changes hardly any job, other tasks run, and the mail then goes in its order", async () => {
    const relay = await startScriptedRelay({ greeting: DOWN });
    const ran = [];
    const { queue, driver } = await open({ env: relay.env, tasks: { A: (number) => ran.push(number) } });
    await queue.addJobs(addresses(120).map(mail));
    const settle = vi.spyOn(driver, "settle");
    for (const number of [1, 2]) {
      await queue.addJob(new Job("A", number));
      expect(await queue.executeJobs({ maxTime: "2s" })).toMatchObject({ done: 1, holds: [{ task: "Send Email" }] });
    }
    expect(ran).toEqual([1, 2]);
    expect(settlements(settle).length).toBeLessThan(10);
    relay.script.greeting = undefined;
    await queue.flush();
    expect(await queue.executeJobs()).toMatchObject({ done: 120 });
    expect(received(relay)).toEqual(addresses(120));
  });
});

onBackends(["SQLite", "PostgreSQL", "Redis", "beanstalkd", "SQS"], (open) => {
  test("the third refusal in a row holds the queue, and flush lifts the hold", async () => {
    const relay = await startScriptedRelay({ dot: "554 Zorp" });
    const { queue } = await open({ env: relay.env });
    const ids = await queue.addJobs(addresses(3).map(mail));
    expect(await queue.executeJobs({ maxTime: "5s" })).toMatchObject({ failed: 0, holds: [{ scope: "queue" }] });
    expect(await queue.counts()).toMatchObject([{ failed: 0, delayed: 3 }]);
    relay.script.dot = undefined;
    const canList = queue.info.listsWaitingJobs;
    expect(await queue.flush()).toEqual({ changed: canList ? ids : [], reachedWaiting: canList });
    expect((await queue.conditions()).holds).toEqual([]);
    expect(await queue.executeJobs()).toMatchObject({ done: canList ? 3 : 0, retried: 0 });
  });

  test("a good mail behind 10 refused ones goes in the first run", async () => {
    const RCPT = ({ address }) => (address.endsWith("@bad.example") ? "554 5.7.1 Zorp" : undefined);
    const relay = await startScriptedRelay({ RCPT });
    const { queue } = await open({ env: relay.env });
    await queue.addJobs([...addresses(10).map((to) => to.replace(/@.*/, "@bad.example")), "ada@example.com"].map(mail));
    expect(await queue.executeJobs()).toMatchObject({ done: 1, retried: 10, failed: 0 });
    expect(received(relay)).toEqual(["ada@example.com"]);
  });

  test("a stopped mailing's mail in flight is not tried again, or else the stop is refused", async () => {
    let answer: (reply: string) => void;
    const relay = await startScriptedRelay({ RCPT: () => new Promise((give) => (answer = give)) });
    const { queue } = await open({ env: relay.env });
    const add = () =>
      queue.addJobs(
        addresses(2).map((key) => ({ job: mail(key), key })),
        { mailing: "april" },
      );
    await add();
    const run = queue.executeJobs();
    await until(() => answer);
    const stop = await queue.stopMailing("april").catch((error) => error);
    relay.script.RCPT = undefined;
    answer("451 Zorp");
    await run;
    if (!queue.info.listsWaitingJobs) return expect([stop.code, relay.mails.length]).toEqual(["UNSUPPORTED", 1]);
    expect([await queue.mailing("april"), await queue.getJobs()]).toMatchObject([{ stopped: 2 }, []]);
    await add();
    expect(await queue.executeJobs()).toMatchObject({ done: 2 });
  });
});

onBackends(["beanstalkd", "SQS"], (open) => {
  test("a held job is put back for longer as the outage goes on, and says why", async () => {
    const { queue, driver } = await open();
    const settle = vi.spyOn(driver, "settle");
    async function putBackFor() {
      await queue.addJob(mail("ada@example.com"));
      await queue.executeJobs();
      const { job } = settlements(settle).at(-1);
      expect(job).toMatchObject({ attempts: 0, postponed: { cause: "hold" } });
      return Math.round((job.retryAt - Date.now()) / (MINUTE / 2)) / 2;
    }
    const waits = [await putBackFor()];
    for (const minutes of [10, 600]) {
      const notes = await Notes.read(driver);
      const holds = new Holds(notes);
      holds.set({ ...holds.get("send email"), since: Date.now() - minutes * MINUTE });
      await notes.save();
      waits.push(await putBackFor());
    }
    expect(waits).toEqual([0.5, 5, 15]);
  });
});
