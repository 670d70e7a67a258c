import { type JobRecord, taskKey } from "../model/job.js";
import type { Task } from "../model/task.js";
import type { Running } from "./limits/concurrency.js";
import { type HoldNote, holdForUsers, type SharedState } from "./notes.js";
import type { RunPlan } from "./run.js";
import { earliest, TaskGate } from "./task-gate.js";
import { withdrawFailures } from "./withdrawn-failures.js";

/** The gates of the tasks that a run has met. When the tasks are made afresh, so are their gates. */
export class Gates {
  readonly #plan: RunPlan;
  readonly #state: SharedState;
  readonly #byTask = new Map<Task, TaskGate>();
  #current: readonly TaskGate[] = [];
  /** The gates of earlier tasks, until their last jobs have ended and what those showed is published. */
  #retired: readonly TaskGate[] = [];
  readonly #running = new Map<string, Running>();
  #version: number | undefined;

  constructor(plan: RunPlan, state: SharedState) {
    this.#plan = plan;
    this.#state = state;
    this.#version = plan.tasks.version;
  }

  get current(): readonly TaskGate[] {
    return this.#current;
  }

  get all(): readonly TaskGate[] {
    return this.#retired.length === 0 ? this.#current : [...this.#retired, ...this.#current];
  }

  /** The holds that have kept jobs of this run waiting, and still stand. */
  get holds(): HoldNote[] {
    const standing = this.current.flatMap(({ holds }) => holds.standing);
    return standing.filter((hold) => hold.hasBlocked).map(({ note }) => holdForUsers(note));
  }

  get hasNews(): boolean {
    return this.all.some(hasNews);
  }

  find(task: Task | undefined, job: JobRecord): TaskGate | undefined {
    return task && this.#byTask.get(task.route?.(job) ?? task);
  }

  async open(task: Task, job: JobRecord): Promise<TaskGate> {
    const route = task.route?.(job) ?? task;
    const running = this.#running.get(taskKey(route.name)) ?? { inBulk: 0, others: 0 };
    const gate = new TaskGate(route, task.route !== undefined, this.#state, this.#plan, running);
    await gate.holds.load();
    this.#running.set(gate.key, running);
    this.#byTask.set(route, gate);
    this.#current = [...this.#byTask.values()];
    return gate;
  }

  /** Takes up changed settings. Jobs in flight end at the gates that they started at. */
  async followSettings(): Promise<void> {
    const { tasks } = this.#plan;
    if (!tasks.refresh) return;
    await tasks.refresh();
    const isNew = tasks.version !== this.#version;
    if (isNew) {
      this.#version = tasks.version;
      this.#retired = this.all;
      this.#byTask.clear();
      this.#current = [];
    }
    if (isNew || this.#retired.length > 0) await this.#dropFinished();
  }

  /** The next time at which a waiting job can start, if that is so soon that the run should stay for it. */
  awaitedTime(): number | undefined {
    const now = this.#plan.clock.now();
    return earliest(this.current.map((gate) => gate.awaitedTime(now)));
  }

  /** Writes what other processes need to know, and queues again the jobs that were wrongly blamed. Returns their ids. */
  async publish(): Promise<string[]> {
    const { driver, clock } = this.#plan;
    const requeued: string[] = [];
    for (const { holds, rateLimiter } of this.all) {
      const cleared = holds.blame.cleared.splice(0);
      // The jobs go first: until the note is written, the next run would clear them again.
      if (cleared.length > 0) requeued.push(...(await withdrawFailures(driver, this.#state, cleared, clock.now())));
      await holds.publish();
      await rateLimiter?.publish();
    }
    return requeued;
  }

  /** For when the run has seen every job that is due. */
  endUnusedHolds(): void {
    for (const { holds } of this.current) holds.endUnused(this.#plan.clock.now());
  }

  async leave(): Promise<void> {
    for (const { rateLimiter } of this.all) await rateLimiter?.leave();
  }

  async #dropFinished(): Promise<void> {
    for (const gate of this.#retired.filter((gate) => gate.concurrency.isIdle && !hasNews(gate))) {
      await gate.rateLimiter?.leave();
      // A job that ended after the change may have raised a hold under the earlier settings.
      await this.current.find(({ key }) => key === gate.key)?.holds.load();
      this.#retired = this.#retired.filter((other) => other !== gate);
    }
    if (this.#retired.length === 0) await this.#plan.tasks.closeSuperseded?.();
  }
}

function hasNews({ holds, rateLimiter }: TaskGate): boolean {
  return holds.hasNews || rateLimiter?.hasNews === true;
}
