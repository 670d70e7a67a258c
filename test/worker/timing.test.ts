// The worker's rules about time and about how many jobs run at once, on a simulated clock.
import { describe, expect, test } from "vitest";
import { Job } from "../../src/index.js";
import { addresses } from "../support/jobs.js";
import { startScriptedRelay } from "../support/scripted-relay.js";
import { until } from "../support/wait.js";
import { simulatedQueue } from "./support.js";

const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
const jobs = (task, count) => Array.from({ length: count }, (_, number) => new Job(task, number));

/** A handler whose jobs go on until they are released. */
function gated() {
  const started = [];
  const waiting = [];
  const handler = (data) => new Promise((release) => waiting.push(release) && started.push(data));
  return { started, handler, releaseAll: () => waiting.splice(0).map((release) => release()) };
}

describe("waits", () => {
  test("a backoff doubles from a minute, and a plain run does not stay for it", async () => {
    const { queue, run, advance } = simulatedQueue({ tasks: { A: () => Promise.reject(new Error("no")) } });
    await queue.addJob(new Job("A"));
    for (const wait of [MINUTE, 2 * MINUTE]) {
      expect(await run()).toMatchObject({ retried: 1, took: 0 });
      advance(0.89 * wait);
      expect(await run()).toMatchObject({ retried: 0, failed: 0 });
      advance(0.22 * wait);
    }
    expect(await run()).toMatchObject({ failed: 1 });
  });

  test("a job is stopped at its timeout, and not before", async () => {
    const slow = gated();
    const { queue, run, advance } = simulatedQueue({ tasks: { A: { handler: slow.handler, timeout: "10m" } } });
    await queue.addJob(new Job("A"));
    const running = run();
    await until(() => slow.started.length);
    advance(10 * MINUTE - 1);
    expect(await queue.getJobs()).toMatchObject([{ state: "running" }]);
    advance(1);
    expect(await running).toMatchObject({ retried: 1 });
    expect(await queue.getJobs()).toMatchObject([{ lastError: "timed out after 10m" }]);
  });

  test("a watching run takes a delayed job when it is due, and ends at its deadline", async () => {
    const times = [];
    const { queue, run } = simulatedQueue({ tasks: { A: () => times.push(Date.now()) } });
    const start = Date.now();
    await queue.addJob(new Job("A"), { delay: "5s" });
    expect(await run({ watch: true, deadline: start + 8 * SECOND })).toMatchObject({ done: 1, took: 8 * SECOND });
    expect(times).toEqual([start + 5 * SECOND]);
  });
});

describe("a rate limit", () => {
  const limited = (rateLimit) => {
    const starts = [];
    const handler = (data) => starts.push({ data, at: Date.now() });
    return { starts, ...simulatedQueue({ tasks: { A: { handler, rateLimit } } }) };
  };

  test("is kept in every window, by a run that stays for slots within a minute", async () => {
    const { queue, run, starts } = limited("3/10s");
    await queue.addJobs(jobs("A", 10));
    expect(await run()).toMatchObject({ done: 10 });
    expect(starts.map(({ data }) => data)).toEqual([...Array(10).keys()]);
    for (let at = 3; at < 10; at++) expect(starts[at].at - starts[at - 3].at).toBeGreaterThanOrEqual(10 * SECOND);
  });

  test.each([
    ["20/1d", 18],
    ["20/2m", 18],
    ["1/1d", 1],
  ])("of %s lets %i jobs in bulk start, and keeps the rest for single jobs", async (rateLimit, share) => {
    const { queue, run } = limited(rateLimit);
    await queue.addJobs(jobs("A", 50), { queue: "bulk" });
    expect(await run()).toMatchObject({ done: share, took: 0 });
    await queue.addJobs(jobs("A", 5));
    expect(await run()).toMatchObject({ done: Number.parseInt(rateLimit, 10) - share, took: 0 });
  });

  test("does not count a mail that was deferred", async () => {
    const relay = await startScriptedRelay({
      RCPT: ({ address }) => (address.startsWith("odd") ? "451 Zorp" : undefined),
    });
    const { addMail, run } = simulatedQueue({
      env: relay.env,
      config: { tasks: { "Send Email": { rateLimit: "2/1d" } } },
    });
    await addMail(["odd@example.com", ...addresses(3)]);
    expect(await run()).toMatchObject({ retried: 1, done: 2 });
  });

  test("of a minute or less is all open to bulk, and its next slot goes to the most urgent job", async () => {
    const { queue, run, starts, advance } = limited("10/1m");
    await queue.addJobs(jobs("A", 50), { queue: "bulk" });
    expect(await run({ deadline: Date.now() + SECOND })).toMatchObject({ done: 10 });
    await queue.addJob(new Job("A", "urgent"));
    advance(HOUR);
    await run({ maxJobs: 1 });
    expect(starts.at(-1).data).toBe("urgent");
  });
});

