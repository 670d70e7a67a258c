// A run's side of `show`, `kill` and `logs`. It works beside the worker's loop, so it acts even when every slot is
// taken. A job that ends quickly costs it no read and no write.
import { hostname } from "node:os";
import { newOwner } from "../../drivers/file/owner.js";
import type { CompleteDriver } from "../../model/complete-driver.js";
import type { ConnectionConfig } from "../../model/driver.js";
import { noteKey } from "../../state/keys.js";
import { Notes, type RunningAttempt } from "../../state/notes.js";
import { DAY, HOUR, SECOND } from "../../util/duration.js";
import { RENEWALS_PER_LEASE } from "../../worker/heartbeat.js";
import { killReason } from "../../worker/orders.js";
import type { AttemptLog, RunningJob, Supervisor } from "../../worker/running-job.js";
import type { Verdict } from "../../worker/verdict.js";
import { hasDied } from "../find/running.js";
import { LogTrimmer } from "../logs/trim.js";
import { LogWriter } from "../logs/writer.js";

/** These are in milliseconds. */
const TICK = 100;
const KILL_POLL = 500;
/** How long a job runs before others are told where. Mail often takes a second, and must not pay for a note. */
export const ANNOUNCE_AFTER = { program: TICK, other: 2 * SECOND };
/** How long the notes of a run that died, and a kill that no run has met, are kept. */
const KEEP_DEAD_RUN = HOUR;
const KEEP_KILL = 7 * DAY;

export class RunSupervisor implements Supervisor {
  readonly #config: ConnectionConfig;
  readonly #notes: Notes;
  readonly #trimmer: LogTrimmer;
  readonly #running: () => readonly RunningJob[];
  /** The kill requests that have been carried out, and so can be deleted, by the id of their job. */
  readonly #killed = new Map<string, string>();
  readonly #trimTimer: NodeJS.Timeout;
  #sweepingMail = Promise.resolve();
  #owner: string | undefined;
  #announced = { text: "[]", at: 0 };
  #polledAt = 0;
  #timer: NodeJS.Timeout | undefined;
  #ticking: Promise<void> | undefined;

  constructor(
    driver: CompleteDriver,
    config: ConnectionConfig,
    running: () => readonly RunningJob[],
    keptMail: () => { sweepIfDue(): Promise<void> },
  ) {
    this.#running = running;
    this.#config = config;
    this.#notes = new Notes(driver);
    this.#trimmer = new LogTrimmer(config.home, config.keepHistory);
    const trim = (): void => {
      this.#trimmer.sweepIfDue();
      // What a failed sweep leaves, the next one deletes.
      this.#sweepingMail = this.#sweepingMail.then(() => keptMail().sweepIfDue()).catch(() => {});
    };
    trim();
    this.#trimTimer = setInterval(trim, Math.min(HOUR, this.#trimmer.period)).unref();
  }

  jobStarted(): void {
    this.#planTick();
  }

  openLog({ job, startedAt }: RunningJob): AttemptLog {
    return new LogWriter(this.#config.home, job, startedAt, (bytes) => this.#trimmer.logged(bytes));
  }

  /** Called once a verdict is stored. Until then a kill's request must stand, in case this run dies. */
  settled({ result, job }: Verdict): void {
    const request = result === "failed" ? job.errors?.at(-1)?.killRequest : undefined;
    if (request === undefined) return;
    this.#killed.set(job.id, request);
    this.#planTick();
  }

  /** Called when no job is running any more. */
  async stop(): Promise<void> {
    clearInterval(this.#trimTimer);
    await this.#ticking;
    clearTimeout(this.#timer);
    await this.#tick();
    await this.#trimmer.idle();
    await this.#sweepingMail;
  }

  #planTick(): void {
    this.#timer ??= setTimeout(() => {
      this.#ticking = this.#tick().then(() => {
        this.#timer = undefined;
        if (this.#running().length + this.#killed.size > 0 || this.#announced.text !== "[]") this.#planTick();
      });
    }, TICK).unref();
  }

  /** A step that fails is tried at the next tick. The run's own next call meets the same fault, and reports it. */
  async #tick(): Promise<void> {
    await this.#obeyKills().catch(() => {});
    await this.#announce().catch(() => {});
    await this.#forgetKills().catch(() => {});
  }

  async #obeyKills(): Promise<void> {
    const isDue = (since: number): boolean => Math.abs(Date.now() - since) >= KILL_POLL;
    if (!isDue(this.#polledAt) || !this.#running().some(({ startedAt }) => isDue(startedAt))) return;
    this.#polledAt = Date.now();
    await this.#notes.refresh();
    for (const attempt of this.#running()) {
      const reason = killReason(this.#notes, attempt.job);
      if (reason !== undefined) attempt.kill(reason);
    }
  }

  async #announce(): Promise<void> {
    const now = Date.now();
    const { retryAfter } = this.#config;
    const attempts = this.#running()
      .filter((attempt) => hasLasted(attempt, now))
      .map(describe);
    const text = JSON.stringify(attempts);
    const isFresh = attempts.length === 0 || Math.abs(now - this.#announced.at) < retryAfter / RENEWALS_PER_LEASE;
    if (text === this.#announced.text && isFresh) return;
    const note = { host: hostname(), pid: process.pid, until: now + retryAfter, attempts };
    this.#owner ??= newOwner();
    await this.#notes.update("running", this.#owner, () => (attempts.length > 0 ? note : undefined));
    this.#announced = { text, at: now };
    for (const [owner, other] of this.#notes.all("running")) {
      if (other.until < now - KEEP_DEAD_RUN && hasDied(owner, other))
        await this.#notes.update("running", owner, () => undefined);
    }
    for (const [key, { at }] of this.#notes.all("kill")) {
      if (at < now - KEEP_KILL) await this.#notes.update("kill", key, (kill) => (kill?.at === at ? undefined : kill));
    }
  }

  async #forgetKills(): Promise<void> {
    for (const [id, request] of this.#killed) {
      await this.#notes.update("kill", noteKey(id), (note) => (note?.reason === request ? undefined : note));
      this.#killed.delete(id);
    }
  }
}

function hasLasted({ pid, startedAt }: RunningJob, now: number): boolean {
  return Math.abs(now - startedAt) >= (pid === undefined ? ANNOUNCE_AFTER.other : ANNOUNCE_AFTER.program);
}

function describe({ job, pid = process.pid, startedAt }: RunningJob): RunningAttempt {
  return { id: job.id, taskName: job.taskName, queue: job.queue, attempt: job.attempts, pid, startedAt };
}
