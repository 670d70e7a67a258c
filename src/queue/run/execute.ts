import { RunGate } from "../../drivers/file/run-gate.js";
import type { Connection } from "../../jobs/connection/connection.js";
import { ClockWatch } from "../../jobs/run/clock-watch.js";
import { QueueLocks } from "../../jobs/run/queue-locks.js";
import { RunSupervisor } from "../../jobs/run/supervisor.js";
import { BlockList } from "../../outbox/blocks/block-list.js";
import { MailboxPoller } from "../../outbox/bounces/poller.js";
import { type Duration, parseDuration } from "../../util/duration.js";
import { UsageError } from "../../util/errors.js";
import { checkOptions } from "../../util/objects.js";
import { SystemClock } from "../../worker/clock.js";
import type { RunResult } from "../../worker/run.js";
import { Worker } from "../../worker/worker.js";
import type { Tasks } from "../tasks.js";
import { EventDispatcher, type Listeners } from "./events.js";
import { LiveTasks } from "./live-tasks.js";
import { Timekeeper } from "./timekeeper.js";
import { watchForUpgrade } from "./upgrade.js";

export interface RunOptions {
  /** Names in order of priority, as a list or separated by commas. */
  queue?: string | readonly string[];
  /** Jobs at a time; in a watching run, of each task. Default: 1, and up to 8 for mail in `bulk`. */
  concurrency?: number;
  maxJobs?: number;
  /** Claim nothing more after this long. */
  maxTime?: Duration;
  /** Keep running, and follow changes to the settings, until `signal` is aborted or the queue is closed. */
  watch?: boolean;
  /** Also take jobs from queues and tasks that another run is working on. */
  allowOverlap?: boolean;
  /** Stops the claiming. Jobs in flight are finished first. */
  signal?: AbortSignal;
}

const RUN_OPTIONS = ["queue", "concurrency", "maxJobs", "maxTime", "watch", "allowOverlap", "signal"];

/** Wires one run together. Aborting `stop` ends it as `options.signal` does. */
export async function execute(
  connection: Connection<Tasks>,
  options: RunOptions,
  listeners: Listeners,
  stop: AbortController,
): Promise<RunResult> {
  checkOptions(options, RUN_OPTIONS, "executeJobs");
  const { concurrency, maxJobs, maxTime, watch = false, allowOverlap = false, signal } = options;
  for (const [name, count] of Object.entries({ concurrency, maxJobs })) {
    if (count !== undefined && !(Number.isSafeInteger(count) && count > 0))
      throw new UsageError(`${name} must be a whole number, 1 or more`);
  }
  const deadline = maxTime === undefined ? Number.POSITIVE_INFINITY : Date.now() + parseDuration(maxTime, "maxTime");
  const { config, tasks } = connection;
  const { driver, queues } = await connection.scope(options.queue);
  const listenerErrors: unknown[] = [];
  const abort = (): void => stop.abort();
  const observer = new EventDispatcher(listeners, {
    settled: (verdict) => supervisor.settled(verdict),
    jobEnded: () => locks?.jobEnded(),
    listenerFailed(error) {
      listenerErrors.push(error);
      abort();
    },
  });
  const needsLocks = !allowOverlap && !connection.capabilities.separatesRuns;
  const locks = needsLocks
    ? new QueueLocks(new RunGate(config.home, config.name), () => worker.jobsInFlight)
    : undefined;
  stop.signal.addEventListener("abort", () => {
    locks?.release();
    observer.stopping(worker.jobsInFlight);
  });
  const liveTasks = watch ? new LiveTasks(connection, observer) : undefined;
  const timekeeper = new Timekeeper(connection, { driver, queues }, observer, liveTasks);
  const supervisor = new RunSupervisor(
    driver,
    config,
    () => worker.running,
    () => (liveTasks?.current.tasks ?? tasks).keptMail,
  );
  const worker: Worker = new Worker({
    driver,
    capabilities: connection.capabilities,
    clock: new SystemClock(),
    tasks: liveTasks ?? tasks,
    queues,
    observer,
    supervisor,
    blockList: driver.blockStore(config.queue) && new BlockList(connection),
    enter: locks?.enter,
    isBusyElsewhere: locks?.isBusyElsewhere,
    beforeSettling: timekeeper.beforeSettling,
    beforeEnding: timekeeper.beforeEnding,
    allowOverlap,
    concurrency,
    maxJobs: maxJobs ?? Number.POSITIVE_INFINITY,
    deadline,
    watch,
    leaseLength: config.retryAfter,
    signal: stop.signal,
  });

  const clockWatch = new ClockWatch(driver, queues);
  const poller = new MailboxPoller(connection, () => (liveTasks?.current ?? connection).settings, stop.signal);
  const stopWatching = watch ? watchForUpgrade(() => observer.emit("outdated", "upgrade")) : undefined;
  if (signal?.aborted) abort();
  signal?.addEventListener("abort", abort);
  try {
    for (const { error } of tasks.faults) observer.emit("warning", error);
    await clockWatch.start(watch);
    await timekeeper.start(stop.signal);
    poller.start();
    // A driver that cannot skip would have the next run claim and hand back the busy task's jobs without end.
    if (!watch && connection.capabilities.honoursSkip) locks?.releaseWhenFull();
    const result = await tasks.use(() => worker.run());
    if (listenerErrors.length > 0) throw listenerErrors[0];
    return result;
  } finally {
    locks?.end();
    stopWatching?.();
    await timekeeper.stop();
    await clockWatch.stop();
    await supervisor.stop();
    await poller.finish();
    signal?.removeEventListener("abort", abort);
    await liveTasks?.close();
  }
}