describe("concurrency", () => {
  test("under --watch a slow task holds up no other, and its own jobs start one at a time, in order", async () => {
    const [slow, quick, stop] = [gated(), [], new AbortController()];
    const { queue, run, advance } = simulatedQueue({
      tasks: { Slow: slow.handler, Quick: (data) => quick.push(data) },
    });
    await queue.addJobs(jobs("Slow", 3));
    const running = run({ watch: true, signal: stop.signal });
    await until(() => slow.started.length);
    await queue.addJobs(jobs("Quick", 3));
    await until(() => advance(250) ?? quick.length === 3);
    expect([slow.started, quick]).toEqual([[0], [0, 1, 2]]);
    await until(() => slow.releaseAll() && slow.started.length === 3);
    stop.abort();
    slow.releaseAll();
    expect([await running, slow.started]).toMatchObject([{ done: 6 }, [0, 1, 2]]);
  });

  test.each([
    { own: undefined, given: undefined, most: 1 },
    { own: 3, given: undefined, most: 3 },
    { own: undefined, given: 4, most: 4 },
    { own: 2, given: 4, most: 2 },
    { own: 4, given: 2, most: 2 },
  ])("a task's $own and the run's $given allow $most at once", async ({ own, given, most }) => {
    const counts = { now: 0, most: 0 };
    const handler = async () => {
      counts.most = Math.max(counts.most, ++counts.now);
      for (let turns = 0; turns < 20; turns++) await new Promise(setImmediate);
      counts.now--;
    };
    const { queue, run } = simulatedQueue({ tasks: { A: { handler, concurrency: own } } });
    await queue.addJobs(jobs("A", 20));
    expect([await run({ concurrency: given }), counts.most]).toMatchObject([{ done: 20 }, most]);
  });

  /** A relay that answers the final dot only once `enough` mails wait for that, or no more are to come. */
  async function slowRelay(enough, script = {}) {
    const waiting = [];
    const dot = () =>
      new Promise((answer) => {
        waiting.push(answer);
        const release = () => waiting.splice(0).map((other) => other());
        if (waiting.length >= enough) release();
        else setTimeout(release, 20);
      });
    return startScriptedRelay({ dot, ...script });
  }

  test.each([
    { queue: "bulk", given: undefined, connections: 8 },
    { queue: "bulk", given: 2, connections: 2 },
    { queue: "default", given: undefined, connections: 1 },
  ])(
    "mail in $queue, with a concurrency of $given, uses $connections connections",
    async ({ queue, given, connections }) => {
      const relay = await slowRelay(connections);
      const { addMail, run } = simulatedQueue({ env: relay.env });
      await addMail(addresses(120), {}, { queue });
      expect(await run({ concurrency: given })).toMatchObject({ done: 120 });
      expect(relay.counts.mostAtOnce).toBe(connections);
    },
  );

  test("a mailing loses no attempt to a relay that allows two connections", async () => {
    const relay = await slowRelay(2, { greeting: ({ open }) => (open > 2 ? "421 Zorp" : undefined) });
    const { addMail, run } = simulatedQueue({ env: relay.env });
    await addMail(addresses(60), {}, { queue: "bulk" });
    expect(await run()).toMatchObject({ done: 60, retried: 0, holds: [] });
  });
});
