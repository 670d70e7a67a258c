// What `jobq run --watch` adds to the library's watching run: one run for each queue, and a new process for new code or
// another connection. Node cannot replace its own process, and a shell or a service manager knows only the first. So the
// first process stays, starts each successor, and ends when the last one does.

import { type ChildProcess, spawn } from "node:child_process";
import type { Command } from "commander";
import { chosenQueue } from "../config/chosen-queue.js";
import { stableLauncher } from "../cron/launcher.js";
import { WatchLock } from "../cron/watch-lock.js";
import type { JobQueue } from "../queue/job-queue.js";
import type { Outdated } from "../queue/run/events.js";
import type { RunOptions } from "../queue/run/execute.js";
import { MINUTE, parseDuration } from "../util/duration.js";
import { messageOf } from "../util/errors.js";
import { SystemClock } from "../worker/clock.js";
import { queueFlags, withQueue } from "./command.js";
import { EXIT, stopOnSignals } from "./exit.js";
import { warn } from "./output/streams.js";

export interface WatchFlags extends RunOptions {
  queue?: string;
  unlessRunning?: boolean;
}

type RunOne = (queue: JobQueue, signal: AbortSignal) => Promise<void>;

/** Set in the environment of a successor. */
const SUCCESSOR = "JOBQ_SUCCESSOR";

// The first process and a successor may be different versions of jobq, so a message may be added but never changed.
/** From a successor. `ready`: it has loaded its settings and reached the queue. `refused`: it could not, and ends. */
type Report = { kind: "ready" } | { kind: "refused"; reason: string } | { kind: "outdated"; cause: Outdated };
/** To a successor. `start`: its predecessor takes no more jobs. `stop`: finish the jobs in flight, and end. */
type Order = { kind: "start" } | { kind: "stop"; reason?: string };

/** The reason with which a watching run is stopped when its successor goes on. Nobody is waiting for it to end. */
export const REPLACED = "replaced";

/** How long a successor has to get ready, and how long after a failure the next is tried. */
const SUCCESSOR_WAIT_MS = MINUTE / 2;
const CHANGE: Record<Outdated, string> = { upgrade: "the new version", connection: "the changed connection" };

export async function watch(command: Command, flags: WatchFlags, run: RunOne): Promise<void> {
  if (process.env[SUCCESSOR] !== undefined && process.connected) return runAsSuccessor(command, run, flags.queue);
  const lock = new WatchLock(chosenQueue(queueFlags(command)));
  // This comes before the settings are read, so that wrong ones are not logged again each minute.
  if (flags.unlessRunning && !lock.take()) return;
  const succession = new Succession();
  // A run that only waits for its last jobs watches nothing, so the next run must be able to start.
  stopOnSignals().addEventListener("abort", () => {
    succession.stop();
    lock.release();
  });
  if (flags.unlessRunning) lock.keep(() => succession.stop());
  else if (flags.queue === undefined) lock.keep(() => lock.take());
  // The time limit is the whole run's, and each successor would count it afresh.
  const timeLimit = flags.maxTime === undefined ? Number.POSITIVE_INFINITY : parseDuration(flags.maxTime, "--max-time");
  const cancelTimeLimit = new SystemClock().after(timeLimit, () => {
    if (succession.hasSuccessor) succession.stop();
    lock.release();
  });
  try {
    await withQueue(command, (queue) => {
      queue.on("outdated", (cause) => {
        if (flags.maxJobs === undefined) succession.replace(cause);
        else warn("jobq or its connection has changed", "A run with --max-jobs goes on as it was until it ends.");
      });
      return run(queue, succession.signal);
    });
  } finally {
    process.exitCode = (await succession.ended()) ?? process.exitCode;
    cancelTimeLimit();
    lock.release();
  }
}

class Succession {
  /** Stops the jobs of the first process. */
  readonly signal: AbortSignal;
  /** Found at the start, since after an upgrade the links lead to other files than this process's. */
  readonly #launcher = stableLauncher();
  readonly #exits: Promise<void>[] = [];
  /** Makes the process that takes the jobs now stop taking them. */
  #retire: (reason?: string) => void;
  #current: ChildProcess | undefined;
  #candidate: ChildProcess | undefined;
  #retry: NodeJS.Timeout | undefined;
  #complaint: string | undefined;
  #exitCode: number | undefined;
  #isOver = false;

  constructor() {
    const own = new AbortController();
    this.signal = own.signal;
    this.#retire = (reason): void => own.abort(reason);
  }

