// One simulated clock for this process, its workers and the servers. It moves when it is told to, and whenever a
// worker has nothing to do but sleep.
import { Redis } from "ioredis";
import { onTestFinished, vi } from "vitest";
import { Sql } from "../../src/drivers/database/sql.js";
import { SCRIPTS } from "../../src/drivers/redis/scripts.js";
import { SystemClock } from "../../src/worker/clock.js";
import { RunningJob } from "../../src/worker/running-job.js";
import { Repeater } from "../../src/worker/service.js";
import { fakeClock } from "../support/mailer.js";

/** The longest that a worker sleeps at a time. Any longer timer is a timeout or a heartbeat. */
const LONGEST_SLEEP = 1000;
/** How SQLite, PostgreSQL and MySQL are asked for the time. */
const SQL_CLOCK =
  /unixepoch\('subsec'\) \* 1000|extract\(epoch FROM statement_timestamp\(\)\) \* 1000|UNIX_TIMESTAMP\(NOW\(3\)\) \* 1000/g;
const REDIS_CLOCK = "simulated-clock";

for (const [name, lua] of Object.entries(SCRIPTS))
  SCRIPTS[name] = lua.replace("redis.call('TIME')", `{ 0, redis.call('GET', '${REDIS_CLOCK}') * 1000 }`);

/** Returns the function that moves the clock on. It lasts until the test ends. */
export async function simulateClock(connection: { driver?: string; url?: string }) {
  fakeClock(["Date"]);
  const redis = connection.driver === "redis" ? new Redis(connection.url) : undefined;
  onTestFinished(() => {
    redis?.disconnect();
    vi.restoreAllMocks();
  });
  async function advance(milliseconds: number) {
    vi.setSystemTime(Date.now() + milliseconds);
    await redis?.set(REDIS_CLOCK, Date.now());
  }

  const { text } = Sql.prototype;
  vi.spyOn(Sql.prototype, "text").mockImplementation(function (placeholder) {
    return text.call(this, placeholder).replace(SQL_CLOCK, String(Date.now()));
  });

  let inFlight = 0;
  const { start } = RunningJob.prototype;
  vi.spyOn(RunningJob.prototype, "start").mockImplementation(function (clock, onEnd) {
    inFlight++;
    start.call(this, clock, (outcome) => {
      inFlight--;
      onEnd(outcome);
    });
  });
  // A service's timer is set while the worker is busy, so it runs in real time, and does not move the clock.
  let isForService = false;
  const { start: startRepeating } = Repeater.prototype;
  vi.spyOn(Repeater.prototype, "start").mockImplementation(function () {
    isForService = true;
    startRepeating.call(this);
    isForService = false;
  });
  const { after } = SystemClock.prototype;
  vi.spyOn(SystemClock.prototype, "after").mockImplementation(function (delay, callback) {
    if (isForService) return after.call(this, delay, callback);
    if (delay > LONGEST_SLEEP || inFlight > 0) return () => {};
    const jump = setImmediate(() => advance(delay).then(callback));
    return () => clearImmediate(jump);
  });

  // Some backends keep whole seconds, so the clock starts on one.
  await advance(1000 - (Date.now() % 1000));
  return advance;
}
