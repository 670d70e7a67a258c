import { Kills } from "../../state/kills.js";
import { Notes } from "../../state/notes.js";
import { DAY } from "../../util/duration.js";
import { Repeater, type Service } from "../../worker/service.js";
import type { Verdict } from "../../worker/verdict.js";
import type { RunContext } from "./context.js";

const TICK_MS = 100;
/** How often the kills are read. A job that ends sooner than this costs no read. */
const POLL_INTERVAL_MS = 500;
/** How long a kill that no run has obeyed is kept. */
const KEEP_KILL_MS = 7 * DAY;

/** A run's side of `jobq kill`: stops the jobs that someone has asked to kill. Its timer is set only while jobs run. */
export class KillWatch implements Service {
  readonly #run: RunContext;
  readonly #notes: Notes;
  readonly #kills: Kills;
  readonly #repeater: Repeater;
  /** The kill requests that have been carried out, and so can be deleted, by the id of their job. */
  readonly #killed = new Map<string, string>();
  #polledAt = 0;

  constructor(run: RunContext) {
    this.#run = run;
    this.#notes = new Notes(run.driver);
    this.#kills = new Kills(this.#notes);
    this.#repeater = new Repeater(run.clock, TICK_MS, () => this.#tick());
  }

  start(): void {}

  async stop(): Promise<void> {
    await this.#repeater.stop();
    await this.#repeater.runNow();
  }

  jobStarted(): void {
    this.#repeater.start();
  }

  /** Called once a verdict is stored. Until then a kill's request must stand, in case this run dies. */
  settled({ result, job }: Verdict): void {
    const request = result === "failed" ? job.errors?.at(-1)?.killRequest : undefined;
    if (request === undefined) return;
    this.#killed.set(job.id, request);
    this.#repeater.start();
  }

  async #tick(): Promise<void> {
    if (this.#isPollDue()) await this.#obeyKills();
    if (this.#killed.size > 0) await this.#deleteObeyed();
    if (this.#run.runningJobs().length + this.#killed.size === 0) this.#repeater.pause();
  }

  #isPollDue(): boolean {
    const isLongAgo = (time: number): boolean => Math.abs(this.#run.clock.now() - time) >= POLL_INTERVAL_MS;
    return isLongAgo(this.#polledAt) && this.#run.runningJobs().some(({ startedAt }) => isLongAgo(startedAt));
  }

  async #obeyKills(): Promise<void> {
    const now = this.#run.clock.now();
    this.#polledAt = now;
    await this.#notes.refresh();
    for (const attempt of this.#run.runningJobs()) {
      const reason = this.#kills.reasonFor(attempt.job);
      if (reason !== undefined) attempt.kill(reason);
    }
    await this.#kills.forgetBefore(now - KEEP_KILL_MS);
  }

  async #deleteObeyed(): Promise<void> {
    await this.#notes.refresh();
    for (const [id, request] of this.#killed) {
      await this.#kills.forget(id, request);
      this.#killed.delete(id);
    }
  }
}
