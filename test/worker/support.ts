import { onTestFinished, vi } from "vitest";
import { Job, JobQueue } from "../../src/index.js";
import { Worker } from "../../src/worker/worker.js";
import { makeHome } from "../support/home.js";
import { fakeClock } from "../support/mailer.js";

/** The longest that a worker sleeps at a time. Any longer timer is a timeout or a heartbeat. */
const LONGEST_SLEEP = 1000;

/**
 * A real file queue and real workers, on a clock that stands still while work is done and jumps whenever a worker only
 * waits. `Date` follows it, so the driver agrees. `answerMail` gives each mail's outcome in place of a relay.
 */
export function simulatedQueue({
  env = undefined,
  config = undefined,
  tasks = undefined,
  answerMail = undefined,
} = {}) {
  fakeClock(["Date"]);
  const home = makeHome({ env, config });
  const queue = new JobQueue({ home: home.dir, tasks });
  onTestFinished(() => queue.close());
  const timers = new Set<{ at: number; callback: () => void }>();
  let inFlight = 0;

  function advance(milliseconds: number) {
    vi.setSystemTime(Date.now() + milliseconds);
    for (const timer of [...timers].filter(({ at }) => at <= Date.now())) if (timers.delete(timer)) timer.callback();
  }

  const clock = {
    now: () => Date.now(),
    after(delay, callback) {
      const timer = { at: Date.now() + delay, callback };
      timers.add(timer);
      if (delay <= LONGEST_SLEEP && inFlight === 0) setImmediate(() => timers.has(timer) && advance(delay));
      return () => timers.delete(timer);
    },
  };

  for (const task of queue.connection.tasks.all()) {
    const attempt = answerMail && task.name === "Send Email" ? async (given) => answerMail(given) : task.run.bind(task);
    task.run = (given) => {
      inFlight++;
      return attempt(given).finally(() => inFlight--);
    };
  }

  /** One run, as cron would start it. `took` is in simulated milliseconds. */
  async function run(options = {}) {
    const { connection } = queue;
    const startedAt = Date.now();
    const ignore = () => {};
    const worker = new Worker({
      driver: await connection.driver(),
      capabilities: connection.capabilities,
      tasks: connection.tasks,
      observer: { started: ignore, settled: ignore, lost: ignore, held: ignore, outage: ignore },
      clock,
      queues: undefined,
      allowOverlap: false,
      concurrency: undefined,
      maxJobs: Infinity,
      deadline: Infinity,
      watch: false,
      leaseLength: 60_000,
      ...options,
    });
    return { ...(await connection.tasks.use(() => worker.run())), took: Date.now() - startedAt };
  }

  return {
    home,
    queue,
    run,
    advance,
    /** A run at each of the next minutes. */
    async cron(minutes: number, options = {}) {
      const results = [];
      for (let minute = 0; minute < minutes; minute++) {
        advance(60_000);
        results.push(await run(options));
      }
      return results;
    },
    addMail: (addresses: string[], fields = {}, options = {}) =>
      queue.addJobs(
        addresses.map((email) => new Job("Send Email", { email, subject: "Hello", text: "Hi", ...fields })),
        options,
      ),
    states: async () =>
      (await queue.getJobs()).map(({ state, attempts }) =>
        state === "failed" ? state : attempts === 0 ? "waiting" : "retrying",
      ),
  };
}