  get hasSuccessor(): boolean {
    return this.#current !== undefined;
  }

  /** The current process goes on until its successor is ready, so a broken upgrade stops no job. */
  replace(cause: Outdated): void {
    if (this.#isOver) return;
    this.#dropCandidate();
    const { node, jobq } = this.#launcher;
    const child = spawn(node, [...process.execArgv, jobq, ...process.argv.slice(2)], {
      env: { ...process.env, [SUCCESSOR]: "1" },
      stdio: ["ignore", "inherit", "inherit", "ipc"],
    });
    this.#candidate = child;
    this.#retry = setTimeout(() => this.#failed(child, cause, "it does not get ready"), SUCCESSOR_WAIT_MS);
    child.on("message", (report: Report) => {
      if (report.kind === "ready") this.#promote(child, cause);
      else if (report.kind === "refused") this.#failed(child, cause, report.reason);
      else if (child === this.#current) this.replace(report.cause);
    });
    child.on("error", (error) => this.#failed(child, cause, error.message));
    const exit = new Promise<void>((exited) => {
      child.on("close", (code, signal) => {
        this.#failed(child, cause, `it ends with ${signal ?? `exit code ${code}`}`);
        if (child === this.#current) {
          this.#exitCode = code ?? EXIT.bug;
          this.stop();
        }
        exited();
      });
    });
    this.#exits.push(exit);
  }

  stop(): void {
    this.#isOver = true;
    this.#dropCandidate();
    this.#retire();
  }

  /** Call this once the first process's own jobs are over. Resolves to the last successor's exit code, if there was one. */
  async ended(): Promise<number | undefined> {
    if (!this.hasSuccessor) this.stop();
    for (let exit = this.#exits.shift(); exit; exit = this.#exits.shift()) await exit;
    return this.#exitCode;
  }

  #promote(child: ChildProcess, cause: Outdated): void {
    if (child !== this.#candidate) return;
    clearTimeout(this.#retry);
    this.#candidate = this.#complaint = undefined;
    this.#current = child;
    warn(`switching to ${CHANGE[cause]}`);
    this.#retire(REPLACED);
    this.#retire = (reason): void => order(child, { kind: "stop", reason });
    order(child, { kind: "start" });
  }

  #failed(child: ChildProcess, cause: Outdated, reason: string): void {
    if (child !== this.#candidate) return;
    this.#dropCandidate();
    const complaint = `cannot switch to ${CHANGE[cause]}: ${reason}`;
    if (complaint !== this.#complaint) warn(complaint, "This run goes on as it was, and keeps trying.");
    this.#complaint = complaint;
    this.#retry = setTimeout(() => this.replace(cause), SUCCESSOR_WAIT_MS);
  }

  /** A candidate has taken no job yet. */
  #dropCandidate(): void {
    clearTimeout(this.#retry);
    this.#candidate?.kill("SIGKILL");
    this.#candidate = undefined;
  }
}

/** Sending fails only if the process is gone, which its exit reports. */
function order(child: ChildProcess, message: Order): void {
  child.send(message, () => {});
}

async function runAsSuccessor(command: Command, run: RunOne, queues: string | undefined): Promise<void> {
  delete process.env[SUCCESSOR];
  const stop = new AbortController();
  // A terminal sends Ctrl-C to every process of the run, and only the first process counts how often.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => stop.abort());
  // The first process was killed, or told to stop at once.
  const die = (): void => void process.kill(process.pid, "SIGKILL");
  process.on("disconnect", die);
  const started = new Promise<void>((start) => {
    stop.signal.addEventListener("abort", () => start());
    process.on("message", (order: Order) => (order.kind === "start" ? start() : stop.abort(order.reason)));
  });
  let isReady = false;
  const work = async (queue: JobQueue): Promise<void> => {
    await queue.conditions({ queue: queues });
    isReady = true;
    await report({ kind: "ready" });
    await started;
    queue.on("outdated", (cause) => report({ kind: "outdated", cause }));
    await run(queue, stop.signal);
  };
  try {
    await withQueue(command, work);
  } catch (error) {
    if (isReady) throw error;
    await report({ kind: "refused", reason: messageOf(error) });
  } finally {
    process.off("disconnect", die).disconnect?.();
  }
}

function report(message: Report): Promise<void> {
  return new Promise((sent) => process.send?.(message, () => sent()));
}
