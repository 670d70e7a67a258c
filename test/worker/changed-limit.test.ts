import { expect, onTestFinished, test, vi } from "vitest";
import { Job, JobQueue } from "../../src/index.js";
import { HOUR, MINUTE } from "../../src/util/duration.js";
import { startRelay } from "../support/relay.js";
import { until } from "../support/wait.js";
import { mail, onBackends } from "./backends.js";

const paced = (count: number) => Array.from({ length: count }, (_, number) => new Job("Paced", number));

/** A mailing of 30 and two single jobs have met a limit of 10 a day. One single job and 21 of the mailing wait. */
async function frozen(open) {
  const { home, driver } = await open();
  const config = JSON.parse(home.read("config.json"));
  const ran = [];
  const underLimit = (rateLimit) => {
    home.configure({ ...config, tasks: { Paced: { rateLimit } } });
    const queue = new JobQueue({ home: home.dir, tasks: { Paced: (data) => void ran.push(data) } });
    onTestFinished(() => queue.close());
    return queue;
  };
  const queue = underLimit("10/1d");
  await queue.addJobs(paced(30), { queue: "bulk" });
  await queue.executeJobs();
  await queue.addJobs(paced(2));
  await queue.executeJobs();
  expect(ran).toHaveLength(10);
  return { queue, driver, ran, underLimit };
}

const rateWaits = async (queue) => (await queue.health()).filter(({ code }) => code.endsWith("rate-limited"));

onBackends(["the file store", "SQLite", "Redis"], (open) => {
  test.each([
    ["raised", "1000/1d", 22],
    ["raised a little", "20/1d", 8],
    ["given a longer window", "1000/7d", 22],
    ["removed", undefined, 22],
    ["lowered", "5/1d", 0],
  ])("a limit that is %s applies at once to the jobs that wait", async (_, rateLimit, done) => {
    const queue = (await frozen(open)).underLimit(rateLimit);
    expect(await queue.executeJobs()).toMatchObject({ done });
    expect((await rateWaits(queue)).length > 0).toBe(done < 22);
  });

  test("a watching run follows a raised limit", async () => {
    const { queue, ran, underLimit } = await frozen(open);
    const stop = new AbortController();
    const claim = vi.spyOn(await queue.connection.driver(), "claim");
    const run = queue.executeJobs({ watch: true, signal: stop.signal });
    await until(() => claim.mock.calls.length > 1);
    underLimit("1000/1d");
    await until(() => ran.length === 32).finally(() => stop.abort());
    expect(await run).toMatchObject({ done: 22 });
  });
});

const to = (count) => Array.from({ length: count }, (_, number) => mail(`user${number}@example.com`));

/** Of 12 mails under a limit of 10 a day, one is sent. Nine give their slots back, after another was turned away. */
async function refunded(open) {
  let mails = 0;
  let isDown = true;
  const relay = await startRelay({
    async onMailFrom(_address, _session, answer) {
      if (!isDown || ++mails === 1) return answer();
      await until(hasTurnedAway);
      answer(Object.assign(new Error("4.3.0 closing"), { responseCode: 421 }));
    },
  });
  onTestFinished(() => relay.stop());
  const config = { tasks: { "Send Email": { rateLimit: "10/1d", concurrency: 10 } } };
  const { queue, driver } = await open({ env: relay.env, config });
  const hasTurnedAway = async () =>
    [...(await driver.readNotes()).keys()].some((name) => name.includes("reservation:"));
  const ids = await queue.addJobs(to(12));
  await queue.executeJobs();
  isDown = false;
  return { queue, driver, ids };
}

onBackends(["SQLite"], (open) => {
  test("a reservation keeps no mailing from slots that were refunded", async () => {
    const { queue, driver, ids } = await refunded(open);
    await driver.remove(ids, [queue.info.queue]);
    const later = Date.now() + HOUR;
    const clock = vi.spyOn(Date, "now").mockReturnValue(later);
    onTestFinished(() => clock.mockRestore());
    await queue.addJobs(to(2), { queue: "bulk" });
    expect(await queue.executeJobs()).toMatchObject({ done: 2 });
  });

  test("a run does not leave its next slot to a run that waits for a later one", async () => {
    const { driver, queue } = await open({ tasks: { Paced: { handler() {}, rateLimit: "1/1s" } } });
    const main = queue.info.queue;
    const waiter = { run: "other", until: Date.now() + 50_000 };
    const name = `for ${main} waiter:paced in ${main}.urgent,${main},${main}.bulk`;
    await driver.swapNote(name, undefined, JSON.stringify(waiter));
    await queue.addJobs(paced(2));
    expect(await queue.executeJobs()).toMatchObject({ done: 2 });
    expect((await driver.readNotes()).has(name)).toBe(false);
  });
});

onBackends(["beanstalkd"], (open) => {
  test("status reports no wait for slots that were refunded", async () => {
    const { queue } = await refunded(open);
    const waits = await rateWaits(queue);
    expect(waits.filter(({ until }) => until > Date.now() + MINUTE)).toEqual([]);
  });

  test("status still reports a mailing's wait after a refund that frees no slot for it", async () => {
    const greylisted = Object.assign(new Error("4.2.0 Greylisted"), { responseCode: 450 });
    const relay = await startRelay({
      onRcptTo: ({ address }, _session, answer) => answer(address.startsWith("grey") ? greylisted : undefined),
    });
    onTestFinished(() => relay.stop());
    const { queue } = await open({ env: relay.env, config: { tasks: { "Send Email": { rateLimit: "10/1d" } } } });
    await queue.addJobs(to(12), { queue: "bulk" });
    await queue.executeJobs();
    await queue.addJob(mail("grey@example.com"));
    await queue.executeJobs();
    expect(await rateWaits(queue)).toMatchObject([{ until: expect.toSatisfy((at) => at > Date.now() + HOUR) }]);
  });

  test("status reports no wait for a limit that has been raised or removed", async () => {
    const { queue, underLimit } = await frozen(open);
    expect(await rateWaits(queue)).not.toEqual([]);
    for (const rateLimit of ["1000/1d", undefined]) expect(await rateWaits(underLimit(rateLimit))).toEqual([]);
  });

  test("a job is delayed for at most 15 minutes, so that a changed limit reaches it", async () => {
    const { driver, queue } = await open({ tasks: { Paced: { handler() {}, rateLimit: "1/1d" } } });
    await queue.addJobs(paced(1));
    await queue.executeJobs();
    await queue.addJobs(paced(1));
    await queue.executeJobs();
    const [{ job }] = await driver.drain(queue.info.queue, 1);
    expect(Math.round((job.retryAt - Date.now()) / MINUTE)).toBe(15);
  });
});
